import copy

import pytest
import torch

from nasop.network import build_graph
from nasop_trial.model.modules import Network
from nasop_trial.trainer.without_mkl import avoid_mkl

pytestmark = pytest.mark.skipif(
    not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="this build of torch has no oneDNN"
)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("rows", [1, 37])
def test_weights_outputs_and_both_orders_of_gradients_are_those_of_a_plain_network(bias, rows):
    torch.manual_seed(0)
    layers = [{"dense": {"units": 200, "bias": bias}}, {"activation": "tanh"}] * 2
    plain = Network(build_graph({"layers": layers}, (300,), 200))
    avoid_mkl(quick := copy.deepcopy(plain))
    inputs = torch.randn(rows, 300, requires_grad=True)

    def results(network):
        outputs, wanted = network(inputs), [inputs, *network.parameters()]
        first = torch.autograd.grad(outputs.sum(), wanted, retain_graph=True)
        [slope] = torch.autograd.grad(outputs.sum(), inputs, create_graph=True)
        second = torch.autograd.grad(slope.square().sum(), wanted)
        return network.state_dict(), outputs, first, second

    assert not {type(layer) for layer in quick.layers} & {type(layer) for layer in plain.layers}
    torch.testing.assert_close(results(quick), results(plain), rtol=1e-4, atol=1e-4)
