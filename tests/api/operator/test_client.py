"""The Python client, against a real API server and operator."""

import asyncio
import json

import pytest
from typer.testing import CliRunner

import nasop
from nasop.cli import app
from nasop.client import handle as handles
from tests.experiments import digits, program, status_of, stored_trials
from tests.experiments import nasop as command


@pytest.fixture
def where(kube, monkeypatch):
    monkeypatch.setattr(handles, "POLL_SECONDS", 0.1)
    return {"kubeconfig": kube.kubeconfig, "namespace": kube.namespace}


def test_it_submits_stops_resumes_edits_and_reads(kube, where, operator, workers, gate):
    gate.hold(1)
    handle = nasop.submit(digits("api", parallel=1), **where)
    workers.wait_for(2)

    async def as_in_a_notebook():
        handle.stop()
        return handle.wait(120)

    assert asyncio.run(as_in_a_notebook()).phase == "Stopped"
    with pytest.raises(nasop.SpecError, match=r"spec\.training\.epochs: cannot change"):
        nasop.submit(digits("api", epochs=9), **where)
    gate.open()
    handle.resume()
    assert handle.wait(120).phase == "Succeeded"

    edited = digits("api", trials=3)
    edited["metadata"]["labels"] = {"team": "vision"}
    status = nasop.submit(edited, **where).wait(120)
    assert status.trials.succeeded == 3
    assert kube.get("nasexperiment", "api")["metadata"]["labels"] == {"team": "vision"}
    again = nasop.attach("api", **where)
    assert [trial["state"] for trial in again.trials()] == ["Succeeded"] * 3
    assert again.best()["number"] == status.best.number

    with pytest.raises(nasop.ExperimentFailed, match=r"api failed \(InvalidSpec\).*storage"):
        nasop.submit(digits("api", run="2", storage={"url": "/folder"}), **where).wait(120)
    assert (handle.trials(), handle.best()) == ([], None)


def test_without_an_operator_it_says_so(kube, where, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(handles, "PATIENCE", 0)
    text = "print('${params.x} é')\r\n"
    (tmp_path / "train.py").write_bytes(text.encode())
    manifest = program("idle", "true", trial={"files": {"kept.txt": "x"}})
    handle = nasop.submit(manifest, files=[tmp_path / "train.py"], **where)
    files = kube.get("nasexperiment", "idle")["spec"]["trial"]["files"]
    assert files == {"kept.txt": "x", "train.py": text}
    assert (handle.trials(), handle.best()) == ([], None)
    with pytest.raises(TimeoutError, match="The operator has not yet seen"):
        handle.wait(2)
    assert caplog.text.count("idle is held up (Unseen)") == 1

    with pytest.raises(LookupError, match='did you mean "idle"'):
        nasop.attach("idel", **where)
    kube.kubectl("delete", "nasx", "idle")
    with pytest.raises(LookupError, match='no experiment "idle"'):
        handle.wait()


def test_a_login_plugin_replaces_a_token_that_the_server_refuses(kube, tmp_path):
    config, version = json.loads(kube.kubeconfig.read_text()), "client.authentication.k8s.io/v1"
    for name, status in {"next": {"token": "expired"}, "good": config["users"][0]["user"]}.items():
        answer = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (tmp_path / name).write_text(json.dumps(answer))
    script = f"cd '{tmp_path}'; cat next; cp good next; echo Logged in. >&2"
    plugin = {"apiVersion": version, "command": "sh", "args": ["-c", script]}
    config["users"][0]["user"] = {"exec": plugin | {"interactiveMode": "Never"}}
    (file := tmp_path / "config").write_text(json.dumps(config))
    done = command("list", "--kubeconfig", file, "--namespace", kube.namespace)
    assert done.stderr == "Logged in.\nLogged in.\nThere are no experiments.\n"


def test_resume_waits_until_the_search_runs_or_says_why_not(kube, s3, operator, workers, gate):
    def resume(*words, store=()):
        where = store or ("--kubeconfig", kube.kubeconfig, "--namespace", kube.namespace)
        result = CliRunner().invoke(app, ["resume", *words, *map(str, where)], env=s3.env)
        return result.exit_code, result.output.splitlines()[-1]

    def stop_by_file():
        s3.write(".env.json", b'{"stop": true,}')
        return kube.wait_for_phase("held", "Stopped")

    gate.hold(0)
    kube.apply(digits("held"))
    workers.wait_for(2)
    assert "taken as a stop" in stop_by_file()["warnings"][0]
    held = f"{kube.namespace}/held"
    assert resume("--all") == (0, f"Still stopped by {s3.url}/.env.json.")
    still = f"error: {held} cannot run: it is still stopped by {s3.url}/.env.json."
    assert resume("--all", "--wait") == (1, still)

    s3.write(".env.json", b'{"stop": false}')  # which the operator may not have seen yet
    assert resume("held", "--wait") == (0, "held is running.")
    assert status_of(kube, "held")["phase"] == "Running"

    stop_by_file()
    assert resume("--all", "--wait", store=["--store", s3.url]) == (0, f"{held} is running.")

    stop_by_file()
    operator.kill()
    s3.write(".env.json", b'{"stop": false}')
    status, line = resume("held", "--wait", "--timeout=0s")
    assert (status, line.startswith("error: held does not run after 0s")) == (1, True)


def test_a_run_is_deleted_only_once_no_experiment_names_it(kube, s3, operator, workers):
    def delete(*where):
        words = ["runs", "delete", "old", "--yes", "--namespace", kube.namespace, *map(str, where)]
        return CliRunner().invoke(app, words, env=s3.env).output

    cluster, store = ("--kubeconfig", kube.kubeconfig), ("--store", s3.url)
    kube.apply(digits("old", trials=1))
    kube.wait_for_phase("old", "Succeeded")
    assert "the experiment old names it in spec.run" in delete(*cluster)

    kube.apply(digits("heir", stop=True, load={"name": "old"}))
    kube.wait_for_phase("heir", "Stopped")
    kube.kubectl("delete", "nasexperiment", "old")
    assert "the experiment heir names it in spec.load" in delete(*store, *cluster)
    assert "its cluster may still name it, and cannot be asked" in delete(*store)

    kube.kubectl("delete", "nasexperiment", "heir")
    assert "heir/1 needs it for spec.load" in delete(*store, *cluster)
    assert stored_trials(s3, kube.namespace, "old")[0]["state"] == "Succeeded"

    words = ["runs", "delete", "--older-than=0s", "--yes", "--namespace", kube.namespace]
    assert "Freed" in command(*words, *store, *cluster, env=s3.env).stdout
    assert s3.keys(kube.namespace) == []
