import pytest
import torch

from nasop_trial.model.dropout import Dropout


@pytest.mark.parametrize("rate", [0, 0.01, 0.25, 0.9])
def test_it_drops_at_its_rate_and_scales_the_rest(rate):
    torch.manual_seed(0)
    inputs = torch.ones(25_001, 7, requires_grad=True)  # not a multiple of four
    outputs = Dropout(rate)(inputs)
    dropped = outputs == 0
    assert dropped.float().mean(0).tolist() == pytest.approx([rate] * 7, abs=0.01)
    assert float((dropped[:, 0] & dropped[:, 1]).float().mean()) == pytest.approx(rate**2, abs=0.01)
    assert outputs[~dropped].unique().tolist() == pytest.approx([1 / (1 - rate)], rel=1e-4)
    assert torch.equal(torch.autograd.grad(outputs.sum(), inputs)[0], outputs)


def test_each_call_draws_anew_and_eval_mode_drops_nothing():
    torch.manual_seed(0)
    dropout, inputs = Dropout(0.5), torch.ones(100, dtype=torch.bfloat16)
    assert not torch.equal(dropout(inputs), dropout(inputs))
    assert dropout(inputs).dtype == inputs.dtype
    assert torch.equal(dropout.eval()(inputs), inputs)
