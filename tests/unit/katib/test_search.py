"""Parameters, algorithms, the objective and its collector."""

import math
import statistics
from random import Random

import pytest

from nasop.space import Space
from tests.katib import RATE, Converted, algorithm, job, katib, parameter, refusal


def converted(kind="double", using="random", **space):
    return Converted(katib(parameters=[parameter(kind, **space)], algorithm=algorithm(using)))


def draws(found, count=1500):
    space, rng = Space(found.model), Random(0)
    return [space.draw(rng).parameters["rate"] for _ in range(count)]


@pytest.mark.parametrize(
    ("kind", "space", "decision"),
    [
        ("double", {"min": "1e-4", "max": "1"}, {"uniform": [0.0001, 1]}),
        ("double", {"min": 0.5, "max": 1, "step": "0.25"}, {"uniform": [0.5, 1, 0.25]}),
        ("double", {"min": "1", "max": "9", "distribution": "logUniform"}, {"logUniform": [1, 9]}),
        ("int", {"min": "-2", "max": "010", "step": "4"}, {"int": [-2, 10, 4]}),
        ("int", {"min": "1", "max": "9", "distribution": "logUniform"}, {"logInt": [1, 9]}),
        ("discrete", {"list": ["16", "0.5"]}, {"choice": [{"const": 16}, 0.5]}),
        ("discrete", {"list": ["16", "1.0"]}, {"choice": ["16", "1.0"]}),
        ("categorical", {"list": ["16", "32"]}, {"choice": ["16", "32"]}),
    ],
)
def test_a_parameter_becomes_a_decision(kind, space, decision):
    assert converted(kind, **space).spec["parameters"] == {"rate": decision}


@pytest.mark.parametrize("kind", ["categorical", "discrete"])
def test_a_listed_value_reaches_the_program_as_the_same_text(kind):
    texts = ["0.10", "0.1", "010", "1e-3", "1_000", "true", "y", "null", "[64,32]", "a b", "é"]
    found = converted(kind, list=texts)
    given = {found.launch(rate=value).command[1] for value in draws(found, 200)}
    assert given == {f"--rate={text}" for text in texts}


@pytest.mark.parametrize("texts", [["1", "0.5"], ["1.0", "0.5"], ["1e-05", "1"], ["-0.00001", "2"]])
def test_a_discrete_number_keeps_its_spelling(texts):
    found = converted("discrete", list=texts)
    given = {found.launch(rate=value).command[1] for value in draws(found, 50)}
    assert given == {f"--rate={text}" for text in texts}


def test_min_and_max_of_a_normal_lie_three_deviations_from_its_mean():
    values = draws(converted(min="2", max="14", distribution="normal"))
    assert statistics.mean(values) == pytest.approx(8, abs=0.15)
    assert statistics.stdev(values) == pytest.approx(2, abs=0.15)

    logs = [math.log10(v) for v in draws(converted(min="1e-6", max="1", distribution="logNormal"))]
    assert statistics.mean(logs) == pytest.approx(-3, abs=0.1)
    assert statistics.stdev(logs) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("kind", "space", "values"),
    [
        ("double", {"min": "0.1", "max": "0.4", "step": "0.1"}, {0.1, 0.2, 0.3, 0.4}),
        ("int", {"min": "1", "max": "3"}, {1, 2, 3}),
        ("int", {"min": "1", "max": "23", "step": "8"}, {8, 16}),
    ],
)
def test_a_normal_keeps_its_step_and_its_bounds(kind, space, values):
    assert set(draws(converted(kind, distribution="normal", **space))) == values


def test_a_distribution_is_the_one_that_katib_draws_from():
    found = converted(using="bayesianoptimization", min="0.1", max="1")
    assert found.spec["parameters"]["rate"] == {"logUniform": [0.1, 1]}
    assert "logUniform, not uniform" in found.told

    found = converted(using="sobol", min="0.1", max="1", distribution="logUniform")
    assert found.spec["parameters"]["rate"] == {"uniform": [0.1, 1]}
    assert "sobol ignores" in found.told


@pytest.mark.parametrize("name", ["--lr", "a.b", "a[0]", "a{b}", "y", "choice", "1 x", "lambda"])
@pytest.mark.parametrize("distribution", ["uniform", "normal"])
def test_any_name_can_be_cited(name, distribution):
    given = parameter("int", name, min="3", max="5", distribution=distribution)
    found = Converted(katib(parameters=[given]))
    values = Space(found.model).draw(Random(0)).parameters
    assert found.launch(**values).command[1] in ("--rate=3", "--rate=4", "--rate=5")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (parameter(min="0,1", max="1"), 'min: must be a number, not "0,1"'),
        (parameter(max="1"), "min: is required"),
        (parameter(min="2", max="1"), "min (2) is above max (1)"),
        (parameter("int", min="1", max="2.5"), "max: must be a whole number"),
        (parameter(min="0", max="1", step="0"), "step: must be above 0"),
        (parameter(min="0", max="1", distribution="logNormal"), "min: must be above 0"),
        (parameter("categorical", list=[0.1]), "list[0]: must be text, not a number; put it in"),
        (parameter("float", min="0", max="1"), 'parameterType: unknown value "float"'),
    ],
)
def test_a_bad_parameter_is_refused(given, cause):
    assert cause in refusal(katib(parameters=[given]))


def test_a_space_that_is_smaller_than_the_count_is_told_of():
    given = [parameter("int", min="1", max="4")]
    assert "at most 4 trials" in Converted(katib(parameters=given, maxTrialCount=5)).told
    assert "at most" not in Converted(katib(parameters=given, maxTrialCount=4)).told


@pytest.mark.parametrize(
    ("counts", "budget"),
    [
        ({}, {"parallel": 3}),
        ({"maxTrialCount": 9, "parallelTrialCount": 1}, {"trials": 9, "parallel": 1}),
        ({"maxFailedTrialCount": 3}, {"parallel": 3, "failures": 2}),
        ({"maxFailedTrialCount": 0}, {"parallel": 3, "failures": 0}),
    ],
)
def test_counts_become_the_budget(counts, budget):
    assert Converted(katib(**counts)).spec["budget"] == budget


@pytest.mark.parametrize(
    ("name", "ours"),
    [("multivariate-tpe", "tpe"), ("cmaes", "cmaes"), ("bayesianoptimization", "auto")],
)
def test_the_seed_is_kept_and_each_other_setting_is_named(name, ours):
    found = Converted(katib(algorithm=algorithm(name, random_state="11", sigma="0.3")))
    assert found.spec["search"] == {"algorithm": ours, "seed": 11}
    assert 'sigma="0.3" is left out' in found.told


def test_medianstop_keeps_its_settings_and_katibs_defaults():
    def scheduler(**settings):
        return Converted(katib(earlyStopping=algorithm("medianstop", **settings))).model.scheduler

    default, given = scheduler(), scheduler(start_step="2", min_trials_required="7")
    assert (default.algorithm, default.min_steps) == ("median", 4)
    assert default.settings == {"minTrials": 3}
    assert (given.min_steps, given.settings) == (2, {"minTrials": 7})


def test_hyperband_gives_each_trial_the_whole_resource():
    parameters = [parameter(min="0", max="1"), parameter("int", "epochs", min="1", max="2")]
    settings = algorithm("hyperband", resource_name="epochs", r_l="18")
    found = Converted(katib(parameters=parameters, algorithm=settings))
    assert found.spec["parameters"]["epochs"] == 18
    steps = {"minSteps": 2, "maxSteps": 18, "reductionFactor": 3}
    assert found.spec["scheduler"] == {"algorithm": "hyperband", **steps}
    assert "ends at report 18" in found.told

    both = katib(parameters=parameters, algorithm=settings, earlyStopping=algorithm("medianstop"))
    assert "one scheduler" in refusal(both)


def test_pbt_saves_to_the_trials_checkpoint_folder():
    settings = algorithm(
        "pbt", suggestion_trial_dir="/ckpt/", n_population="6", truncation_threshold="0.2"
    )
    trial = job({"command": ["fit", RATE, "--save=/ckpt/net.pt", "/ckpt2", "/data/ckpt"]})
    found = Converted(katib(trial, algorithm=settings))
    assert found.spec["scheduler"]["settings"] == {"population": 6, "quantile": 0.2, "resample": 0}
    assert found.launch().command[2:] == ["--save=/saved/net.pt", "/ckpt2", "/data/ckpt"]
    assert "suggestion_trial_dir /ckpt" in refusal(katib(algorithm=settings))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"algorithm": algorithm("annealing")}, 'no counterpart of "annealing"'),
        ({"algorithm": algorithm("darts")}, "genotype"),
        ({"algorithm": algorithm("enas"), "nasConfig": {"operations": []}}, "spec.nasConfig"),
        ({"algorithm": algorithm("grid")}, "step: is required for a double in a grid"),
        ({"algorithm": algorithm("hyperband", resource_name="rate")}, "r_l is required"),
        ({"algorithm": algorithm("tpe", random_state="x")}, "random_state: must be a whole"),
        ({"earlyStopping": algorithm("patience")}, 'no counterpart of "patience"'),
    ],
)
def test_an_algorithm_without_a_counterpart_is_refused(fields, cause):
    assert cause in refusal(katib(**fields))


def scored_by(strategy):
    objective = {"type": "maximize", "objectiveMetricName": "f1", "goal": 0}
    strategies = [{"name": "f1", "value": strategy}, {"name": "recall", "value": "min"}]
    return katib(objective=objective | {"metricStrategies": strategies})


def test_a_strategy_picks_the_step_that_scores():
    objective = {"metric": "f1", "direction": "maximize", "target": 0}
    assert Converted(scored_by("max")).spec["objectives"] == [objective]
    assert Converted(scored_by("latest")).spec["objectives"] == [objective | {"use": "last"}]
    assert "recall" in Converted(scored_by("max")).told
    assert "by its worst f1" in refusal(scored_by("min"))


def collecting(kind, /, formats=(), **place):
    source = {"fileSystemPath": place, "filter": {"metricsFormat": list(formats)}}
    return katib(metricsCollectorSpec={"collector": {"kind": kind}, "source": source})


@pytest.mark.parametrize(
    ("given", "metrics"),
    [
        (collecting("StdOut"), None),
        (collecting("StdOut", [r"(\w+): (\S+)"]), {"patterns": [r"(\w+): (\S+)"]}),
        (collecting("StdOut", [r"(?P<k>\w+)[(?<x>](?<v>.+)"]), {"patterns": [r"(\w+)[(?<x>](.+)"]}),
        (collecting("File"), {"file": "/var/log/katib/metrics.log"}),
        (collecting("File", path="/out/m.json", format="JSON"), {"file": "/out/m.json"}),
        (collecting("TensorFlowEvent"), {"tensorBoard": "/var/log/katib/tfevent/"}),
        (collecting("TensorFlowEvent", path="/tb", kind="Directory"), {"tensorBoard": "/tb"}),
    ],
)
def test_a_collector_becomes_the_source_of_metrics(given, metrics):
    assert Converted(given).trial.get("metrics") == metrics


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (collecting("Push"), "a Push collector cannot be carried over"),
        (collecting("Custom"), "a Custom collector cannot be carried over"),
        (collecting("PrometheusMetric"), "does not scrape"),
        (collecting("Stdout"), 'did you mean "StdOut"?'),
        (collecting("File", ["(a)=(b)"], format="JSON"), "together with format: JSON"),
        (collecting("File", path="m.log"), "must be absolute"),
        (collecting("File", path="/m.log"), "needs a folder of its own"),
        (collecting("StdOut", ["(a"]), "is no regular expression"),
    ],
)
def test_a_collector_that_nasop_cannot_follow_is_refused(given, cause):
    assert cause in refusal(given)
