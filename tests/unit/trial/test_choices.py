"""Choices inside a user's module: as plain layers, as a space, and as a supernet."""

import copy
import functools
import random

import pytest
import torch
from torch import nn

from nasop.api.datasets import DATASETS
from nasop.api.errors import SpecError
from nasop.network import ModuleInfo, ModuleSize
from nasop.protocol import Start
from nasop.search.one_shot import candidate_of
from nasop.search.policy import Uniform, read_policy
from nasop.space import Space
from nasop.space.choices import with_choices
from nasop_trial.errors import Invalid
from nasop_trial.inspection.choices import ChoiceFinder
from nasop_trial.inspection.sizes import fit_sizes
from nasop_trial.model import ModuleSupernet, build_model, factory_of, measure
from nasop_trial.nn import InputChoice, LayerChoice, Repeat, ValueChoice
from nasop_trial.nn.building import Building
from nasop_trial.trainer.supernet.controllers import gates_of
from nasop_trial.trainer.supernet.one_shot import Subnet, Supernet
from tests.scripts import choices
from tests.simulation.specs import builtin
from tests.unit.trial.learning import epoch, resumed, train, weights
from tests.unit.trial.test_supernets import build, logits, stored

DATA = DATASETS["digits"].info
NET = {"factory": "tests.scripts.choices:Net"}


def inspected(model=NET, **fields):
    spec, finder = builtin(model=model, training={}, **fields), ChoiceFinder(DATA)
    finder.search([spec])
    return with_choices(spec, finder.points())


@functools.cache
def space():
    return Space(inspected())


def supernet(algorithm, **options):
    model = NET | {"supernet": space().choices.to_json()}
    return build(Supernet, "module", model, algorithm, **options)


def test_outside_nasop_a_module_is_plain_and_has_its_first_choices():
    net = copy.deepcopy(choices.Net())
    assert [type(layer) for layer in net.body[0]] == [nn.Conv2d, nn.ReLU]
    assert (len(net.body), net.stem[0].weight.shape) == (1, (2, 1, 1, 1))
    assert net(torch.zeros(3, 1, 8, 8)).shape == (3, 10)


def test_equal_labels_share_a_decision():
    with Building({"act": "tanh"}).active():
        pair = [LayerChoice({"relu": nn.ReLU(), "tanh": nn.Tanh()}, label="act") for _ in "ab"]
        assert [type(layer) for layer in pair] == [nn.Tanh] * 2
        with pytest.raises(ValueError, match="share a decision, but one offers"):
            LayerChoice({"relu": nn.ReLU()}, label="act")


def test_an_input_choice_joins_the_inputs_that_its_option_names():
    with Building({"in": "0+2"}).active():
        layer = InputChoice(3, 2, "concat", label="in")
    assert layer([torch.full((1, 1), n) for n in (5, 6, 7)]).tolist() == [[5, 7]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LayerChoice({}, label="a"), "needs 1 to 1000 different options"),
        (lambda: LayerChoice({"x": torch.relu}, label="a"), "is no torch.nn.Module"),
        (lambda: ValueChoice([(1, 2)], label="a"), "is no number, text or boolean"),
        (lambda: ValueChoice([1], label=""), "needs a label"),
        (lambda: Repeat([nn.ReLU()], (1, 2), label="a"), "has 1 blocks for a depth of 2"),
        (lambda: InputChoice(2, reduction="max", label="a"), "must be one of sum"),
    ],
)
def test_a_mistaken_choice_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_choice_in_a_block_that_is_left_out_is_no_decision():
    candidates = list(space().enumerate())
    assert len({each.key for each in candidates}) == len(candidates) == 3 * 2 * 2 * (2 + 4)
    assert space().count().assignments == len(candidates)
    assert {("mix1" in c.decisions, c.parameters["depth"]) for c in candidates} == {(0, 1), (1, 2)}


def test_a_parameter_fixes_or_narrows_the_choice_of_its_name():
    narrow = Space(inspected(parameters={"depth": 2, "channels": {"choice": [2, 6]}}))
    options = {point.label: point.options for point in narrow.choices.points}
    assert (options["depth"], options["channels"]) == ([2], [2, 6])
    assert {c.config["model"]["choices"]["channels"] for c in narrow.enumerate()} == {2, 6}
    with pytest.raises(SpecError, match=r"spec.parameters.depth: is 3, .* offers \[1, 2\]"):
        Space(inspected(parameters={"depth": {"int": [1, 3]}}))


def test_a_subnet_gives_what_its_supernet_does_with_those_choices():
    epoch(whole := supernet("singlePath"))
    shared, rng, checkpoint = space().choices, random.Random(0), stored(whole)
    for path in (Uniform(shared, {}).draw(rng.random).path for _ in range(12)):
        part = build(Subnet, "module", candidate_of(space(), path).config["model"], "singlePath")
        part.start_from(checkpoint, Start(checkpoint=""))
        whole.model.network.choose(gates_of(shared, path))
        torch.testing.assert_close(logits(part), logits(whole))
        assert not any("[" in name for name in part.model.state_dict())


@pytest.mark.parametrize("algorithm", ["singlePath", "darts", "enas"])
def test_a_modules_supernet_resumes_as_if_it_had_not_stopped(algorithm):
    epoch(whole := supernet(algorithm))
    again = resumed(whole, supernet(algorithm))
    assert epoch(whole) == epoch(again)
    assert torch.equal(weights(whole), weights(again))
    assert read_policy(stored(whole).controller).space == space().choices


def test_darts_learns_the_logits_of_layers_inputs_depths_and_values():
    learner = supernet("darts", training={"maxSteps": 8}, learningRate=0.1)
    gradients = []
    learner.controller.logits.register_hook(lambda gradient: gradients.append(gradient.abs()))
    train(learner)
    assert (sum(gradients).sum(1) > 0).all()


def test_a_value_that_changes_the_layers_cannot_share_weights():
    def make():
        last = nn.Linear(4, 4) if ValueChoice([1, 2], label="n") == 1 else nn.Identity()
        return nn.Sequential(nn.Linear(4, 4), last)

    (network := ModuleSupernet(make)).choose({("n", 1): 1})
    with pytest.raises(Invalid, match=r"1\.weight is no part of the module with the largest"):
        network(torch.zeros(1, 4))


WIDTHS = {"list": {"length": {"int": [1, 3]}, "of": {"int": [8, 2000]}}}


@pytest.mark.parametrize(
    "model",
    [
        NET | {"args": {"hidden": {"int": [4, 300]}}},
        {"factory": "tests.scripts.choices:perceptron", "args": {"widths": WIDTHS}},
    ],
)
def test_the_size_of_a_network_that_was_never_built_is_known_exactly(model):
    amounts, margins = fit_sizes(spec := inspected(model), DATA)
    rng = random.Random(1)
    for settings in (Space(spec).draw(rng).config["model"] for _ in range(15)):
        size = ModuleSize(ModuleInfo(amounts=amounts, margins=margins), settings)
        measured = measure(build_model(settings, DATA, factory_of(settings)))
        assert {"parameters": size.parameters, "flops": size.flops} == measured


def rounding(share):
    units = 8 * int(share * 40)
    return nn.Sequential(nn.Flatten(), nn.Linear(64, units), nn.Linear(units, 10))


def test_a_size_that_no_polynomial_gives_is_overestimated():
    model = {"factory": f"{__name__}:rounding", "args": {"share": {"uniform": [0.3, 1]}}}
    amounts, margins = fit_sizes(inspected(model), DATA)
    for share in (n / 97 for n in range(30, 97)):
        size = ModuleSize(ModuleInfo(amounts=amounts, margins=margins), {"args": {"share": share}})
        assert 1 <= size.parameters / sum(p.numel() for p in rounding(share).parameters()) < 1.25


SCALE = torch.ones(2)


def branching():
    assert SCALE.sum().item() == 2
    layers = [nn.Flatten(), nn.Linear(64, 10)]
    if ValueChoice(["linear", "deep"], label="kind") == "deep":
        blocks = Repeat(
            lambda i: nn.Dropout(ValueChoice([0, 0.5], label=f"p{i}")), (0, 2), label="n"
        )
        layers += list(blocks)  # which a supernet cannot do
    return nn.Sequential(*layers)


def test_choices_behind_a_value_are_found_in_a_module_that_can_be_no_supernet():
    points = Space(inspected({"factory": f"{__name__}:branching"})).choices.points
    assert [point.label for point in points] == ["kind", "n", "p0", "p1"]


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.last = nn.LSTM(8, 16, batch_first=True), nn.Linear(16, 10)
        self.attention = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def forward(self, x):
        return self.last(self.attention(self.lstm(x[:, 0])[0])[:, -1])


def test_a_trial_counts_the_flops_that_fused_kernels_hide_as_the_inspection_does():
    amounts, _ = fit_sizes(inspected(model := {"factory": f"{__name__}:Reader"}), DATA)
    flops = measure(build_model(model, DATA, Reader))["flops"]
    assert ModuleSize(ModuleInfo(amounts=amounts), model).flops == flops > 8 * 2 * 4 * 16 * 24
