"""Text as rows of tokens, and the networks that read them."""

import math

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from nasop.api.errors import SpecError
from nasop.api.spec import Data
from nasop_trial.data import load_dataset, load_test
from nasop_trial.errors import Invalid
from nasop_trial.trainer.data_loader import DataLoader
from tests.unit.trial.learning import epoch, new

CELL = "RNNGenotype(cell=[('tanh', 0, 1), ('relu', 1, 2), ('identity', 0, 3)])"
LAYERS = [{"embedding": {"units": 8}}, {"rnn": {"units": 12, "genotype": CELL}}, {"decoder": {}}]


@pytest.fixture
def text(tmp_path):
    def describe(content, **fields):
        (file := tmp_path / "a.txt").write_bytes(content.encode())
        return Data.model_validate({"path": str(file), "tokens": "words", "validation": 1} | fields)

    return describe


def words(dataset, rows):
    return {" ".join(dataset.names["tokens"][token] for token in row) for row in rows}


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_words_end_each_line_with_a_mark_and_rare_ones_are_unknown(text, start, end):
    content = start + f"to be{end}to  see{end}" * 2 + f"be{end}"
    found = load_dataset(text(content, sequenceLength=3, vocabulary=4))
    assert (found.info.shape, found.info.outputs, found.info.task) == ((3,), 4, "language")
    assert words(found, found.train.inputs) == {"to be <eos>", "to <unk> <eos>"}
    assert (found.train.inputs[:, 1:] == found.train.targets[:, :-1]).all()


def test_the_test_text_is_read_with_the_training_texts_vocabulary(text, tmp_path):
    (tmp_path / "test.txt").write_text("aßb")
    data = text("abab" * 3, tokens="characters", sequenceLength=2, test=str(tmp_path / "test.txt"))
    assert words(load_dataset(data), load_test(data).targets) == {"<unk> b"}


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        ("", {}, "too few for a sample of 35"),
        ("a\0b", {}, "is not text"),
        ("a", {"target": "y"}, "has no effect on a text"),
        ("a", {"tokens": None}, "For a text, set data.tokens"),
        ("a", {"task": "regression"}, "is language if"),
    ],
)
def test_what_is_wrong_is_named(text, content, fields, message):
    with pytest.raises((Invalid, SpecError), match=message):
        load_dataset(text(content, **fields))


def test_a_recurrent_network_remembers_sees_no_future_and_has_the_size_that_was_foreseen(text):
    data = text("aab" * 700, tokens="characters", sequenceLength=10, validation=30)
    loader = DataLoader(load_dataset(data), torch.device("cpu"))
    learner = new(LAYERS, loader=loader, batchSize=16, optimizer={"lr": 0.03})
    metrics = [epoch(learner) for _ in range(4)][-1]
    assert metrics["val_perplexity"] == pytest.approx(math.exp(metrics["val_loss"]))
    assert metrics["val_perplexity"] < 1.2  # the last token alone gives 1.59
    rows, graph = loader.validation_inputs[:1].repeat(2, 1), learner.model.network.graph
    rows[1, 6:] = 0
    with FlopCounterMode(display=False) as counter:
        first, second = learner.model.eval()(rows)
    assert torch.equal(first[:6], second[:6])
    assert counter.get_total_flops() == 2 * graph.flops
    assert len(torch.cat([p.flatten() for p in learner.model.parameters()])) == graph.parameters
