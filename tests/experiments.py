"""Small experiments for tests that run on an API server, and ways to look at their results."""

import json
import os
import sys

from nasop.results import find_run
from nasop.store import Credentials, open_store
from tests.testbed.processes import run

TRIAL_PODS = "nasop.dev/experiment"


def experiment(name, spec):
    metadata = {"name": name}
    head = {"apiVersion": "nasop.dev/v1alpha1", "kind": "NASExperiment", "metadata": metadata}
    return head | {"spec": spec}


def digits(name, *, trials=2, parallel=2, epochs=3, trial=None, **spec):
    """The built-in trainer, on a network so small that start-up is most of a trial."""
    layers = [{"flatten": {}}, {"dense": {"units": {"int": [8, 64]}}}, {"dense": {"units": 10}}]
    defaults = {
        "objectives": [{"metric": "val_accuracy", "direction": "maximize"}],
        "model": {"layers": layers},
        "data": {"name": "digits"},
        "training": {"epochs": epochs},
        "search": {"algorithm": "random"},
        "budget": {"trials": trials, "parallel": parallel},
        # Threads that spin on a core which another process holds make a step 20 times as slow.
        "trial": {"env": [{"name": "OMP_NUM_THREADS", "value": "1"}], **(trial or {})},
    }
    return experiment(name, defaults | spec)


def endless(name, **options):
    """Trials of the built-in trainer that go on until `let_finish`, a step or two a second."""
    made = digits(name, **options)
    made["spec"]["training"] = {"epochs": 100_000, "batchSize": 2}
    return made


def let_finish(kube, name):
    """Gives it a target that the next step meets."""
    objective = {"metric": "val_accuracy", "direction": "maximize", "target": 0}
    kube.patch("nasx", name, {"spec": {"objectives": [objective]}})
    return kube.wait_for_phase(name, "Succeeded")


def program(name, script, *, trials=1, parallel=1, trial=None, **spec):
    """A shell script as the trial, with the parameter `x` as $0. It reports `loss`."""
    defaults = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": {"x": {"uniform": [0, 1]}},
        "search": {"algorithm": "random"},
        "budget": {"trials": trials, "parallel": parallel},
        "trial": {"command": ["sh", "-c", script, "${params.x}"], **(trial or {})},
    }
    return experiment(name, defaults | spec)


def nasop(*arguments, env=None, check=True):
    return run(sys.executable, "-m", "nasop", *arguments, env=os.environ | (env or {}), check=check)


def read_trials(root, namespace, name):
    """What `nasop trials -o json` prints, without the second that a process takes to start."""
    return json.loads(json.dumps(find_run(root, namespace, name).trials()))


def open_bucket(bucket, folder=""):
    keys = Credentials(bucket.access_key, bucket.secret_key)
    return open_store(f"{bucket.url}/{folder}", endpoint=bucket.endpoint, credentials=keys)


def stored_trials(bucket, namespace, name, *options):
    if not options:
        return read_trials(open_bucket(bucket), namespace, name)
    where = ("--store", bucket.url, "--namespace", namespace, *options)
    return json.loads(nasop("trials", name, *where, "-o", "json", env=bucket.env).stdout)


def status_of(kube, name):
    return kube.get("nasexperiment", name).get("status", {})


def until_status(kube, name, holds, what, timeout=180):
    """The first status for which `holds` is true. A field that is not there yet makes it false."""

    def probe():
        status = status_of(kube, name)
        try:
            return status if holds(status) else None
        except (KeyError, IndexError):
            return None

    return kube.until(probe, f"{name}: {what}", timeout)


def event_reasons(kube, name):
    selector = f"--field-selector=involvedObject.kind=NASExperiment,involvedObject.name={name}"
    return kube.kubectl("get", "events", selector, "-o=jsonpath={.items[*].reason}").stdout.split()


class Journal:
    """A run's journal in a bucket, read as it grows."""

    def __init__(self, bucket, namespace, name):
        self.folder = f"{namespace}/{name}/1"
        self._bucket, self._client = bucket.bucket, bucket.client()
        self._batches, self._events = 0, []

    def events(self, kind):
        while True:
            key = f"{self.folder}/journal/{self._batches + 1:010d}.json"
            try:
                batch = json.load(self._client.get_object(Bucket=self._bucket, Key=key)["Body"])
            except (self._client.exceptions.NoSuchKey, self._client.exceptions.NoSuchBucket):
                return [event for event in self._events if event["type"] == kind]
            self._batches += 1
            self._events += batch["events"]

    def await_new_step(self, kube):
        known = len(self.events("StepReported"))
        kube.until(lambda: len(self.events("StepReported")) > known, "a new step")

    def steps(self, trial):
        """Every step that was recorded, in order. One that repeats is repeated work."""
        return [event["step"] for event in self.events("StepReported") if event["trial"] == trial]
