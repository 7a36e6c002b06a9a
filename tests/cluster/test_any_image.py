"""An image that holds one program and its libraries: no nasop, no Python, no shell."""

import base64

import pytest
from tensorboard.summary import Writer

from tests.cluster.test_disruptions import evict, running_pod
from tests.experiments import TRIAL_PODS, Journal, nasop, program, stored_trials

TEXT = "$(HOME) $$ ${x} 'a b' \"é\""
# Each attempt makes one step, from what the last one saved. Reading a terminal waits for ever.
COUNT = r"""
BEGIN {
    getline step < (ARGV[1] "/step")
    print ++step > (ARGV[1] "/step"); close(ARGV[1] "/step")
    print ARGV[3] > (ARGV[1] "/text"); close(ARGV[1] "/text")
    print "loss: -100"
    print "loss: " (-step) >> ARGV[2]; close(ARGV[2])
    if (step < 3) getline < "/dev/ptmx"
}
"""


@pytest.fixture
def bare_image(cluster):
    return cluster.images.bare or pytest.skip("only the test bed has this image")


def test_its_folder_outlives_an_eviction_and_a_stop_and_its_file_is_read_live(
    release, bare_image, tmp_path
):
    name, log = "bare", "/var/log/mine/train.log"
    manifest = program(name, "")
    manifest["spec"]["trial"] = {
        "image": bare_image,
        "args": ["-f", "${trial.filesDir}/count.awk", "${trial.checkpointDir}", log, TEXT],
        "files": {"count.awk": COUNT},
        "metrics": {"file": log, "patterns": [r"loss: (?P<loss>\S+)"]},
    }
    with release.store() as bucket:
        release.apply(manifest)
        journal = Journal(bucket, release.namespace, name)
        release.until(lambda: journal.steps(0) == [1], "the first step")
        evict(release, running_pod(release, name))
        release.until(lambda: journal.steps(0) == [1, 2], "the second step")
        release.patch("nasx", name, {"spec": {"stop": True}})
        release.wait_for_phase(name, "Stopped")
        release.patch("nasx", name, {"spec": {"stop": False}})
        status = release.wait_for_phase(name, "Succeeded")
        [trial] = stored_trials(bucket, release.namespace, name)

    assert (trial["attempts"], trial["step"], trial["metrics"]) == (3, 3, {"loss": -3})
    assert not status["warnings"]
    where = "--kubeconfig", release.kubeconfig, "--namespace", release.namespace
    nasop("checkpoint", name, "--to", tmp_path, *where)
    assert [(tmp_path / file).read_text() for file in ("step", "text")] == ["3\n", f"{TEXT}\n"]
    assert not release.items("jobs,pods", TRIAL_PODS)


def test_a_program_that_ends_at_once_is_saved_and_never_sees_the_sidecars_keys(release):
    script = """
    touch "$HOME/.$USER" && test -f ~/.nasop || exit
    grep -l nasop.sidecar /proc/[0-9]*/cmdline > $1/sidecars
    echo loss=$(cat /proc/[0-9]*/environ | grep -ac AWS_SECRET) seen=$(wc -l < $1/sidecars)
    """
    release.apply(program("brief", script, trial={"args": ["${trial.checkpointDir}"]}))
    best = release.wait_for_phase("brief", "Succeeded")["best"]
    assert best["metrics"]["loss"] == 0
    assert best["metrics"]["seen"] > 1  # the script itself is one
    assert best["checkpoint"].endswith("/checkpoints/000-000001")


def test_event_files_are_read_and_a_claim_is_refused_as_the_checkpoint_folder(release, tmp_path):
    writer = Writer(str(tmp_path))
    for step, loss in enumerate([0.75, 0.25], 1):
        writer.add_scalar("loss", loss, step)
    writer.close()
    [events] = tmp_path.iterdir()
    script = "mkdir /train/run; echo $1 | base64 -d > /train/run/events.out.tfevents.1; echo loss=0"
    encoded = base64.b64encode(events.read_bytes()).decode()
    reading = {"args": [encoded], "metrics": {"tensorBoard": "/train"}}
    claim = {"name": "nasop-checkpoint", "persistentVolumeClaim": {"claimName": "ours"}}
    saving = {"args": ["${trial.checkpointDir}"], "podTemplate": {"spec": {"volumes": [claim]}}}
    release.apply(program("events", script, trial=reading), program("claim", "", trial=saving))

    best = release.wait_for_phase("events", "Succeeded")["best"]
    assert (best["step"], best["score"]) == (2, 0.25)
    assert "emptied before each attempt" in release.wait_for_phase("claim", "Failed")["message"]
