"""Which edits of the space a run with results takes, and where its configs then lie."""

from dataclasses import replace

import pytest

from nasop.engine.validation import backfill_of, refusals
from nasop.space import Space
from nasop.space.edits import Migration
from tests.simulation.specs import builtin, program

X = {"uniform": [0, 1]}
UNITS = {"choice": [32, 64]}
SGD, ADAM = {"name": "SGD", "lr": {"uniform": [0.01, 0.1]}}, {"name": "Adam", "lr": 0.001}


def script(*args, backfill=None, flags=None, env=(), **parameters):
    trial = {"args": list(args), "flags": flags or {}, "env": list(env)}
    return program(parameters={"x": X} | parameters, trial=trial, search={"backfill": backfill})


def trainer(backfill=None, parameters=None, **training):
    search = {"backfill": backfill}
    return builtin(training={"epochs": 3} | training, parameters=parameters or {}, search=search)


def network(*layers, **fields):
    return builtin(model={"layers": [{"flatten": {}}, *layers, {"dense": {"units": 10}}]}, **fields)


def placed(old, new, **values):
    assert refusals(old, new) == []
    migration, earlier = Migration(old, new, backfill_of(old, new)), Space(old).replay(values)
    parameters = migration.filled(earlier)
    config = earlier.config | ({} if old.model else {"parameters": parameters})
    found = migration.place(replace(earlier, parameters=parameters, config=config))
    return found.decisions, found.fits


def test_a_result_stays_inside_a_wider_range_and_keeps_its_value_outside_a_narrower():
    assert placed(script(), script(x={"uniform": [0, 5]}), x=0.7) == ({"x": 0.7}, True)
    assert placed(script(), script(x={"uniform": [0, 0.5]}), x=0.7) == ({"x": 0.7}, False)


def test_a_choice_is_followed_to_its_new_place_or_found_to_be_gone():
    old = script(x={"choice": [[1, 2], [3], "a"]})
    new = script(x={"choice": ["b", [3], [1, 2]]})
    assert placed(old, new, x=[1, 2]) == ({"x": [1, 2]}, True)
    assert placed(old, new, x="a")[1] is False


def test_the_decisions_inside_a_branch_move_with_it():
    old, new = (trainer(optimizer={"choice": each}) for each in ([SGD, ADAM], [ADAM, SGD]))
    values = {"training.optimizer": {"option": 0}, "training.optimizer.choice[0].lr": 0.05}
    moved = {"training.optimizer": {"option": 1}, "training.optimizer.choice[1].lr": 0.05}
    assert placed(old, new, **values) == (moved, True)


@pytest.mark.parametrize(
    ("old", "new", "decisions"),
    [
        (script(units=64), script(units=UNITS), {"units": 64}),
        (script("--units=64"), script("--units=${params.units}", units=UNITS), {"units": 64}),
        (script("-u", "64"), script("-u", "${params.units}", units=UNITS), {"units": 64}),
        (script(flags={"u": 64}), script(flags={"u": {"param": "u"}}, u=UNITS), {"u": 64}),
        (
            script(),
            script("-u", "${params.units}", units=UNITS, backfill={"units": 32}),
            {"units": 32},
        ),
        (
            script(),
            script(flags={"b": "${params.b}"}, b={"choice": [True, False]}, backfill={"b": False}),
            {"b": False},
        ),
        (
            script("a --x ${params.x}"),
            script("a --x ${params.x} --y ${params.y}", y=X, backfill={"y": 0}),
            {"y": 0},
        ),
        (
            script(),
            script(env=[{"name": "Y", "value": "${params.y}"}], y=X, backfill={"y": 0}),
            {"y": 0},
        ),
        (
            script(o={"a": 1, "c": 2}),
            script(o={"a": 1, "b": X, "c": 2}, backfill={"o.b": 0.5}),
            {"o.b": 0.5},
        ),
    ],
)
def test_a_programs_constant_becomes_a_decision_or_it_gains_one(old, new, decisions):
    assert placed(old, new, x=0.5) == ({"x": 0.5} | decisions, True)


@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        (trainer(batchSize=64), trainer(batchSize=UNITS), "training.batchSize"),
        (trainer(batchSize=64), trainer(batchSize={"param": "b"}, parameters={"b": UNITS}), "b"),
        (trainer(), trainer({"training.batchSize": 64}, batchSize=UNITS), "training.batchSize"),
        (
            network({"dense": {"units": 64}}, training={"epochs": 1}),
            network({"dense": {"units": UNITS}}, training={"epochs": 1}),
            "model.layers[1].dense.units",
        ),
    ],
)
def test_so_does_the_trainers(old, new, path):
    assert placed(old, new) == ({path: 64}, True)


def test_a_constant_that_the_new_decision_lacks_leaves_its_trials_outside():
    new = trainer(batchSize={"int": [1, 8]})
    assert placed(trainer(batchSize=64), new) == ({"training.batchSize": 64}, False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            script(data="a"),
            script(data="b"),
            'parameters.data: cannot change within a run (was "a"',
        ),
        (script(y=X), script(), "spec.parameters.y: cannot change within a run"),
        (trainer(), trainer(epochs=9), "spec.training.epochs: cannot change within a run"),
        (trainer(), trainer(batchSize=8), "spec.training.batchSize: cannot change within a run"),
        (
            network(),
            network({"dense": {"units": 4}}),
            "spec.model.layers: cannot change within a run",
        ),
        (script(), script(y=X), "spec.parameters.y: is new in this run; give the value that"),
        (trainer(), trainer(batchSize=UNITS), "search.backfill: {training.batchSize: VALUE}"),
        (
            trainer(parameters={"b": UNITS}),
            trainer(parameters={"b": UNITS}, batchSize={"param": "b"}),
            "spec.training.batchSize: cannot change",
        ),
        (script("--fast"), script("--slow", x={"uniform": [0, 2]}), "spec.trial.args[0]: cannot"),
        (script(), script("--fast", "--y=${params.y}", y=X, backfill={"y": 0}), "spec.trial.args"),
        (script("--y=1"), script("--y=${params.y}", y=X, backfill={"y": 0}), "spec.trial.args[0]"),
        (script("a", "b"), script("a", "--y=${params.y}", y=X, backfill={"y": 0}), "trial.args[1]"),
    ],
)
def test_what_would_make_old_scores_incomparable_is_refused(old, new, message):
    assert message in str(refusals(old, new)[0])


def test_a_supernet_and_a_latency_table_keep_the_space_that_they_were_made_for():
    def cells(count):
        layers = [{"nb201": {"cells": count}}, {"globalAvgPool": {}}, {"dense": {"units": 10}}]
        search = {"algorithm": "singlePath"}
        return builtin(model={"layers": layers}, training={"epochs": 1}, search=search)

    def timed(units, **fields):
        return network({"dense": {"units": {"choice": units}}}, hardware={}, **fields)

    assert "once the supernet is trained" in str(refusals(cells(1), cells(2))[0])
    assert "has profiled" in str(refusals(timed([8, 16]), timed([8, 16, 32]))[0])
    wider = {"epochs": 3, "optimizer": {"name": "Adam", "lr": {"uniform": [0.001, 0.5]}}}
    assert refusals(timed([8, 16]), timed([8, 16], training=wider)) == []


def test_arguments_that_trade_their_values_are_no_addition():
    new = script("--epochs", "100", "--batch", "10", "--y=${params.y}", y=X, backfill={"y": 0})
    assert refusals(script("--epochs", "10", "--batch", "100"), new)


def test_a_constant_is_recognised_beside_a_new_argument():
    new = script("--y=${params.y}", "-u", "${params.u}", u=UNITS, y=X, backfill={"y": 0})
    assert placed(script("-u", "64"), new, x=1) == ({"u": 64, "x": 1, "y": 0}, True)


def test_a_choice_gains_an_option_with_its_argument_or_a_decision_within_one():
    adam, sgd = {"name": "adam", "eps": 1}, {"name": "sgd", "eps": 1}
    old = script(o={"choice": [adam, sgd]})
    new = script("--m=${params.o.m}", o={"choice": [adam, sgd, sgd | {"m": X}]})
    assert placed(old, new, x=1, o=sgd)[1]
    new = script(o={"choice": [adam, sgd | {"m": X}]}, backfill={"o.choice[1].m": 0.9})
    assert placed(old, new, x=1, o=sgd) == (
        {"o": {"option": 1}, "o.choice[1].m": 0.9, "x": 1},
        True,
    )


def test_a_trial_keeps_its_value_of_a_choice_that_is_narrowed_to_another():
    old, new = (script(o={"choice": each}) for each in (["adam", "sgd"], ["adam"]))
    assert placed(old, new, x=1, o="sgd") == ({"o": "sgd", "x": 1}, False)


def test_a_choice_gives_way_to_one_of_its_options():
    values = {"training.optimizer": {"option": 1}, "training.optimizer.choice[1].lr": 0.05}
    old, new = trainer(optimizer={"choice": [ADAM, SGD]}), trainer(optimizer=SGD)
    assert placed(old, new, **values) == ({"training.optimizer.lr": 0.05}, True)


def test_a_decision_that_gets_a_name_keeps_each_trials_value():
    new = trainer({"b": 64}, batchSize={"param": "b"}, parameters={"b": UNITS})
    assert placed(trainer(batchSize=UNITS), new, **{"training.batchSize": 32}) == ({"b": 32}, True)


def test_one_backfill_serves_all_copies_of_a_repeat():
    def repeated(backfill=None, **dense):
        layer = {"repeat": {"times": 2, "layers": [{"dense": {"units": 8} | dense}]}}
        return network(layer, training={"epochs": 1}, search={"backfill": backfill})

    key, bias = "model.layers[1].repeat.layers[0].dense.bias", {"choice": [True, False]}
    assert f"{{{key}: VALUE}}" in str(refusals(repeated(), repeated(bias=bias))[0])
    decisions, fits = placed(repeated(), repeated({key: True}, bias=bias))
    assert ([*decisions.values()], fits) == ([True, True], True)


def test_a_cell_gains_and_loses_operations():
    def cell(*ops):
        layers = [
            {"nb201": {"cells": 1, "ops": list(ops)}},
            {"globalAvgPool": {}},
            {"dense": {"units": 10}},
        ]
        return builtin(model={"layers": layers}, training={"epochs": 1})

    old = cell("nor_conv_1x1", "nor_conv_3x3")
    edges = {decision.path: "nor_conv_1x1" for decision in Space(old).declared}
    assert placed(old, cell("none", "nor_conv_1x1"), **edges) == (edges, True)
    assert placed(old, cell("none", "nor_conv_3x3"), **edges) == (edges, False)
