import itertools
import math

import pytest

from nasop.api.load import load_experiments
from nasop.space import Count, Space
from tests.testbed.tools import MANIFESTS
from tests.unit.space.spaces import dense, layers_of, refusal, space_of


def units(space):
    return [[layer["dense"]["units"] for layer in layers_of(c)] for c in space.enumerate()]


def repeat(times, *layers, **more):
    return {"repeat": {"times": times, "layers": list(layers), **more}}


def test_a_decision_in_a_repeat_is_fresh_and_a_named_one_is_shared():
    width = {"choice": [1, 2]}
    assert units(space_of(layers=[repeat(2, dense(width))])) == [[1, 1], [1, 2], [2, 1], [2, 2]]
    shared = space_of({"w": width}, layers=[repeat(2, dense({"param": "w"}))])
    assert units(shared) == [[1, 1], [2, 2]]


def test_indexes_count_from_zero_and_reach_inner_repeats():
    inner = repeat({"expr": "i + 1"}, dense({"expr": "10 * i + j"}), index="j")
    layers = [repeat(2, inner, dense({"param": "i"}), index="i")]
    assert units(space_of(layers=layers)) == [[0, 0, 10, 11, 1]]


def test_an_optional_without_when_is_a_decision():
    space = space_of(layers=[{"optional": {"layers": [dense({"int": [1, 2]})]}}])
    assert units(space) == [[], [1], [2]]
    assert layers_of(space.replay({"model.layers[0].optional.when": False})) == []


def test_permutations_come_in_lexicographic_order_and_keep_blocks_whole():
    blocks = [dense(1), [dense(2), dense(3)], dense(4), dense(5)]
    space = space_of(layers=[{"permutation": {"layers": blocks}}])
    orders = itertools.permutations([[1], [2, 3], [4], [5]])
    assert units(space) == [list(itertools.chain(*order)) for order in orders]
    asked = []
    space.resolve(lambda d: asked.append((d.path, d.ordered)) or 0)
    assert asked == [("model.layers[0].permutation.order", False)]


def test_a_choice_picks_a_layer_several_none_or_a_structure():
    choice = {"choice": [dense(1), [dense(2), dense(3)], [], None, repeat(2, dense(4))]}
    assert units(space_of(layers=[choice])) == [[1], [2, 3], [], [], [4, 4]]
    assert units(space_of(layers=choice)) == [[1], [2, 3], [], [], [4, 4]]


def test_layers_can_come_from_a_named_parameter():
    space = space_of({"block": [dense({"int": [1, 2]}), dense(3)]}, layers=[{"param": "block"}])
    assert units(space) == [[1, 3], [2, 3]]


def test_paths_are_the_manifests_with_each_copy_numbered():
    layers = [dense(1), repeat({"int": [2, 2]}, {"choice": [[], dense({"int": [5, 5]})]})]
    *_, last = space_of(layers=layers).enumerate()
    assert last.decisions == {
        "model.layers[1].repeat.times": 2,
        "model.layers[1].repeat[0].layers[0]": {"option": 1},
        "model.layers[1].repeat[0].layers[0].choice[1].dense.units": 5,
        "model.layers[1].repeat[1].layers[0]": {"option": 1},
        "model.layers[1].repeat[1].layers[0].choice[1].dense.units": 5,
    }
    inner = "spec.model.layers[1].repeat.layers[0].choice[1]"
    assert last.layer_fields == ("spec.model.layers[0]", inner, inner)


@pytest.mark.parametrize(
    ("layer", "field", "cause"),
    [
        ({"repeat": 3}, "repeat", "times and layers"),
        ({"repeat": {"time": 2, "layers": []}}, "repeat.time", 'did you mean "times"'),
        (repeat({"param": "n"}), "repeat.times", "not 1.5"),
        (repeat(True), "repeat.times", "not true"),
        (repeat([1, 2]), "repeat.times", "single value"),
        (repeat({"choise": [1]}), "repeat.times", 'did you mean "choice"'),
        (repeat(1000, repeat(1000, dense(1))), "", "expand"),
        (repeat(0, dense({"expr": "i"})), "repeat.layers[0].dense.units.expr", "unknown"),
        ({"optional": {"when": "no", "layers": []}}, "optional.when", "false, true"),
        ({"permutation": {"order": 6, "layers": [[]] * 3}}, "permutation.order", "0 to 5"),
        ({"permutation": {"layers": [[]] * 17}}, "permutation.layers", "at most 16"),
    ],
)
def test_bad_structure_is_refused_at_its_field(layer, field, cause):
    error = refusal({"n": {"choice": [1, 1.5]}}, layers=[layer])
    assert error.path == f"spec.model.layers[0].{field}".rstrip(".")
    assert cause in error.cause


def deep_architect():
    def optional(name, layer):
        return {"optional": {"when": {"param": name}, "layers": [layer]}}

    extras = [
        optional("useDropout", {"dropout": {"rate": {"choice": [0.25, 0.5, 0.75]}}}),
        optional("useBatchNorm", {"batchNorm": {}}),
    ]
    cells = repeat(
        {"choice": [1, 2, 4]},
        dense({"choice": [2**n for n in range(6, 11)]}),
        {"activation": {"param": "activation"}},
        {"permutation": {"order": {"param": "swap"}, "layers": extras}},
    )
    named = {name: {"choice": [False, True]} for name in ("swap", "useDropout", "useBatchNorm")}
    named["activation"] = {"choice": ["relu", "tanh", "elu"]}
    return space_of(named, layers=[{"flatten": {}}, cells, dense(10)])


def from_manifest():
    [experiment] = load_experiments(MANIFESTS / "fashion.yaml")
    return Space(experiment.spec)


def changed_layers(one, other):
    pairs = enumerate(zip(layers_of(one), layers_of(other), strict=True))
    return {position for position, (a, b) in pairs if a != b}


@pytest.mark.parametrize("make", [deep_architect, from_manifest])
def test_deep_architects_space_has_618240_assignments_and_461715_networks(make):
    """Each width and rate fills a layer of its own, so a skeleton stands for their product."""
    space = make()
    assert space.count() == Count(618_240, exact=True)

    assignments, networks = 0, {}
    for picks in itertools.product(range(3), range(2), range(2), range(2), range(3)):
        outer, fresh = list(picks), []

        def choose(decision, outer=outer, fresh=fresh):
            if outer:
                return decision.value_at(outer.pop(0))
            fresh.append(decision)
            return decision.value_at(0)

        skeleton = space.resolve(choose)
        filled = []
        for decision in fresh:
            variants = [
                space.replay(skeleton.decisions | {decision.path: v}) for v in decision.options
            ]
            assert len({variant.key for variant in variants}) == decision.size
            filled += set().union(*(changed_layers(skeleton, variant) for variant in variants))
        assert len(filled) == len(set(filled)) == len(fresh)
        networks[skeleton.key] = math.prod(decision.size for decision in fresh)
        assignments += networks[skeleton.key]
    assert (assignments, sum(networks.values())) == (618_240, 461_715)
