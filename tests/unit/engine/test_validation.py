"""The checks of a spec that no schema can make."""

from contextlib import nullcontext

import pytest

from nasop.api.errors import SpecError
from nasop.engine.validation import check_spec
from tests.simulation.specs import builtin, objective, program


def test_a_decision_that_never_reaches_a_program_can_be_drawn_but_not_run():
    spec = program().model_copy(update={"training": {"epochs": {"int": [1, 3]}}})
    assert len(check_spec(spec, runnable=False).declared) == 2
    with pytest.raises(SpecError, match=r"under spec\.parameters") as caught:
        check_spec(spec)
    assert caught.value.path == "spec.training.epochs"


def test_a_layer_that_lost_its_null_is_explained():
    with pytest.raises(SpecError, match=r"null or left out is dropped; write `flatten: \{\}`"):
        builtin(model={"layers": [{}, {"dense": {"units": 10}}]})


def test_lbfgs_is_refused_for_several_workers():
    training = {"optimizer": {"choice": ["Adam", "LBFGS"]}}
    builtin(training=training)
    with pytest.raises(SpecError, match=r"LBFGS cannot train with trial\.workers"):
        builtin(training=training, trial={"workers": 2})


def test_a_test_metric_is_not_taken_for_a_typo():
    with pytest.raises(SpecError, match="test set never steers the search"):
        builtin(objectives=objective(metric="test_accuracy"))


@pytest.mark.parametrize(
    ("resources", "gpu", "cause"),
    [
        ({"limits": {"nvidia.com/mig-1g.5gb": 1}}, 0, "asks for nvidia.com/mig-1g.5gb"),
        ({"limits": {"nvidia.com/mig-1g.5gb": 1}}, 1, "trial.gpuResource"),
        ({"limits": {"amd.com/gpu": "2"}}, 0, "asks for amd.com/gpu"),
        ({"claims": [{"name": "gpu"}]}, 0, "claims devices"),
        ({"claims": [{"name": "network"}], "limits": {"rdma/hca": 1}}, 1, None),
    ],
)
def test_gpu_hours_are_refused_where_the_gpus_are_not_counted(resources, gpu, cause):
    template = {"spec": {"containers": [{"name": "trial", "resources": resources}]}}
    trial = {"podTemplate": template, "resources": {"gpu": gpu}}
    builtin(trial=trial)
    with pytest.raises(SpecError, match=cause) if cause else nullcontext():
        builtin(trial=trial, budget={"trials": 2, "gpuHours": 1})


def test_a_program_cannot_be_made_to_use_its_gpu():
    with pytest.raises(SpecError, match=r"requireGpu.*built-in trainer"):
        program(trial={"requireGpu": True})
