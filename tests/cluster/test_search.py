"""What a user does: install the chart, apply an experiment, and take the best network."""

import json
import time

import pytest

import nasop_trial
from nasop.api.load import load_experiments
from nasop.store import Credentials, open_store
from tests.experiments import (
    TRIAL_PODS,
    Journal,
    endless,
    event_reasons,
    let_finish,
    nasop,
    program,
    stored_trials,
    until_status,
)
from tests.testbed.tools import MANIFESTS


def test_a_search_on_fashion_mnist_ends_with_a_checkpoint_that_scores_as_reported(
    release, fashion_mnist
):
    fashion_manifest = MANIFESTS / "fashion.yaml"
    [experiment] = load_experiments(fashion_manifest)
    name = experiment.metadata.name
    with release.prometheus() as prometheus:
        release.apply(fashion_manifest)
        release.wait_for_phase(name, "Succeeded")
        release.kubectl("wait", "--for=condition=Succeeded", f"nasx/{name}", "--timeout=5s")
        status = release.get("nasx", name)["status"]
        best, series = status["best"], f'{{experiment="{name}"}}'

        def scraped(query):
            return [value for _, value in prometheus.query(query)]

        finished = f'sum(nasop_trials{{experiment="{name}",state=~"Succeeded|Pruned"}})'
        release.until(lambda: scraped(finished) == [4], "Prometheus to count four trials")
        assert scraped(f"nasop_best_objective{series}") == [best["score"]]
        assert scraped(f"nasop_gpu_seconds_total{series}") == [0]

    assert best["score"] > 0.84
    assert best["testMetrics"]["test_accuracy"] == pytest.approx(best["score"], abs=0.03)
    with release.store() as bucket:
        folder, _, checkpoint = best["checkpoint"].rpartition("/")
        keys = Credentials(bucket.access_key, bucket.secret_key)
        store = open_store(folder, endpoint=bucket.endpoint, credentials=keys)
        model = nasop_trial.load_model(store, checkpoint)
        trials = stored_trials(bucket, release.namespace, name)
    data = experiment.spec.data.to_json() | {"path": str(fashion_mnist)}
    scores = nasop_trial.evaluate(model, *nasop_trial.validation_split(data))
    # Another thread count rounds differently, which can tip a borderline image or two.
    assert scores["accuracy"] == pytest.approx(best["score"], abs=5e-4)
    assert [trial["attempts"] for trial in trials] == [1] * 4

    header, row = release.kubectl("get", "nasx", name).stdout.splitlines()
    assert {"PHASE", "BEST", "AGE"} <= set(header.split())
    assert "Succeeded" in row
    assert str(best["score"]) in row
    release.until(lambda: "Succeeded" in event_reasons(release, name), "the last Event")
    assert {"Started", "NewBest"} <= set(event_reasons(release, name))
    assert not release.items("jobs,pods", TRIAL_PODS)


def test_a_program_gets_the_same_trials_and_scores_as_on_a_laptop(release, tmp_path):
    script = (
        'for step in 1 2; do echo "step=$step loss=$0 bytes=$(printf %s "$1$TEXT" | wc -c)"; done'
    )
    text = "$(HOME) $$ 'single' \"double\" \\n"
    manifest = program("alike", script, trials=4, parallel=2)
    manifest["spec"]["trial"] |= {"args": [text], "env": [{"name": "TEXT", "value": text}]}
    (tmp_path / "alike.json").write_text(json.dumps(manifest))

    release.apply(manifest)
    nasop("run", tmp_path / "alike.json", "--store", tmp_path)
    local = json.loads(nasop("trials", "alike", "--store", tmp_path, "-o", "json").stdout)
    release.wait_for_phase("alike", "Succeeded")
    with release.store() as bucket:
        remote = stored_trials(bucket, release.namespace, "alike")
        log = bucket.read(remote[0]["log"].removeprefix(f"{bucket.url}/"))

    def essence(trials):
        return [[t[key] for key in ("state", "parameters", "seed", "metrics")] for t in trials]

    assert essence(remote) == essence(local)
    assert remote[0]["metrics"]["bytes"] == 2 * len(text)
    assert b"step=2 loss=" in log


def test_every_stop_flag_frees_the_gpus_and_the_search_goes_on_from_checkpoints(release):
    name, gpu = "flags", {"resources": {"gpu": 1}}
    release.apply(endless(name, trials=4, parallel=4, trial=gpu))
    where = ("--kubeconfig", release.kubeconfig, "--namespace", release.namespace)

    with release.store() as bucket:
        journal = Journal(bucket, release.namespace, name)
        run_file = f"{journal.folder}/.env.json"
        flags = {
            "spec.stop": lambda on: release.patch("nasx", name, {"spec": {"stop": on}}),
            run_file: lambda on: bucket.write(run_file, json.dumps({"REVIVE_STOP": on}).encode()),
            "nasop/.env.json": lambda on: bucket.write(
                ".env.json", json.dumps({"stop": on}).encode()
            ),
            "annotation": lambda on: nasop("stop" if on else "resume", name, *where),
        }
        for flag, switch in flags.items():
            status = until_status(
                release,
                name,
                lambda s: (s["trials"]["running"], s["waiting"][0]["trials"]) == (2, 2),
                "two trials to run and two to wait",
            )
            assert status["waiting"][0]["reason"] == "Unschedulable"
            assert "Insufficient nvidia.com/gpu" in status["waiting"][0]["message"]
            journal.await_new_step(release)
            if flag == "spec.stop":  # the node's GPUs are stand-ins
                until_status(release, name, lambda s: "train on the CPU" in s["warnings"][0], "it")

            asked = time.monotonic()
            switch(True)
            release.until(lambda: not release.items("pods", TRIAL_PODS), "the pods to end")
            print(f"{flag}: all pods gone after {time.monotonic() - asked:.1f} s")
            status = release.wait_for_phase(name, "Stopped")
            assert flag in status["stoppedBy"]
            assert status["trials"]["running"] == status["trials"]["failed"] == 0
            assert not release.items("jobs", TRIAL_PODS)
            switch(False)

        status = let_finish(release, name)
        trials = stored_trials(bucket, release.namespace, name)
        steps = [journal.steps(number) for number in range(4)]

    assert max(trial["attempts"] for trial in trials) > 1
    assert steps == [list(range(1, len(each) + 1)) for each in steps]
    assert status["spent"]["gpuHours"] > 0
    assert {"Stopped", "Resumed"} <= set(event_reasons(release, name))


def test_deleting_an_experiment_removes_its_jobs_and_applying_it_again_continues(release):
    script = 'echo loss=$0; [ "$1" = 0 ] || [ -n "$(cat /go/now)" ] || exec sleep 600'
    gate = {"name": "go", "configMap": {"name": "go", "optional": True}}
    container = {"name": "trial", "volumeMounts": [{"name": "go", "mountPath": "/go"}]}
    template = {"spec": {"volumes": [gate], "containers": [container]}}
    trial = {"args": ["${trial.number}"], "podTemplate": template}
    manifest = program("again", script, trials=2, trial=trial)
    release.apply(manifest)
    until_status(
        release,
        "again",
        lambda s: s["trials"]["succeeded"] == s["trials"]["running"] == 1,
        "trial 1",
    )

    release.kubectl("delete", "nasx", "again")
    release.until(lambda: not release.items("jobs,pods", TRIAL_PODS), "the Jobs to go")
    release.kubectl("create", "configmap", "go", "--from-literal=now=yes")
    release.apply(manifest)
    release.wait_for_phase("again", "Succeeded")

    with release.store() as bucket:
        trials = stored_trials(bucket, release.namespace, "again")
    assert [(t["state"], t["attempts"]) for t in trials] == [("Succeeded", 1), ("Succeeded", 2)]
