"""The checks of a spec that no schema can make."""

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
