"""The release's operator is replaced by today's while the release's worker trains."""

import contextlib
import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

import nasop
import nasop_trial
from tests.api.installed_crd import namespace_with_crd
from tests.experiments import TRIAL_PODS, Journal, experiment
from tests.release import runs
from tests.testbed.operator import SECRET, Operator, create_secret
from tests.testbed.processes import Daemon

# A worker's route answers 503 for a run that is not open, and an unknown route 404.
ROUTES = {f"GET /{name}": 200 for name in ("healthz", "readyz", "metrics")} | {
    f"POST /v1/runs/absent/workers/0/{verb}": 503 for verb in ("claim", "report", "finding")
}


def answer(url, route):
    method, path = route.split()
    try:
        with urllib.request.urlopen(urllib.request.Request(url + path, method=method), timeout=30):
            return 200
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


def series(operator):
    """For each metric, the types, names and labels of its samples."""
    return {
        family.name: {(family.type, each.name, *sorted(each.labels)) for each in family.samples}
        for family in text_string_to_metric_families(operator.get("/metrics"))
        if family.name.startswith("nasop_")
    }


@pytest.fixture
def kube(api):
    with namespace_with_crd(api) as inside:
        yield inside


@pytest.fixture
def start_released(released_code, tmp_path):
    """A function that starts one of the release's modules."""
    with contextlib.ExitStack() as stack:

        def start(module, *words, env=None):
            env = os.environ | {"PYTHONPATH": str(released_code)} | (env or {})
            log = tmp_path / f"released-{module}.log"
            daemon = Daemon(sys.executable, "-P", "-m", module, *words, log=log, env=env)
            stack.callback(lambda: print(daemon.tail()))
            stack.callback(daemon.kill)
            return daemon

        yield start


def environment(s3, pod):
    """What a kubelet would give the pod's container, since this control plane has none."""
    [container] = pod["spec"]["containers"]
    assert container["command"] == ["python", "-m", "nasop_trial"]
    known = {"metadata.uid": pod["metadata"]["uid"], "status.podIP": "127.0.0.1"}
    env = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", **s3.env}
    for variable in container["env"]:
        if field := variable.get("valueFrom", {}).get("fieldRef"):
            env[variable["name"]] = known[field["fieldPath"]]
        elif "value" in variable:
            env[variable["name"]] = variable["value"]
    return env


def test_a_trial_ends_in_the_same_attempt_and_no_route_or_metric_is_lost(
    kube, s3, tmp_path, released_code, start_released
):
    create_secret(kube, s3)
    storage = {"url": s3.url, "endpoint": s3.endpoint, "secretName": SECRET}
    operator = Operator(kube, tmp_path, {"storage": storage})  # Both listen at its address.
    address = {"host": "127.0.0.1", "port": urlsplit(operator.url).port, "url": operator.url}
    config = tmp_path / "released.json"
    config.write_text(json.dumps({"namespaces": [kube.namespace], "storage": storage, **address}))
    kubeconfig = kube.derive(service_account="nasop").kubeconfig
    old = start_released("nasop", "operator", f"--config={config}", f"--kubeconfig={kubeconfig}")
    old.wait_until(lambda: answer(operator.url, "GET /readyz") == 200)
    assert {route: answer(operator.url, route) for route in ROUTES} == ROUTES

    spec = runs.builtin(trials=1) | {"parameters": {"sign": 1}}
    kube.apply(experiment("live", spec))
    [pod] = kube.until(lambda: kube.items("pods", TRIAL_PODS), "the worker's pod")
    (tmp_path / "brake.py").write_text(runs.HOOKS)
    (tmp_path / "hold").touch()
    worker = start_released("nasop_trial", env=environment(s3, pod))
    [imported] = worker.wait_until(lambda: runs.held_in(tmp_path))
    assert Path(imported).is_relative_to(released_code)
    journal = Journal(s3, kube.namespace, "live")
    kube.until(lambda: len(journal.steps(0)) >= 2, "two steps under the release's operator")
    then = series(operator)

    old.kill()
    with operator:
        assert {route: answer(operator.url, route) for route in ROUTES} == ROUTES
        journal.await_new_step(kube)
        now = series(operator)
        assert {name: now[name] & then[name] for name in then} == then != {}
        (tmp_path / "hold").unlink()

        where = {"kubeconfig": kube.kubeconfig, "namespace": kube.namespace}
        handle = nasop.attach("live", **where)
        assert handle.wait(timeout=120).phase == handle.status().phase == "Succeeded"
        assert worker.process.wait(120) == 0
        [trial] = handle.trials()
        assert (trial["state"], trial["attempts"]) == ("Succeeded", 1)
        assert handle.best() == trial
        assert journal.steps(0) == list(range(1, runs.EPOCHS + 1))
        model = nasop.load_model("live", **where)
    scores = nasop_trial.evaluate(model, *nasop_trial.validation_split(spec["data"]))
    assert scores["loss"] == pytest.approx(trial["metrics"]["val_loss"], rel=1e-4)
