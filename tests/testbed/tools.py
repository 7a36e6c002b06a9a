"""The programs that the test bed runs, installed on first use."""

import contextlib
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from tests.testbed.processes import run

ROOT = Path(__file__).resolve().parents[2]
MANIFESTS = ROOT / "tests/manifests"
CACHE = Path(
    os.environ.get("NASOP_TESTBED_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nasop-testbed"
)
CHART = ROOT / "charts/nasop"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

# One conda-forge environment for each group. Kubernetes stays on 1.34, which still runs on cgroup
# v1 and Debian 12's containerd. Debian's Prometheus lacks Kubernetes service discovery.
_PACKAGES = {
    "s3": ["seaweedfs=4.18"],
    "minio": ["minio-server=2025.01"],
    "clients": ["kubernetes-client=1.34", "kubernetes-helm=4"],
    "kubernetes": ["etcd=3.4", "kubernetes-server=1.34", "kubernetes-node=1.34"],
    "addons": ["coredns=1.8", "prometheus=2"],
    "mlflow": ["mlflow=3.10", "python=3.11"],
    "linters": ["actionlint=1.7", "shellcheck=0.11"],
}
_NODE_PACKAGES = ["typescript@5.9.3", "@grafana/schema@12.3.0"]
_GROUP_OF = {
    "weed": "s3",
    "minio": "minio",
    "kubectl": "clients",
    "helm": "clients",
    "etcd": "kubernetes",
    "kube-apiserver": "kubernetes",
    "kube-controller-manager": "kubernetes",
    "kube-scheduler": "kubernetes",
    "kube-proxy": "kubernetes",
    "kubelet": "kubernetes",
    "coredns": "addons",
    "prometheus": "addons",
    "mlflow": "mlflow",
    "actionlint": "linters",
    "shellcheck": "linters",
}


class Unavailable(RuntimeError):
    """This machine cannot run a part of the test bed. The message says what it lacks."""


@contextlib.contextmanager
def locked(name: str) -> Iterator[None]:
    """Keep other test runs out of one part of the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # not filelock: CI comes here before any package is there
        yield


def tool(name: str) -> Path:
    """The path of a program from conda-forge."""
    group = _GROUP_OF[name]
    prefix = CACHE / "tools" / group
    stamp, wanted = prefix / "packages.txt", " ".join(_PACKAGES[group])

    def installed() -> bool:
        return stamp.exists() and stamp.read_text() == wanted

    if not installed():
        if not shutil.which("micromamba"):
            raise Unavailable(f"micromamba is not on PATH, and is needed to install {name}")
        with locked("tools"):
            if not installed():
                shutil.rmtree(prefix, ignore_errors=True)
                channel = ["--override-channels", "--channel", "conda-forge"]
                run("micromamba", "create", "--yes", "--prefix", prefix, *channel, *wanted.split())
                stamp.write_text(wanted)
    return prefix / "bin" / name


def client(name: str) -> Path:
    """`kubectl` or `helm`: the pinned one, or else the user's own."""
    try:
        return tool(name)
    except Unavailable:
        if own := shutil.which(name):
            return Path(own)
        raise


def require_linux() -> None:
    if sys.platform != "linux":
        raise Unavailable("the servers run on Linux only")


def install_debian_packages(*names: str) -> None:
    if not shutil.which("apt-get"):
        raise Unavailable(f"apt-get is needed to install {', '.join(names)}")
    with locked("apt"):
        missing = [name for name in names if not _debian_has(name)]
        if not missing:
            return
        if os.geteuid() != 0:
            raise Unavailable(f"root is needed to install {', '.join(missing)}")
        apt = ["apt-get", "--quiet", "--yes", "--option", "DPkg::Lock::Timeout=300"]
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        run(*apt, "update", env=env)
        run(*apt, "install", "--no-install-recommends", *missing, env=env)


def _debian_has(name: str) -> bool:
    query = run("dpkg-query", "--show", "--showformat=${db:Status-Status}", name, check=False)
    return query.stdout == "installed"


def fashion_mnist() -> Path:
    """The folder that holds Fashion-MNIST's four files."""
    if not any(FASHION_MNIST.glob("*.gz")):
        install_debian_packages("dataset-fashion-mnist")
    return FASHION_MNIST


def chromium() -> Path:
    """The user's own, or else Debian's."""
    if not shutil.which("chromium"):
        install_debian_packages("chromium")
    return Path(shutil.which("chromium"))


def promtool() -> Path:
    """Unpacked from Debian's Prometheus, whose installation would start a server."""
    folder = CACHE / "tools" / "promtool"
    if own := shutil.which("promtool"):
        return Path(own)
    if not shutil.which("apt-get"):
        raise Unavailable("promtool is not on PATH, and apt-get is needed to fetch it")
    with locked("apt"):
        if not (program := folder / "usr/bin/promtool").exists():
            folder.mkdir(parents=True, exist_ok=True)
            if os.geteuid() == 0:
                run("apt-get", "--quiet", "update")
            run("apt-get", "download", "prometheus", cwd=folder)
            run("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder)
    return program


def grafana_types() -> Path:
    """A folder in which `tsc` and Grafana's schema are installed."""
    folder = CACHE / "tools" / "grafana"
    stamp, wanted = folder / "packages.txt", " ".join(_NODE_PACKAGES)
    with locked("npm"):
        if not (stamp.exists() and stamp.read_text() == wanted):
            if not shutil.which("npm"):
                install_debian_packages("npm")
            folder.mkdir(parents=True, exist_ok=True)
            quietly = "--ignore-scripts", "--no-audit", "--no-fund"
            run("npm", "install", "--prefix", folder, *quietly, *_NODE_PACKAGES)
            stamp.write_text(wanted)
    return folder
