"""kubectl and helm, tied to one kubeconfig."""

import contextlib
import json
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from tests.testbed.processes import Daemon, free_port, run, until
from tests.testbed.reader import POLLED, read
from tests.testbed.tools import client


def restricted_pod(name: str, container: Mapping, **spec: object) -> dict:
    """A pod of one container that passes the `restricted` standard and ends promptly."""
    locked_down = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    user = {"runAsNonRoot": True, "runAsUser": 10001, "fsGroup": 10001}
    spec |= {
        "containers": [{"name": name, "securityContext": locked_down, **container}],
        "securityContext": user | {"seccompProfile": {"type": "RuntimeDefault"}},
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def storage_class(name: str, is_default: bool = False) -> dict:
    marks = {"storageclass.kubernetes.io/is-default-class": str(is_default).lower()}
    head = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
    return head | {
        "metadata": {"name": name, "annotations": marks},
        "provisioner": "test.invalid/none",
    }


class Kube:
    """A cluster as its administrator sees it. Commands default to `namespace`."""

    def __init__(self, kubeconfig: Path, namespace: str = "default") -> None:
        self.kubeconfig = kubeconfig
        self.namespace = namespace

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a Kubernetes client at this cluster and nowhere else."""
        return {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.kubeconfig.parent / "kubectl-cache"),
        }

    def kubectl(self, *arguments: object, stdin: str | None = None, check: bool = True):
        """Run kubectl and return the `CompletedProcess`. A failure raises `CommandFailed`."""
        return self._run("kubectl", arguments, stdin, check)

    def helm(self, *arguments: object, stdin: str | None = None, check: bool = True):
        """Run helm and return the `CompletedProcess`. A failure raises `CommandFailed`."""
        return self._run("helm", arguments, stdin, check)

    def _run(self, name: str, arguments: tuple[object, ...], stdin: str | None, check: bool):
        command = [client(name), f"--namespace={self.namespace}", *arguments]
        return run(*command, stdin=stdin, check=check, env=os.environ | self.env)

    def succeeds(self, *arguments: object) -> bool:
        return self.kubectl(*arguments, check=False).returncode == 0

    def apply(self, *manifests: Mapping | Path) -> None:
        """Apply documents, or files as they are."""
        for manifest in manifests:
            if isinstance(manifest, Path):
                self.kubectl("apply", "--filename", manifest)
            else:
                self.kubectl("apply", "--filename=-", stdin=json.dumps(manifest))

    def get(self, kind: str, name: str) -> dict | None:
        if kind in POLLED:
            return read(self.kubeconfig, kind, self.namespace, name)
        output = self.kubectl("get", kind, name, "--ignore-not-found", "--output=json").stdout
        return json.loads(output) if output else None

    def items(self, kinds: str, selector: str = "") -> list[dict]:
        return [item for kind in kinds.split(",") for item in self._list(kind, selector)]

    def _list(self, kind: str, selector: str) -> list[dict]:
        if kind in POLLED:
            return read(self.kubeconfig, kind, self.namespace, labelSelector=selector)["items"]
        output = self.kubectl("get", kind, f"--selector={selector}", "--output=json").stdout
        return json.loads(output)["items"]

    def patch(self, kind: str, name: str, changes: Mapping) -> None:
        self.kubectl("patch", kind, name, "--type=merge", "--patch", json.dumps(changes))

    def until(self, probe: Callable[[], object], what: str, timeout: float = 120):
        """Return the first true value of `probe`. On time-out, show the namespace's state."""
        return until(probe, what, timeout, self.describe)

    def start_pod(self, pod: Mapping) -> None:
        """Create a pod and wait until it is ready."""
        self.apply(pod)
        self._wait("wait", "--for=condition=Ready", f"pod/{pod['metadata']['name']}")

    def wait_for_deployment(self, name: str) -> None:
        self._wait("rollout", "status", f"deployment/{name}")

    def _wait(self, *arguments: str) -> None:
        done = self.kubectl(*arguments, "--timeout=180s", check=False)
        if done.returncode:
            raise TimeoutError(f"{arguments[-1]}: {done.stderr}\n{self.describe()}")

    def wait_for_phase(self, experiment: str, phase: str, timeout: float = 300) -> dict:
        """Return an experiment's status once it is in `phase`. An unwanted `Failed` ends it."""

        def reached() -> dict | None:
            found = self.get("nasexperiment", experiment) or {}
            status = found.get("status", {})
            if not found or status.get("observedGeneration") != found["metadata"]["generation"]:
                return None
            if status.get("phase") == "Failed" and phase != "Failed":
                raise AssertionError(f"{experiment} failed\n{self.describe()}")
            return status if status.get("phase") == phase else None

        return self.until(reached, f"{experiment} to be {phase}", timeout)

    def describe(self) -> str:
        """What someone on call would look at first: statuses, pods, Events and logs."""
        status = r'{range .items[*]}{.metadata.name}: {.status}{"\n"}{end}'
        commands = {
            "experiments": ["get", "nasexperiments", f"--output=jsonpath={status}"],
            "workloads": ["get", "jobs,pods,persistentvolumeclaims"],
            "events": ["events"],
        }
        for pod in self.kubectl("get", "pods", "--output=name", check=False).stdout.split()[:10]:
            lines = 5 if "-store-" in pod else 60  # SeaweedFS would drown out the rest.
            commands[f"log of {pod}"] = ["logs", pod, "--all-containers", f"--tail={lines}"]
        sections = []
        for title, arguments in commands.items():
            done = self.kubectl(*arguments, check=False)
            sections.append(f"--- {title} in {self.namespace}\n{done.stdout[-8000:]}{done.stderr}")
        return "\n".join(sections)

    @contextlib.contextmanager
    def new_namespace(self) -> Iterator["Kube"]:
        """This cluster, in a fresh namespace that enforces the `restricted` standard."""
        name = f"nasop-test-{secrets.token_hex(3)}"
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        metadata = {"name": name, "labels": labels}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        inside = Kube(self.kubeconfig, name)
        try:
            until(lambda: inside.get("serviceaccount", "default"), "the default service account")
            yield inside
        finally:
            # Deleting a namespace starts only after 5 s, while its pods would hold the node.
            at_once = ["--all", "--wait=false", "--grace-period=1"]
            inside.kubectl("delete", "deployments,jobs,pods", *at_once, check=False)
            self.kubectl("delete", "namespace", name, "--wait=false")

    @contextlib.contextmanager
    def port_forward(self, target: str, port: int) -> Iterator[str]:
        """A loopback URL for a port of `target`, such as `service/nasop`, while its pod lives."""
        local = free_port()
        with tempfile.TemporaryDirectory() as folder:
            daemon = Daemon(
                client("kubectl"),
                "port-forward",
                f"--namespace={self.namespace}",
                "--address=127.0.0.1",
                target,
                f"{local}:{port}",
                log=Path(folder, "port-forward.log"),
                env=os.environ | self.env,
            )
            try:
                daemon.wait_until(lambda: re.search("^Forwarding from", daemon.tail(), re.M))
                yield f"http://127.0.0.1:{local}"
            finally:
                daemon.kill()

    def derive(self, *, service_account: str | None = None, server: str | None = None) -> "Kube":
        """This cluster and namespace, as a service account sees it or through another address."""
        config = json.loads(self.kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = self.namespace
        if service_account:
            token = self.kubectl("create", "token", service_account, "--duration=6h").stdout
            config["users"][0]["user"] = {"token": token.strip()}
        if server:
            config["clusters"][0]["cluster"]["server"] = server
        path = self.kubeconfig.with_name(f"{secrets.token_hex(4)}.kubeconfig")
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return Kube(path, self.namespace)
