"""The cell spaces, their notations, and the sizes of their networks."""

import random

import pytest

from nasop.api.errors import SpecError
from nasop.api.one_shot import ONE_SHOT
from nasop.network import build_graph
from nasop.network.dot import to_dot
from nasop.network.genotypes import genotypes_in, notation, read_genotype
from nasop.network.graph import in_blocks
from nasop.search import SEARCHERS
from nasop.space import Space
from nasop.space.cells import NB201_EDGES
from tests.simulation.simulation import Simulation
from tests.simulation.specs import builtin

# The second-order cell of Liu, Simonyan and Yang, "DARTS", ICLR 2019, figures 4 and 5.
PUBLISHED = (
    "CNNGenotype(normal_0=[('sep_conv_3x3', 0, 2), ('sep_conv_3x3', 1, 2), ('sep_conv_3x3', 0, 3), "
    "('sep_conv_3x3', 1, 3), ('skip_connect', 0, 4), ('sep_conv_3x3', 1, 4), "
    "('skip_connect', 0, 5), ('dil_conv_3x3', 2, 5)], "
    "reduce_1=[('max_pool_3x3', 0, 2), ('max_pool_3x3', 1, 2), ('max_pool_3x3', 1, 3), "
    "('skip_connect', 2, 3), ('max_pool_3x3', 0, 4), ('skip_connect', 2, 4), "
    "('max_pool_3x3', 1, 5), ('skip_connect', 2, 5)], "
    "normal_0_concat=[2, 3, 4, 5], reduce_1_concat=[2, 3, 4, 5])"
)
CIFAR = (3, 32, 32)


def model(kind, **settings):
    return {"layers": [{kind: settings}, {"globalAvgPool": {}}, {"dense": {"units": 10}}]}


def space(kind, **settings):
    return Space(builtin(model=model(kind, **settings), training={"epochs": 1}))


def test_the_published_darts_network_has_its_published_size():
    graph = build_graph(model("darts", cells=20, channels=36, genotype=PUBLISHED), CIFAR, 10)
    assert round(graph.parameters / 1e6, 1) == 3.3
    blocks = [node.block for node in in_blocks(graph).nodes]
    assert [block for block in blocks if "reduce" in block] == ["reduce cell 6", "reduce cell 13"]


def test_nb201_networks_have_the_sizes_of_the_benchmark():
    """NAS-Bench-201 gives 73,306 parameters without convolutions, and each edge adds its own."""

    def convolution(kernel):  # with its batch norm, in the five cells of each stage
        return sum(5 * (kernel**2 * width**2 + 2 * width) for width in (16, 32, 64))

    skeleton, rng = 73_306, random.Random(0)
    sizes = {"nor_conv_1x1": convolution(1), "nor_conv_3x3": convolution(3)}
    sizes |= dict.fromkeys(["none", "skip_connect", "avg_pool_3x3"], 0)
    for _ in range(100):
        genotype = {edge: rng.choice(list(sizes)) for edge in NB201_EDGES}
        graph = build_graph(model("nb201", genotype=genotype), CIFAR, 10)
        assert graph.parameters == skeleton + sum(map(sizes.get, genotype.values())), genotype


def test_the_spaces_have_their_known_sizes():
    assert space("nb201").count().assignments == 5**6
    assert len(space("darts").declared) == 2 * 8 * 2
    small = space("darts", nodes=1, ops=["skip_connect", "none"])
    # A node has 2 x 2 kinds of edge, and the order of its two is no difference.
    assert len({candidate.key for candidate in small.enumerate()}) == (4 * 5 // 2) ** 2


@pytest.mark.parametrize("kind", ["darts", "nb201"])
def test_a_genotype_is_the_same_as_yaml_and_in_its_notation(kind):
    cells = space(kind)
    for seed in range(20):
        drawn = cells.draw(random.Random(seed)).config["model"]
        [(_, genotype)] = genotypes_in(drawn)
        text = notation(kind, genotype)
        assert read_genotype(kind, text, "") == genotype
        assert build_graph(model(kind, genotype=text), CIFAR) == build_graph(drawn, CIFAR)
    assert notation("darts", read_genotype("darts", PUBLISHED, "")) == PUBLISHED


@pytest.mark.parametrize("algorithm", sorted(SEARCHERS.keys() - ONE_SHOT))
def test_every_searcher_searches_cells(algorithm):
    spec = builtin(
        model=model("darts", cells=2, nodes=2),
        search={"algorithm": algorithm},
        training={"epochs": 1},
        budget={"trials": 4},
    )
    with Simulation(spec) as sim:
        assert sim.run_to_end().trials.succeeded == 4


EDGE = ["none", 0, 2]


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("darts", {"ops": ["sep_conv3x3"]}, 'ops[0]: unknown operation "sep_conv3x3"; did you'),
        ("darts", {"nodes": {"int": [2, 4]}}, "nodes: expected a number from 1 to 12"),
        ("darts", {"chanels": 8}, 'did you mean "channels"'),
        ("darts", {"cells": 101}, "may be at most 100"),
        ("darts", {"genotype": PUBLISHED, "ops": ["none"]}, "goes with no genotype"),
        ("darts", {"genotype": "CNNGenotype(normal_0=open('x'))"}, "expected the form"),
        ("darts", {"genotype": "(" * 3000}, "expected the form"),
        (
            "darts",
            {"genotype": {"normal_0": [EDGE], "normal_0_concat": [2]}},
            "reduce_1: is required",
        ),
        ("darts", {"genotype": {"normal_0": [["none", 2, 2]], "reduce_1": [EDGE]}}, "is below it"),
        ("darts", {"genotype": {"normal_0": [["none", 0, 3]], "reduce_1": [EDGE]}}, "to node 2"),
        ("darts", {"genotype": PUBLISHED.replace("[2, 3, 4, 5])", "[2])")}, "node 3 feeds neither"),
        ("nb201", {"genotype": "|none~0|"}, "expected the form"),
        ("nb201", {"ops": ["sep_conv_3x3"]}, "unknown operation"),
    ],
)
def test_a_mistake_is_named(kind, settings, message):
    with pytest.raises(SpecError) as caught:
        space(kind, **settings)
    assert message in str(caught.value)


TEXT = {"path": "plays.txt", "tokens": "words"}
RNN = [{"embedding": {"units": 8}}, {"rnn": {"units": 8, "nodes": 3}}, {"decoder": {}}]
RNN_CELL = "RNNGenotype(cell=[('tanh', 0, 1), ('relu', 0, 2)], cell_concat=[1, 2])"


@pytest.mark.parametrize(
    ("layers", "data", "message"),
    [
        (model("darts")["layers"], {"path": "t.csv", "target": "y"}, "darts: needs an image"),
        (model("nb201")["layers"], TEXT, "nb201: does not fit text"),
        ([RNN[0], {"batchNorm": {}}, RNN[2]], TEXT, "batchNorm: does not fit text"),
        (RNN, {"name": "digits"}, "embedding: is for text"),
        (RNN, {"path": "pictures"}, "embedding: is for text"),
    ],
)
def test_a_model_that_does_not_fit_the_kind_of_data_is_refused_offline(layers, data, message):
    with pytest.raises(SpecError, match=message):
        builtin(model={"layers": layers}, data=data)


def test_a_recurrent_cell_is_the_same_as_yaml_and_in_its_notation():
    cells = Space(builtin(model={"layers": RNN}, data=TEXT, training={"epochs": 1}))
    assert cells.count().assignments == 4**3 * 1 * 2 * 3
    [(_, genotype)] = genotypes_in(cells.draw(random.Random(0)).config["model"])
    assert read_genotype("rnn", notation("rnn", genotype), "") == genotype
    assert notation("rnn", read_genotype("rnn", RNN_CELL, "")) == RNN_CELL
    with pytest.raises(SpecError, match="each node takes one edge"):
        read_genotype("rnn", RNN_CELL.replace("('relu', 0, 2)", "('relu', 0, 1)"), "")


def test_a_drawing_has_the_network_in_blocks_and_each_cells_edges():
    described = model("darts", cells=3, genotype=PUBLISHED)
    dot = to_dot(build_graph(described, CIFAR), [genotypes_in(described)[0][1]])
    assert dot.count("subgraph") == 3
    assert '[label="reduce cell 1\\n128x16x16"]' in dot
    assert 'c0_2 -> c0_5 [label=" dil_conv_3x3"]' in dot
