"""A user's programs in warm pods, in packs, and across pods."""

import sys
from importlib import metadata

import pytest
from packaging.requirements import Requirement

import nasop
from tests.cluster.test_any_image import bare_image  # noqa: F401
from tests.cluster.test_disruptions import evict
from tests.experiments import TRIAL_PODS, Journal, program, stored_trials
from tests.testbed.processes import run
from tests.testbed.release import OPERATOR
from tests.testbed.tools import ROOT

# Trial 2 fails. Trial 3 waits until it is evicted, and then finds what it had saved.
AWK = r"""
BEGIN {
    number = ARGV[2]; saved = ARGV[1] "/saved"
    print "I am trial " number
    for (name in ENVIRON) if (name ~ /TOKEN|AWS_/) exit 9
    if (number == 2) exit 7
    if ((getline text < saved) > 0) { print "loss=-1"; exit }
    close(saved); print number > saved; close(saved)
    print "loss=" number; fflush()
    if (number == 3) getline < "/dev/ptmx"
}
"""
DATA_PARALLEL = ROOT / "tests/scripts/data_parallel.py"


def test_one_pod_runs_trial_after_trial_in_an_image_without_python(release, bare_image):  # noqa: F811
    name = "warm-bare"
    manifest = program(name, "", trials=6)
    manifest["spec"]["trial"] = {
        "image": bare_image,
        "command": ["/usr/bin/mawk", "-f", "${trial.filesDir}/a.awk"],
        "args": ["${trial.checkpointDir}", "${trial.number}"],
        "files": {"a.awk": AWK},
        "reuse": True,
    }
    with release.store() as bucket:
        release.apply(manifest)
        journal = Journal(bucket, release.namespace, name)
        release.until(lambda: journal.steps(3), "the fourth trial's step")
        [pod] = release.items("pods", TRIAL_PODS)
        evict(release, pod["metadata"])
        release.wait_for_phase(name, "Succeeded")
        trials = stored_trials(bucket, release.namespace, name)
        instances = [attempt["instance"] for attempt in journal.events("AttemptStarted")]
        log = bucket.read(trials[1]["log"].removeprefix(f"{bucket.url}/"))

    assert [trial["metrics"].get("loss") for trial in trials] == [0, 1, None, -1, 4, 5]
    assert "status 7" in trials[2]["message"]
    assert instances == [instances[0]] * 4 + [instances[-1]] * 3
    assert log == b"I am trial 1\nloss=1\n"
    assert not release.items("jobs,pods", TRIAL_PODS)


@pytest.mark.thorough
def test_a_pack_shares_a_pods_gpus_and_its_secrets_stay_in_the_sidecar(release):
    script = """
    echo loss=$(cat /proc/[0-9]*/environ | grep -ac -e AWS_SECRET -e NASOP_[T]OKEN) \
        gpu=$CUDA_VISIBLE_DEVICES
    """
    trial = {"pack": 4, "resources": {"gpu": 0.5}}
    release.apply(program("shares", script, trials=4, parallel=4, trial=trial))
    release.wait_for_phase("shares", "Succeeded")
    with release.store() as bucket:
        trials = stored_trials(bucket, release.namespace, "shares")
        [worker] = Journal(bucket, release.namespace, "shares").events("WorkerLaunched")
    assert [trial["metrics"] for trial in trials] == [{"loss": 0, "gpu": n % 2} for n in range(4)]
    assert worker["gpus"] == 2


@pytest.mark.thorough
def test_a_warm_worker_outlives_a_restart_of_the_operator(release):
    script = "echo loss=3; sleep 8; echo loss=2; sleep 8; echo loss=1"
    release.apply(program("restart", script, trials=1, trial={"reuse": True}))
    with release.store() as bucket:
        journal = Journal(bucket, release.namespace, "restart")
        journal.await_new_step(release)
        release.kubectl("rollout", "restart", f"deployment/{OPERATOR}")
        release.wait_for_phase("restart", "Succeeded")
        [trial] = stored_trials(bucket, release.namespace, "restart")
        assert (trial["attempts"], journal.steps(0)) == (1, [1, 2, 3])


def submit(release, manifest, *objective, **options):
    where = {"kubeconfig": release.kubeconfig, "namespace": release.namespace}
    return nasop.submit(manifest, *objective, **where, **options)


def test_a_function_travels_with_its_closure_and_a_folder_of_code(release, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/target").write_text("0.25")
    scale = 4

    def objective(trial):
        if trial.number == 1:
            raise ValueError("the function's bug")
        with open("data/target") as file:  # noqa: PTH123
            return scale * abs(trial.params["x"] - float(file.read()))

    spec = program("travels", "", trials=3)["spec"] | {"trial": {}}
    handle = submit(release, spec, objective, name="travels", code=tmp_path)
    assert handle.wait(240).phase == "Succeeded"
    first, second, third = handle.trials()
    for trial in first, third:
        assert trial["metrics"]["loss"] == 4 * abs(trial["parameters"]["x"] - 0.25)
    assert "ValueError: the function's bug" in second["message"]
    with release.store() as bucket:
        assert len(Journal(bucket, release.namespace, "travels").events("WorkerLaunched")) == 1


def needed_by(package):
    """With their versions, less the large ones that the trial image has."""
    wanted = map(Requirement, metadata.requires(package) or [])
    names = {r.name for r in wanted if not r.marker or r.marker.evaluate({"extra": ""})}
    deeper = (needed_by(name) for name in names - {"torch", "numpy"})
    return {f"{package}=={metadata.version(package)}"}.union(*deeper)


def across_two_pods(release, folder, name, launcher, *arguments, **spec):
    manifest = program(name, "", **spec)
    manifest["spec"]["trial"] = {
        "command": [*launcher, "${trial.filesDir}/train.py", "${trial.checkpointDir}", *arguments],
        "files": {"train.py": DATA_PARALLEL.read_text()},
        "metrics": {"step": "epoch"},
        "workers": 2,
    }
    if "accelerate" not in launcher:
        return release.apply(manifest)
    # The cluster has no route to an index, so the wheels go along as code.
    run(sys.executable, "-m", "pip", "download", "--no-deps", *needed_by("accelerate"), cwd=folder)
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "."}
    manifest["spec"]["trial"]["env"] = [{"name": k, "value": v} for k, v in offline.items()]
    return submit(release, manifest, code=folder, requirements=["accelerate"])


def launchers(*quick):
    found = {"python": ["python"], "torchrun": ["torchrun"], "accelerate": ["accelerate", "launch"]}
    marks = {name: [pytest.mark.thorough] * (name not in quick) for name in found}
    return [pytest.param(name, words, marks=marks[name], id=name) for name, words in found.items()]


@pytest.mark.parametrize(("name", "launcher"), launchers("python"))
def test_a_script_across_two_pods_outlives_the_loss_of_one(release, tmp_path, name, launcher):
    name = f"lost-{name}"
    across_two_pods(release, tmp_path, name, launcher, "0.5", "4", "3")
    with release.store() as bucket:
        journal = Journal(bucket, release.namespace, name)
        release.until(lambda: journal.steps(0) == [1, 2], "the second step", 240)
        release.until(lambda: journal.events("CheckpointUploaded"), "its checkpoint")
        second = "batch.kubernetes.io/job-completion-index=1"
        release.kubectl("delete", "pod", f"--selector={second}", "--force", "--grace-period=0")
        release.wait_for_phase(name, "Succeeded")
        [trial] = stored_trials(bucket, release.namespace, name)
        assert journal.steps(0) == [1, 2, 3, 4]
    assert (trial["attempts"], trial["metrics"]) == (2, {"epoch": 4, "loss": 0.0625, "ranks": 2})


@pytest.mark.parametrize(("name", "launcher"), launchers())
def test_a_script_across_two_pods_is_paused_and_goes_on(release, tmp_path, name, launcher):
    name, scheduler = f"paused-{name}", {"algorithm": "asha", "pause": True, "minSteps": 2}
    spec = {
        "scheduler": scheduler | {"maxSteps": 4, "reductionFactor": 2},
        "search": {"algorithm": "random", "initial": [{"x": 0.5}, {"x": 0.25}]},
    }
    across_two_pods(release, tmp_path, name, launcher, "${params.x}", "4", "3", trials=2, **spec)
    best = release.wait_for_phase(name, "Succeeded")["best"]
    assert best["metrics"] == {"epoch": 4, "loss": 0.0625, "ranks": 2}
    with release.store() as bucket:
        assert Journal(bucket, release.namespace, name).steps(0) == [1, 2, 3, 4]
