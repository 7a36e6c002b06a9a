"""How `spec.trial` is turned into packs, pods and GPUs."""

import pytest

from nasop.api.errors import SpecError
from nasop.engine.runtime import runtime_of, shape_of
from tests.simulation.specs import builtin, program

CITES = {"env": [{"name": "NUMBER", "value": "${trial.number}"}]}


def trial(gpu=0, **fields):
    return {"resources": {"gpu": gpu}, **fields}


@pytest.mark.parametrize(
    ("fields", "pack", "pods", "gpus_if_full", "gpus_for_one"),
    [
        (trial(), 1, 1, 0, 0),
        (trial(0.25), 4, 1, 1, 1),
        (trial(0.3), 3, 1, 1, 1),
        (trial(0.07, pack=100), 100, 1, 7, 1),
        (trial(2, pack=8), 8, 1, 2, 1),
        (trial(workers=3), 1, 3, 0, 0),
        (trial(2, workers=2), 1, 1, 2, 2),
        (trial(2, workers=6), 1, 3, 6, 6),
    ],
)
def test_shapes(fields, pack, pods, gpus_if_full, gpus_for_one):
    shape = shape_of(builtin(trial=fields, budget={"parallel": 8}).trial)
    assert (shape.pack, shape.pods) == (pack, pods)
    assert (shape.gpus(pack), shape.gpus(1)) == (gpus_if_full, gpus_for_one)


@pytest.mark.parametrize(
    ("make", "fields", "field", "cause"),
    [
        (program, trial(reuse=True, workers=2), "reuse", "cannot share"),
        (program, trial(reuse=True, command=[], image="mine"), "reuse", "entry point"),
        (program, trial(pack=2, metrics={"file": "/logs/a"}), "metrics.file", "same for all"),
        (program, trial(function="a:b"), "command", "together with a function"),
        (builtin, trial(function="a:b"), "function", "spec.model"),
        (builtin, trial(0.5, workers=2), "resources.gpu", "cannot share"),
        (builtin, trial(reuse=True, workers=2), "reuse", "cannot share"),
        (builtin, trial(pack=2, **CITES), "pack", "trial.env"),
        (builtin, trial(2, workers=3), "resources.gpu", "do not fill"),
        (builtin, trial(2), "resources.gpu", "idle"),
        (builtin, trial(2, pack=4), "resources.gpu", "budget.parallel"),
        (builtin, trial(1.5), "resources.gpu", "whole count"),
    ],
)
def test_what_cannot_be_shared_or_would_idle_is_refused(make, fields, field, cause):
    with pytest.raises((SpecError, ValueError), match=rf"(?s)trial\.{field}\b.*{cause}"):
        make(trial=fields)


def test_the_default_to_reuse_gives_way_to_what_rules_it_out():
    def reuses(spec, by_default):
        return runtime_of(spec).reuses_workers(by_default)

    assert (reuses(builtin(), True), reuses(builtin(), False)) == (True, False)
    others = [builtin(trial=fields) for fields in (CITES, {"workers": 2}, {"reuse": False})]
    assert not any(reuses(spec, True) for spec in [*others, program()])


def test_trials_with_several_pods_start_one_at_a_time(simulate):
    sim = simulate(builtin(trial=trial(2, workers=4), budget={"trials": 3, "parallel": 3}))
    sim.cluster.quota = 1
    sim.run_for(2)
    requests = [job.request for job in sim.cluster.jobs.values()]
    assert [(request.gpus, request.ranks, request.pods) for request in requests] == [(2, 4, 2)] * 2
    assert sim.run_to_end().trials.succeeded == 3
