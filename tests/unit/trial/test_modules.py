import random

import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from nasop.network import ACTIVATIONS, ShapeError, build_graph, smallest_batch
from nasop_trial.model import modules
from tests.unit.space.spaces import concat, conv, dense, residual

RELU = {"activation": "relu"}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def network(shape, *layers):
    return modules.Network(build_graph({"layers": list(layers)}, shape))


def random_layers(rng, flat, depth=0):
    def some(*values):
        return rng.choice(values)

    def inner():
        return random_layers(rng, flat, depth + 1)

    def window():
        padding = some("same", "same", "same", "valid", 1, [0, 1])
        return {
            "kernel": some(1, 2, 3, [4, 1]),
            "stride": some(1, 1, 2, [1, 3]),
            "padding": padding,
        }

    def any_conv():
        more = {"dilation": some(1, 2), "groups": some(1, 2), "separable": some(False, True)}
        return conv(some(2, 4), bias=some(False, True), **window(), **more)

    kinds = [
        lambda: {"activation": rng.choice(ACTIVATIONS)},
        lambda: some({"batchNorm": {}}, {"dropout": {"rate": 0.5}}),
        lambda: dense(some(2, 3)) if flat else any_conv(),
        lambda: dense(4) if flat else {some("maxPool", "avgPool"): window()},
    ]
    if depth < 2:
        kinds += [
            lambda: residual(*inner(), shortcut=some([], inner())),
            lambda: concat(*(inner() for _ in range(some(1, 2, 3)))),
        ]
    return [rng.choice(kinds)() for _ in range(some(0, 1, 2) if depth else some(2, 3))]


def random_graphs(count):
    rng = random.Random(0)
    while count:
        bridge = rng.choice([{"flatten": {}}, {"globalAvgPool": {}}])
        layers = [*random_layers(rng, False), bridge, *random_layers(rng, True), dense(3)]
        try:
            yield build_graph({"layers": layers}, (2, rng.randint(3, 9), rng.randint(3, 9)), 3)
        except ShapeError:
            continue
        count -= 1


def test_random_networks_have_the_shapes_parameters_and_flops_of_their_graphs():
    kinds = set()
    for graph in random_graphs(120):
        net, shapes = modules.Network(graph), []
        for layer in net.layers:
            layer.register_forward_hook(lambda _, __, y, seen=shapes: seen.append(y.shape[1:]))
        batch = torch.randn(smallest_batch(graph), *graph.input_shape)
        before = batch.clone()
        with FlopCounterMode(display=False) as counter:
            output = net(batch)
        assert shapes == [node.shape for node in graph.nodes]
        assert counter.get_total_flops() == graph.flops * len(batch)
        assert sum(p.numel() for p in net.parameters()) == graph.parameters
        output.sum().backward()
        assert all(p.grad.isfinite().all() for p in net.parameters())
        assert torch.equal(batch, before)
        kinds |= {node.kind for node in graph.nodes}
    elsewhere = {"sum", "zero", "embedding", "rnn", "categoryEmbeddings"}  # of cells and tables
    assert modules.LAYERS.keys() - kinds == elsewhere
    assert modules.ACTIVATIONS.keys() == set(ACTIVATIONS)


def test_branches_are_wired_as_written():
    net = network((2, 5, 5), concat([], [residual(RELU)], [residual(conv(3), RELU)], [residual()]))
    x = torch.randn(3, 2, 5, 5)
    weight, bias, projection = net.parameters()
    block = functional.conv2d(x, weight, bias, padding=1).relu() + functional.conv2d(x, projection)
    torch.testing.assert_close(net(x), torch.cat([x, x.relu() + x, block, x], 1))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("kernel", "dilation"), [(3, 2), (2, 1), (4, 3)])
def test_same_padding_is_torchs(kernel, dilation):
    net = network((2, 5, 6), conv(3, kernel=kernel, dilation=dilation))
    x = torch.randn(1, 2, 5, 6)
    expected = functional.conv2d(x, *net.parameters(), padding="same", dilation=dilation)
    torch.testing.assert_close(net(x), expected)


@pytest.mark.parametrize(
    ("kind", "kernel", "expected"),
    [
        ("maxPool", 2, [-1, -2, -6]),
        ("maxPool", 3, [-1, -1, -2]),
        ("avgPool", 2, [-1.5, -4, -6]),
        ("avgPool", 3, [-1.5, -3, -4]),
    ],
)
def test_pooling_leaves_the_padding_out(kind, kernel, expected):
    net = network((1, 1, 3), {kind: {"kernel": kernel, "stride": 1, "padding": "same"}})
    assert net(torch.tensor([[[[-1.0, -2, -6]]]])).flatten().tolist() == expected
    assert not net.state_dict()


@pytest.mark.parametrize(
    ("shape", "kind", "size"), [((9,), "dense", "units"), ((2, 3, 3), "conv", "filters")]
)
def test_initialisers_set_each_units_norm_or_a_constant(shape, kind, size):
    def start(**settings):
        return list(network(shape, {kind: {size: 5, **settings}}).parameters())

    weight, bias = start(initWeights={"normc": 0.5}, initBias=0.25)
    torch.testing.assert_close(weight.flatten(1).norm(dim=1), torch.full((5,), 0.5))
    assert len(weight.unique()) == weight.numel()
    assert bias.tolist() == [0.25] * 5

    [weight] = start(initWeights=-2, initBias=1, bias=False)
    assert weight.unique().tolist() == [-2]


def test_the_global_seed_settles_the_weights():
    def start(seed):
        torch.manual_seed(seed)
        net = network((2, 3, 3), conv(2, initWeights={"normc": 1}), conv(2))
        return torch.nn.utils.parameters_to_vector(net.parameters())

    assert torch.equal(start(1), start(1))
    assert (start(1) != start(2)).all()


def test_forward_never_looks_at_a_value():
    """Tensors on the meta device have none. CUDA graphs and export need the same."""
    for graph in random_graphs(10):
        net = modules.Network(graph).to("meta").eval()
        assert net(torch.empty(2, *graph.input_shape, device="meta")).shape == (2, 3)
