"""The generated CRD on a real API server, held to the verdicts of the offline checks."""

import json
import re

import pytest

from nasop.api.errors import SpecError
from nasop.api.load import load_experiments, parse_experiment
from nasop.api.status import Best, Condition, Spent, Status, TrialCounts
from tests.api.installed_crd import namespace_with_crd
from tests.testbed.tools import MANIFESTS
from tests.unit.api import cases
from tests.unit.api.cases import ORIGINAL, ids, manifest


def try_apply(kube, document):
    arguments = ["apply", "--filename=-", "--dry-run=server", "--output=json"]
    return kube.kubectl(*arguments, stdin=json.dumps(document), check=False)


def set_status(kube, name, status):
    patch = json.dumps({"status": status.to_json()})
    kube.kubectl("patch", "nasx", name, "--subresource=status", "--type=merge", "--patch", patch)


@pytest.fixture(scope="module")
def kube(api):
    with namespace_with_crd(api) as kube:
        kube.apply(manifest(ORIGINAL, name="begun"))
        yield kube


@pytest.mark.parametrize("changes", cases.ACCEPTED, ids=ids(cases.ACCEPTED))
def test_a_valid_spec_comes_back_with_the_same_meaning(kube, changes):
    done = try_apply(kube, manifest(changes))
    assert done.returncode == 0, done.stderr
    assert (
        parse_experiment(json.loads(done.stdout)).spec == parse_experiment(manifest(changes)).spec
    )


@pytest.fixture(scope="module")
def refusals(kube, tmp_path_factory):
    """What the server says to each of `REFUSED`, by its index. One kubectl asks for all."""
    folder = tmp_path_factory.mktemp("refused")
    for index, (changes, _, _) in enumerate(cases.REFUSED):
        (folder / f"{index}.json").write_text(json.dumps(manifest(changes)))
    said = kube.kubectl("apply", "--dry-run=server", "--filename", folder, check=False).stderr
    return {int(index): text for index, text in re.findall(r'/(\d+)\.json": (.*)', said)}


@pytest.mark.parametrize("index", range(len(cases.REFUSED)), ids=ids(cases.REFUSED))
def test_a_faulty_spec_is_refused_at_apply(refusals, index):
    _, path, _ = cases.REFUSED[index]
    assert "spec." + ".".join(path.split(".")[:2]) in refusals.get(index, "accepted")


@pytest.mark.parametrize(
    ("changes", "path", "cause"),
    cases.REFUSED_BY_THE_OPERATOR,
    ids=ids(cases.REFUSED_BY_THE_OPERATOR),
)
def test_a_fault_that_the_schema_cannot_see_reaches_the_operator(kube, changes, path, cause):
    with pytest.raises(SpecError, match=cause) as caught:
        parse_experiment(json.loads(try_apply(kube, manifest(changes)).stdout))
    assert caught.value.path == f"spec.{path}"


def test_a_name_may_have_63_characters_and_no_more(kube):
    assert try_apply(kube, manifest(name="1" + "a" * 62)).returncode == 0
    assert "at most 63 characters" in try_apply(kube, manifest(name="a" * 64)).stderr


@pytest.mark.parametrize(
    "edit", edits := cases.ALLOWED_EDITS + cases.EDITS_OF_THE_SPACE, ids=ids(edits)
)
def test_an_edit_that_a_run_survives_is_applied(kube, edit):
    done = try_apply(kube, manifest(ORIGINAL | edit, name="begun"))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("edit", "path"), cases.FORBIDDEN_EDITS, ids=ids(cases.FORBIDDEN_EDITS))
def test_any_other_edit_is_refused_at_apply(kube, edit, path):
    refusal = try_apply(kube, manifest(ORIGINAL | edit, name="begun")).stderr
    blamed, _, cause = refusal.partition(" is invalid: ")[2].partition(": Forbidden: ")
    assert "a new spec.run starts afresh" in cause
    assert f"spec.{path}".startswith(blamed)


def test_a_spec_can_be_mended_only_while_the_experiment_is_failed_or_has_no_result(kube):
    kube.apply(manifest({"search.algorithm": "randon"}, name="faulty"))
    mended = manifest({"search.algorithm": "random"}, name="faulty")
    for status, is_mendable in [
        ({"phase": "Running", "trials": {"failed": 2}}, True),
        ({"phase": "Running", "trials": {"succeeded": 1}}, False),
        ({"phase": "Running", "best": {"number": 0, "score": 1, "step": 1}}, False),
        ({"phase": "Failed"}, True),
    ]:
        set_status(kube, "faulty", Status.model_validate(status))
        assert ("cannot change within a run" not in try_apply(kube, mended).stderr) == is_mendable


def test_a_status_comes_back_whole_and_fills_the_columns(kube):
    condition = Condition(
        type="Succeeded",
        status="True",
        reason="BudgetSpent",
        message="Done.",
        last_transition_time="2026-01-31T10:00:00Z",
        observed_generation=1,
    )
    status = Status(
        phase="Succeeded",
        reason="BudgetSpent",
        conditions=[condition],
        trials=TrialCounts(total=9, succeeded=4, pruned=3, failed=2),
        best=Best(number=1, score=0.875, step=2, metrics={"a": 1e-9}, parameters={"p": {"q": [1]}}),
        spent=Spent(duration="1m", gpu_hours=0.25),
    )
    kube.apply(manifest(name="done"))
    set_status(kube, "done", status)

    assert Status.model_validate(kube.get("nasx", "done")["status"]) == status
    kube.kubectl("wait", "nasx/done", "--for=condition=Succeeded")
    head, row = kube.kubectl("get", "nasx", "done", "--output=wide").stdout.splitlines()
    shown = dict(zip(head.split(), row.split(), strict=True))
    expected = {"PHASE": "Succeeded", "TRIALS": "9", "PRUNED": "3", "BEST": "0.875"}
    assert shown.items() >= (expected | {"REASON": "BudgetSpent"}).items()


def test_kubectl_explains_a_field(kube):
    def explanation():
        return kube.kubectl("explain", "nasx.spec.budget.parallel", check=False).stdout

    assert "How many trials run at once." in kube.until(explanation, "the published schema")


def test_whole_manifests_apply_unchanged(kube):
    files = sorted(MANIFESTS.glob("*.yaml"))
    assert files
    for file in files:
        (offline,) = load_experiments(file)
        kube.apply(file)
        assert parse_experiment(kube.get("nasx", offline.metadata.name)).spec == offline.spec
