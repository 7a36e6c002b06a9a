"""The operator as a process beside a control plane, under the chart's own RBAC."""

import json
import os
import secrets
import sys
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from tests.testbed.kube import Kube
from tests.testbed.processes import Daemon, free_port
from tests.testbed.s3 import Bucket
from tests.testbed.tools import CHART

SECRET = "s3"
_AS_IN_THE_IMAGE = {"MALLOC_ARENA_MAX": "1"}
_NEEDED = (
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
    "Lease",
    "ConfigMap",
)


def create_secret(kube: Kube, bucket: Bucket, name: str = SECRET) -> None:
    keys = {"AWS_ACCESS_KEY_ID": bucket.access_key, "AWS_SECRET_ACCESS_KEY": bucket.secret_key}
    kube.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys}
    )


class Operator:
    """Configured as the chart would with `values`. Use it in a `with` statement."""

    def __init__(
        self,
        kube: Kube,
        folder: Path,
        values: Mapping,
        *,
        api_server: str | None = None,
        port: int | None = None,
        url: str | None = None,
        command: Sequence[object] = (sys.executable, "-m", "nasop"),
    ) -> None:
        values = json.dumps({"crd": {"install": False}, **values})
        rendered = kube.helm("template", "nasop", CHART, "--values=-", stdin=values).stdout
        documents = list(filter(None, yaml.safe_load_all(rendered)))
        access = [document for document in documents if document["kind"] in _NEEDED]
        for document in access:
            Kube(kube.kubeconfig, document["metadata"].get("namespace", kube.namespace)).apply(
                document
            )
        [config] = [
            d["data"]["config.json"] for d in documents if "config.json" in d.get("data", {})
        ]

        port = port or free_port()
        self.url = f"http://127.0.0.1:{port}"
        file = folder / f"operator-{secrets.token_hex(3)}.json"
        here = {"host": "127.0.0.1", "port": port, "url": url or self.url}
        file.write_text(json.dumps(json.loads(config) | here))
        kubeconfig = kube.derive(service_account="nasop", server=api_server).kubeconfig
        self._command = [*command, "operator", f"--config={file}", f"--kubeconfig={kubeconfig}"]
        self._log = file.with_suffix(".log")
        self._daemon: Daemon | None = None

    def __enter__(self) -> "Operator":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def process(self):
        return self._daemon.process

    def start(self) -> None:
        env = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"} | _AS_IN_THE_IMAGE
        self._daemon = Daemon(*self._command, log=self._log, env=env)
        self._daemon.wait_until(self._is_ready)

    def kill(self) -> None:
        self._daemon.kill()

    def log(self) -> str:
        return self._log.read_text()

    def get(self, path: str) -> str:
        with urllib.request.urlopen(self.url + path, timeout=30) as response:
            return response.read().decode()

    def _is_ready(self) -> bool:
        try:
            return self.get("/readyz") == "ok"
        except OSError:
            return False
