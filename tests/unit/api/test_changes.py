import pytest

from nasop.api.changes import forbidden_changes
from tests.unit.api.cases import ALLOWED_EDITS, FORBIDDEN_EDITS, ORIGINAL, ids, manifest


def after(edit):
    return forbidden_changes(manifest(ORIGINAL)["spec"], manifest(ORIGINAL | edit)["spec"])


@pytest.mark.parametrize("edit", ALLOWED_EDITS, ids=ids(ALLOWED_EDITS))
def test_a_run_survives_an_edit_that_leaves_past_trials_valid(edit):
    assert after(edit) == []


@pytest.mark.parametrize(("edit", "path"), FORBIDDEN_EDITS, ids=ids(FORBIDDEN_EDITS))
def test_any_other_edit_is_named_at_its_deepest_path(edit, path):
    assert [error.path for error in after(edit)] == [f"spec.{path}"]


def test_each_difference_gives_both_values_and_the_way_out():
    way_out = "a new spec.run starts afresh"
    assert [str(error) for error in after({"search.seed": 7, "trial.metrics.step": "new"})] == [
        f"spec.search.seed: cannot change within a run (was 0, is now 7); {way_out}",
        f'spec.trial.metrics.step: cannot change within a run (was unset, is now "new"); {way_out}',
    ]


@pytest.mark.parametrize("env", [[], [{"name": "TOKEN", "value": "new-secret"}]])
def test_the_value_of_a_variable_is_never_shown(env):
    (error,) = after({"trial.env": env})
    assert "secret" not in str(error)


def test_a_recorded_spec_with_a_field_that_is_gone_is_refused_by_that_field():
    recorded = manifest(ORIGINAL | {"search.retired": 1})["spec"]
    errors = forbidden_changes(recorded, manifest(ORIGINAL)["spec"])
    assert "spec.search.retired" in [error.path for error in errors]
