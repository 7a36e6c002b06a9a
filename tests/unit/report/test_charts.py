"""What the report's charts claim."""

import pytest

from nasop.engine.state import Span
from nasop.network import build_graph
from nasop.report.charts import Chart
from nasop.report.charts import draw as draw_chart
from nasop.report.data import ChartData, Subset
from nasop.report.drawing import draw
from nasop.report.page import figures_of
from nasop.report.selection import highlighted, trials_in
from nasop.results import Importance, find_run
from nasop.store.memory import MemoryStore
from tests.large_run import write_run
from tests.simulation.simulation import Simulation
from tests.simulation.specs import CRASH, SCORE, builtin, curves


def test_the_best_score_rises_with_the_cost_of_all_trials_and_ignores_a_failed_one():
    spec = builtin(trial={"resources": {"gpu": 1}}, budget={"trials": 4, "parallel": 1})
    metrics = curves([0.5] * 3, [0.99, 0.99, CRASH], [0.4] * 3, [0.7] * 3)
    with Simulation(spec, metrics, step_seconds=1200) as sim:
        sim.run_to_end(within=20_000)
        run = find_run(sim.root, "default", "test")
        figures = figures_of(ChartData(run), Importance({}))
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
        figures = figures_of(ChartData(run), Importance({}))
    for name, best in ("front-0", "Pareto front"), ("progress", "Best so far"):
        scores = {trace["name"]: set(trace["y"]) - {None} for trace in figures[name]["data"]}
        assert scores == {"Breaks a constraint": {0.9}, "Succeeded": {0.4}, best: {0.4}}


@pytest.fixture(scope="module")
def large():
    write_run(root := MemoryStore(), "large", 2000)
    return ChartData(find_run(root, "default", "large"))


def shown(figure):
    return {number for trace in figure["data"] for number in trace.get("customdata", [])} - {None}


def test_a_box_selects_also_the_trials_that_a_chart_has_no_room_for(large):
    chart = Chart("slice", decisions=("lr",))
    inside = {t.number for t in large.ranked if 1e-4 <= t.decisions["lr"] <= 1e-3}
    assert inside - shown(draw_chart(large, chart))
    every = draw_chart(large, chart, Subset(is_thinned=False))
    assert every["layout"]["xaxis"]["type"] == "log"
    assert set(trials_in(every, (1e-3, 1e-4), (0, 100))) == inside


@pytest.mark.parametrize(
    ("across", "up", "expected"),
    [((0.4, 0.6), (0.4, 0.6), [7]), ((0.1, 0.2), (0.8, 0.9), []), ((0.5, 2.5), (0.9, 2), [7, 8])],
)
def test_a_box_selects_the_lines_that_cross_it_and_nothing_between_two(across, up, expected):
    trace = {"mode": "lines", "customdata": [7, 7, None, 8, 8, None]}
    trace |= {"x": [0, 1, None, 2, 3, None], "y": [0, 1, None, 1, 1, None]}
    assert trials_in({"data": [trace]}, across, up) == expected


@pytest.mark.parametrize(
    "kind", ["history", "progress", "curves", "front", "timeline", "parallel", "contour"]
)
def test_every_chart_shows_a_selection_and_only_that(large, kind):
    chart, chosen = Chart(kind, decisions=("lr", "units")), {t.number for t in large.ranked[-3:]}
    whole = draw_chart(large, chart)
    assert len(shown(whole)) > 3
    assert shown(highlighted(whole, draw_chart(large, chart, Subset(chosen)))) == chosen


def test_a_contour_is_lowest_where_the_loss_is(large):
    surface = draw_chart(large, Chart("contour", decisions=("lr", "units")))["data"][0]
    _, rate, units = min(
        (z, x, y)
        for y, row in zip(surface["y"], surface["z"], strict=True)
        for x, z in zip(surface["x"], row, strict=True)
    )
    assert 5e-4 < rate < 2e-3
    assert units > 300


def test_the_timeline_leaves_out_the_day_on_which_nothing_ran(large):
    data = ChartData(large.run)
    data.spans = {0: [Span(0, 0, 0, 50, 0)], 1: [Span(1, 86_400, 86_400, 86_450, 0)]}
    figure = draw_chart(data, Chart("timeline"))
    places = sorted(x for trace in figure["data"] for x in trace["x"] if x is not None)
    assert places == pytest.approx([0, 50, 55, 105], abs=0.5)
    assert figure["layout"]["xaxis"]["title"]["text"] == "Seconds since the start, less long pauses"
