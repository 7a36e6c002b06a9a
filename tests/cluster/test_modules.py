"""A user's module with choices, as Jobs."""

from tests.experiments import TRIAL_PODS, digits, stored_trials
from tests.local.laptop import CHECKOUT


def test_a_modules_supernet_leads_to_a_retrained_network_within_its_size(release):
    manifest = digits(
        name := "module",
        parallel=1,
        epochs=2,
        model={"factory": "choices:small"},
        constraints=[{"metric": "parameters", "max": 2000}],
        search={"algorithm": "singlePath"},
        retrain={},
        trial={"files": {"choices.py": (CHECKOUT / "tests/scripts/choices.py").read_text()}},
    )
    with release.store() as bucket:
        release.apply(manifest)
        status = release.wait_for_phase(name, "Succeeded")
        trials = stored_trials(bucket, release.namespace, name)

    assert [trial["stage"] for trial in trials] == ["supernet", "search", "search", "retrain"]
    assert {trial["parameters"]["middle"] for trial in trials[1:3]} == {"skip", "tanh"}
    assert status["best"]["parameters"] == trials[3]["parameters"]
    assert not release.items("jobs,pods", TRIAL_PODS)
