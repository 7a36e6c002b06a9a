"""Advice is applied to the run that it is about, which then goes on."""

import json
import math
import re

import pytest

from nasop.api.documents import read_documents
from nasop.results import advise, importance
from tests.searches import as_run
from tests.simulation.simulation import Simulation
from tests.simulation.specs import SCORE, builtin, program

UNIT = {"uniform": [2, 3]}


def searching(score, parameters, trials, **fields):
    """Where `score` gives None, the trial crashes."""

    async def trial(sim, pod):
        await sim.work(pod, 1)
        found = score(**json.loads(pod.job.request.launch.values["NASOP_PARAMS"]))
        pod.print(f"{SCORE}={found}")
        return int(found is None)

    spec = program(parameters=parameters, budget={"trials": trials}, **fields)
    return Simulation(spec, program=trial)


def only_advice(sim):
    [found] = advise(as_run(sim.state))
    return found


def parameters_in(edit):
    name, text = re.fullmatch(r"Set spec.parameters.(\w+) to (.*)\.", edit).groups()
    return read_documents(f"{name}: {text}".encode())[0]


def test_a_widened_range_finds_the_best_and_needs_no_more_advice():
    with searching(lambda x, y: -((x - 3.2) ** 2), {"x": UNIT, "y": UNIT}, 25) as sim:
        sim.run_to_end()
        sim.edit(parameters=parameters_in(only_advice(sim).edit), budget={"trials": 50})
        assert sim.go_on().best.score > -0.01
        assert advise(as_run(sim.state)) == []


def test_a_range_without_its_failing_part_is_not_widened_again():
    with searching(lambda x: x if x < 2.7 else None, {"x": UNIT}, 30) as sim:
        failed = sim.run_to_end().trials.failed
        sim.edit(parameters=parameters_in(only_advice(sim).edit), budget={"trials": 40})
        assert sim.go_on().trials.failed == failed > 3
        assert advise(as_run(sim.state)) == []


def test_a_forbidden_product_fails_no_more():
    def score(units, depth):
        return None if units * depth > 2048 else -abs(math.log2(units) - 8) - abs(depth - 3)

    sizes = {"units": {"int": [128, 1024, 64]}, "depth": {"int": [1, 6]}}
    with searching(score, sizes, 40) as sim:
        failed = sim.run_to_end().trials.failed
        sim.edit(forbid=[only_advice(sim).edit.split('"')[1]], budget={"trials": 50})
        assert sim.go_on().trials.failed == failed
        assert advise(as_run(sim.state)) == []


@pytest.mark.parametrize(
    "edit", [{"budget": {"patience": 30}}, {"parameters": {"x": {"uniform": [2, 4]}}}]
)
def test_patience_or_another_space_settles_a_plateau(edit):
    with searching(lambda x: 1, {"x": UNIT}, 35) as sim:
        sim.run_to_end()
        assert only_advice(sim).edit.startswith("Set spec.budget.patience to 30,")
        sim.edit(**edit)
        sim.go_on()
        assert advise(as_run(sim.state)) == []


def test_importance_counts_the_trials_of_earlier_spaces_and_not_confirmations():
    def score(x, way, z=0.0):
        return x + z - 2 * (way == "b")

    parameters = {"x": UNIT, "way": {"choice": ["a", "b", "c"]}}
    with searching(score, parameters, 30, confirm={"top": 2, "seeds": 3}) as sim:
        sim.run_to_end()
        parameters = {"x": {"uniform": [2.5, 3]}, "way": {"choice": ["a", "c"]}}
        parameters["z"] = {"uniform": [0, 1]}
        sim.edit(parameters=parameters, search={"backfill": {"z": 0}}, budget={"trials": 45})
        sim.go_on()
        variances = {"way": 8 / 9, "x": 1 / 12, "z": 1 / 12}
        shares = {name: own / sum(variances.values()) for name, own in variances.items()}
        assert importance(as_run(sim.state)).shares == pytest.approx(shares, abs=0.05)


def test_an_edit_names_the_field_of_the_built_in_trainer():
    def metrics(trial, step):
        return {SCORE: sim.trials[trial].config["training"]["optimizer"]["lr"]}

    with Simulation(builtin(budget={"trials": 20}), metrics) as sim:
        sim.run_to_end()
        edit = "Set spec.training.optimizer.lr to {uniform: [0.001, 0.15]}."
        assert only_advice(sim).edit == edit
