"""What the report's charts claim."""

import numpy as np
import pytest

from nasop.network import build_graph
from nasop.report.decisions import column, importances
from nasop.report.drawing import draw
from nasop.report.page import figures_of
from nasop.results import find_run
from tests.simulation.simulation import Simulation
from tests.simulation.specs import CRASH, SCORE, builtin, curves


@pytest.mark.parametrize("trials", [40, 2000])
def test_importance_follows_the_true_effects_and_gives_noise_next_to_nothing(trials):
    rng = np.random.default_rng(0)
    rate, idle = 10 ** rng.uniform(-5, -1, trials), rng.uniform(size=trials)
    kind, name = rng.choice(["a", "b"], trials), rng.choice(list("abcdefghij"), trials)
    losses = (np.log10(rate) + 3) ** 2 + (kind == "a") + rng.normal(0, 0.1, trials)
    shares = importances([column("", each.tolist()) for each in (rate, kind, idle, name)], losses)
    assert shares[0] > shares[1] > max(0.05, *shares[2:])
    assert max(shares[2:]) < 0.03


def test_equal_scores_make_nothing_important():
    assert importances([column("", [1, 2] * 10)], np.ones(20)).tolist() == [0]


def test_the_best_score_rises_with_the_cost_of_all_trials_and_ignores_a_failed_one():
    spec = builtin(trial={"resources": {"gpu": 1}}, budget={"trials": 4, "parallel": 1})
    metrics = curves([0.5] * 3, [0.99, 0.99, CRASH], [0.4] * 3, [0.7] * 3)
    with Simulation(spec, metrics, step_seconds=1200) as sim:
        sim.run_to_end(within=20_000)
        run = find_run(sim.root, "default", "test")
        figures = figures_of(run, run.ranked())
    stair = figures["progress"]["data"][-1]
    assert stair["x"][:-1] == pytest.approx([1, 4, 4], abs=0.01)
    assert stair["y"][:-1] == [0.5, 0.7, 0.7]
    assert {lane for trace in figures["timeline"]["data"] for lane in trace["y"]} == {0, None}


def test_branches_are_drawn_side_by_side_with_an_arrow_for_each_input():
    branches = [[{"dense": {"units": 4}}], [{"dense": {"units": 6}}, {"activation": "relu"}]]
    layers = [
        {"concat": {"branches": branches}},
        {"residual": {"layers": [{"dense": {"units": 10}}]}},
    ]
    drawn = draw(build_graph({"layers": layers}, (8,), 10))
    assert len({(box.x, box.y) for box in drawn.boxes}) == len(drawn.boxes) == 7
    assert len(drawn.arrows) == 8
    assert {"dense 4", "activation relu"} <= {box.label for box in drawn.boxes}


def test_the_front_and_the_best_so_far_keep_to_constraints_and_to_means():
    bound, search = [{"metric": "val_loss", "max": 1}], {"repeats": 2}
    spec = builtin(constraints=bound, search=search, budget={"trials": 2, "parallel": 1})
    rows = [
        [{SCORE: score, "val_loss": loss}] * 3
        for score, loss in [(0.9, 2)] * 2 + [(0.2, 0), (0.6, 0)]
    ]
    with Simulation(spec, curves(*rows)) as sim:
        sim.run_to_end()
        run = find_run(sim.root, "default", "test")
        figures = figures_of(run, run.ranked())
    for name, best in ("front-0", "Pareto front"), ("progress", "Best so far"):
        scores = {trace["name"]: set(trace["y"]) - {None} for trace in figures[name]["data"]}
        assert scores == {"Breaks a constraint": {0.9}, "Succeeded": {0.4}, best: {0.4}}
