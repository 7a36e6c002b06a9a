"""Drop-path, cutout and the auxiliary head."""

import torch

from nasop.network import Node
from nasop.space.cells import Edge
from nasop_trial.model.cells import Sum
from nasop_trial.trainer.augment import cut_out
from tests.unit.trial.learning import epoch, new, resumed, train, weights

GENOTYPE = "|nor_conv_1x1~0|+|skip_connect~0|nor_conv_1x1~1|+|none~0|none~1|nor_conv_3x3~2|"
LAYERS = [
    {"nb201": {"cells": 1, "channels": 2, "genotype": GENOTYPE}},
    {"globalAvgPool": {}},
    {"dense": {"units": 10}},
]


def test_drop_path_drops_whole_samples_keeps_the_mean_and_spares_identities():
    edges = (("cell", Edge("nor_conv_1x1", 0, 2)), ("cell", Edge("skip_connect", 1, 2)))
    node = Sum(Node("", "sum", {"edges": edges, "identities": (False, True)}, (), (), ()))
    node.drops_paths, node.keep = True, torch.tensor(0.75)
    torch.manual_seed(0)
    ones = torch.ones(4000, 2, 2, 2)
    added = node(3 * ones, 10 * ones).flatten(1)
    assert added.unique(dim=0).tolist() == [[10] * 8, [14] * 8]
    assert abs(added.mean() - 13) < 0.1
    assert node.eval()(3 * ones, 10 * ones).unique().tolist() == [13]


def test_drop_path_begins_after_the_first_epoch():
    plain, dropping = new(LAYERS), new(LAYERS, dropPath=0.5)
    assert epoch(plain) == epoch(dropping)
    assert epoch(plain) != epoch(dropping)


def test_cutout_blanks_a_square_that_the_edge_may_cut_short():
    cut = cut_out(torch.ones(2, 3, 6, 6), 4, torch.tensor([3, 0]), torch.tensor([2, 5]))
    assert (cut == 0).sum((1, 2, 3)).tolist() == [3 * 16, 3 * 2 * 3]
    assert not cut[0, :, 1:5, 0:4].any()
    [chunk] = train(new(LAYERS, augment={"cutout": 3}))
    assert set((chunk.inputs == 0).sum((1, 2, 3)).tolist()) == {4, 6, 9}


def test_the_auxiliary_head_steers_training_resumes_and_is_no_part_of_the_model():
    training = {"auxiliaryWeight": 0.4, "dropPath": 0.3, "augment": {"cutout": 2}}
    plain, straight, broken = (
        new(LAYERS, **training | {"auxiliaryWeight": 0}),
        *(new(LAYERS, **training) for _ in "ab"),
    )
    for learner in plain, straight, broken:
        epoch(learner)
    assert not torch.equal(weights(plain), weights(straight))
    assert straight.checkpoint().weights.keys() == plain.checkpoint().weights.keys()
    assert epoch(resumed(broken, new(LAYERS, **training))) == epoch(straight)
