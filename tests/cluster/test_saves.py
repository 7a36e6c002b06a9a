"""A program's saves meet no signal, and the scored step's is the one delivered."""

from tests.checkpoints import load_checkpoint
from tests.cluster.test_disruptions import evict, running_pod
from tests.experiments import Journal, open_bucket, program, stored_trials

# Its second save has a long gap, in which it is evicted. The next attempt reports what it finds.
TWO_FILES = """
cd $1
if [ -e model ]; then echo step=3 loss=0 model=$(cat model) optimizer=$(cat optimizer); exit; fi
echo 1 > model; echo 1 > optimizer; echo step=1 loss=2; sleep 1
echo 2 > model; echo step=2 loss=1; sleep 8; echo 2 > optimizer
sleep 600
"""
SCRIPT = """
import nasop_sdk
trial = nasop_sdk.Trial()
for step in range(1, 10):
    loss = trial.number + abs(step - 2) / 10
    trial.report({"loss": loss}, lambda folder: (folder / "step").write_text(str(step)))
"""


def test_an_eviction_waits_for_a_save_of_several_files(release):
    trial = {"args": ["${trial.checkpointDir}"], "metrics": {"step": "step"}}
    release.apply(program("gap", TWO_FILES, trial=trial))
    with release.store() as bucket:
        journal = Journal(bucket, release.namespace, "gap")
        release.until(lambda: journal.steps(0) == [1, 2], "the second step")
        evict(release, running_pod(release, "gap"))
    metrics = release.wait_for_phase("gap", "Succeeded")["best"]["metrics"]
    assert (metrics["model"], metrics["optimizer"]) == (2, 2)


def test_the_sdk_hears_that_it_is_pruned_and_its_best_step_is_kept(release):
    manifest = program("heeds", "", budget={"trials": 3, "parallel": 1})
    manifest["spec"]["scheduler"] = {"algorithm": "asha", "minSteps": 3, "maxSteps": 9}
    manifest["spec"]["trial"] = {
        "sdk": True,
        "command": ["python", "${trial.filesDir}/train.py"],
        "files": {"train.py": SCRIPT},
    }
    release.apply(manifest)
    release.wait_for_phase("heeds", "Succeeded")
    with release.store() as bucket:
        first, _, last = stored_trials(bucket, release.namespace, "heeds")
        root = open_bucket(bucket)
        saved = [
            load_checkpoint(root, trial["checkpoint"].removeprefix(f"{bucket.url}/"))
            for trial in (first, last)
        ]
        log = bucket.read(last["log"].removeprefix(f"{bucket.url}/"))
    assert saved == [{"step-2-2/step": b"2"}] * 2
    assert (last["state"], log.count(b'"step"')) == ("Pruned", 3)
