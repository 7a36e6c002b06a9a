"""Container images, built with no daemon, registry or network.

The project's two images come from its real Dockerfiles. The others stand in for public images.
All are kept in one OCI layout, where they share layers.
"""

import dataclasses
import gzip
import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import tempfile
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

from tests.testbed.processes import run
from tests.testbed.tools import CACHE, ROOT, tool

BASE = "localhost/python:3.11-slim"
PAUSE = "localhost/pause:test"
_LAYOUT = CACHE / "images"
_WHEELS = CACHE / "wheels"
_NAME = "org.opencontainers.image.ref.name"
_PLAIN_LAYER = "application/vnd.oci.image.layer.v1.tar"


@dataclasses.dataclass(frozen=True)
class Images:
    """The images that the cluster tests run."""

    operator: str = "localhost/nasop:test"
    trial: str = "localhost/nasop-trial:test"
    store: str | None = "localhost/seaweedfs:test"  # None: the chart's default
    prometheus: str = "localhost/prometheus:test"
    bare: str | None = "localhost/bare:test"  # None: there is none
    pull_policy: str = "Never"


def build() -> None:
    """Bring every image up to date. The caller holds the `images` lock."""
    images = Images()
    _refresh(BASE, [], _build_base)
    _refresh(PAUSE, [], _build_pause)
    _refresh(images.store, [tool("weed")], _build_stand_in)
    _refresh(images.prometheus, [tool("prometheus")], _build_stand_in)
    _refresh(images.bare, [Path("/usr/bin/mawk")], _build_bare)
    source = _source_files()
    _refresh(images.operator, [ROOT / "Dockerfile", *source], _build_project)
    _refresh(images.trial, [ROOT / "trial_image/Dockerfile", *source], _build_project)
    _remove_unused_blobs()


def write_archive(output: IO[bytes], present: set[str]) -> None:
    """Write all the images as an OCI archive, less the blobs whose digests are in `present`."""
    index = _index()
    for entry in index["manifests"]:
        entry["annotations"]["io.containerd.image.name"] = entry["annotations"][_NAME]
    with tarfile.open(fileobj=output, mode="w|", bufsize=1 << 20, copybufsize=1 << 20) as archive:
        archive.add(_LAYOUT / "oci-layout", "oci-layout")
        text = json.dumps(index).encode()
        member = tarfile.TarInfo("index.json")
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text))
        for digest in sorted(_blobs_in_use() - present):
            archive.add(_blob(digest), str(_blob(digest).relative_to(_LAYOUT)))


def _refresh(name: str, inputs: list[Path], make: Callable[..., None]) -> None:
    """Build and export an image unless its input files are as they were last time.

    `make` gets the image's name and, if there is one, the first of those files.
    """
    stamp = CACHE / "stamps" / name.replace("/", "-")
    state = _fingerprint(inputs)
    if stamp.exists() and stamp.read_text() == state:
        return
    make(name, *inputs[:1])
    _export(name)
    stamp.parent.mkdir(exist_ok=True)
    stamp.write_text(state)


def _export(name: str) -> None:
    """Copy an image into the layout, with its layers as plain tar files.

    buildah always compresses what it writes there, but skips a layer only if it finds it
    uncompressed. So this is what spares each rebuild the gigabyte that holds torch.
    """
    quickest = ["--compression-format=gzip", "--compression-level=0"]
    _buildah("push", "--quiet", *quickest, name, f"oci:{_LAYOUT}:{name}")
    index = _index()
    (entry,) = (m for m in index["manifests"] if m["annotations"][_NAME] == name)
    manifest = json.loads(_blob(entry["digest"]).read_text())
    config = json.loads(_blob(manifest["config"]["digest"]).read_text())
    for layer, digest in zip(manifest["layers"], config["rootfs"]["diff_ids"], strict=True):
        if not _blob(digest).exists():
            partial = _LAYOUT / "partial"
            with gzip.open(_blob(layer["digest"])) as source, partial.open("wb") as target:
                shutil.copyfileobj(source, target, 1 << 20)
            partial.rename(_blob(digest))
        layer.update(mediaType=_PLAIN_LAYER, digest=digest, size=_blob(digest).stat().st_size)
    text = json.dumps(manifest).encode()
    entry.update(digest=f"sha256:{hashlib.sha256(text).hexdigest()}", size=len(text))
    _blob(entry["digest"]).write_bytes(text)
    (_LAYOUT / "index.json").write_text(json.dumps(index))


def _fingerprint(files: Iterable[Path]) -> str:
    facts = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _source_files() -> list[Path]:
    """The files that .dockerignore lets into a build."""
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    paths = [ROOT / rule[1:] for rule in rules if rule.startswith("!")]
    found = [file for path in paths for file in (path, *sorted(path.rglob("*")))]
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def _buildah(*arguments: object) -> None:
    """Run buildah with no network, and with its run-time files in mounts that end with it."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "containers.conf")
        config.write_text('[network]\nnetwork_config_dir = "/run/cni"\n')
        private = 'mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib; exec "$@"'
        storage = [f"--root={CACHE}/buildah", "--runroot=/run/buildah", "--storage-driver=overlay"]
        run(
            *("unshare", "--mount", "--net", "sh", "-ec", private, "sh"),
            *("buildah", *storage, *arguments),
            env=os.environ
            | {"TMPDIR": folder, "CONTAINERS_CONF": str(config), "BUILDAH_ISOLATION": "chroot"},
        )


def _build_base(name: str) -> None:
    """Debian with `python` and `pip` in /usr/local/bin, as in the official Python image."""
    with tempfile.TemporaryDirectory() as context:
        root = Path(context, "root")
        options = ["--variant=essential", "--include=python3-venv,netbase,libstdc++6"]
        own = [Path("/etc/apt/sources.list"), Path("/etc/apt/sources.list.d/debian.sources")]
        sources = filter(Path.exists, own)
        run("unshare", "--mount", "mmdebstrap", *options, "bookworm", root, *sources)
        run("chroot", root, "/usr/bin/python3", "-m", "venv", "/usr/local")
        for unused in ("dev", "var/cache/apt", "var/lib/apt", "usr/share/doc", "usr/share/locale"):
            shutil.rmtree(root / unused, ignore_errors=True)
        steps = ["FROM scratch", "COPY root /", "ENV PATH=/usr/local/bin:/usr/bin LANG=C.UTF-8"]
        Path(context, "Dockerfile").write_text("\n".join(steps))
        _buildah("build", f"--tag={name}", context)


def _build_pause(name: str) -> None:
    """The process that holds a pod's namespaces open."""
    _build_on_base(name, 'ENTRYPOINT ["sleep", "infinity"]')


def _build_stand_in(name: str, program: Path) -> None:
    entry_point = json.dumps([f"/usr/bin/{program.name}"])
    _build_on_base(
        name, f"COPY {program.name} /usr/bin/", f"ENTRYPOINT {entry_point}", files=[program]
    )


def _build_bare(name: str, program: Path) -> None:
    """Nothing but the program and its libraries."""
    libraries = [Path(word) for word in run("ldd", program).stdout.split() if word.startswith("/")]
    with tempfile.TemporaryDirectory() as context:
        for file in program, *libraries:
            (copy := Path(context, "root", *file.parts[1:])).parent.mkdir(
                parents=True, exist_ok=True
            )
            shutil.copy(file, copy)
        steps = ["FROM scratch", "COPY root /", f"ENTRYPOINT {json.dumps([str(program)])}"]
        Path(context, "Dockerfile").write_text("\n".join(steps))
        _buildah("build", f"--tag={name}", context)


def _build_on_base(name: str, *steps: str, files: Iterable[Path] = ()) -> None:
    with tempfile.TemporaryDirectory() as context:
        for file in files:
            shutil.copy(file, context)
        Path(context, "Dockerfile").write_text("\n".join([f"FROM {BASE}", "USER 65534", *steps]))
        _buildah("build", "--pull-never", f"--tag={name}", context)


def _build_project(name: str, dockerfile: Path) -> None:
    _download_wheels()
    _buildah(
        *("build", "--layers", "--pull-never", f"--build-arg=BASE={BASE}"),
        "--build-arg=COMPILER=",  # apt has no network here
        *(f"--volume={_WHEELS}:/mnt:ro", f"--volume={_WHEELS}/pip.conf:/etc/pip.conf:ro"),
        *(f"--file={dockerfile}", f"--tag={name}", ROOT),
    )


def _download_wheels() -> None:
    """Fetch what the builds install with the machine's own pip settings, as they are offline."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"]
    wanted = [
        *project["build-system"]["requires"],
        *project["project"]["dependencies"],
        *extras["cluster"],
        *extras["trainer"],
        *extras["export"],
        *extras["pretrained"],
    ]
    pins = ROOT / "requirements/constraints.txt"
    stamp, state = _WHEELS / "wanted.txt", "\n".join([*wanted, pins.read_text()])
    if stamp.exists() and stamp.read_text() == state:
        return
    target = ["--python-version=3.11", "--only-binary=:all:", f"--dest={_WHEELS}"]
    run(sys.executable, "-m", "pip", "download", *target, f"--constraint={pins}", *wanted)
    (_WHEELS / "pip.conf").write_text("[global]\nno-index = true\nfind-links = /mnt\n")
    stamp.write_text(state)


def _index() -> dict:
    index = json.loads((_LAYOUT / "index.json").read_text())
    # An image that was replaced stays in the index, without its name.
    index["manifests"] = [m for m in index["manifests"] if _NAME in m.get("annotations", {})]
    return index


def _blob(digest: str) -> Path:
    return _LAYOUT / "blobs" / digest.replace(":", "/")


def _blobs_in_use() -> set[str]:
    digests = set()
    for entry in _index()["manifests"]:
        manifest = json.loads(_blob(entry["digest"]).read_text())
        digests |= {part["digest"] for part in (entry, manifest["config"], *manifest["layers"])}
    return digests


def _remove_unused_blobs() -> None:
    for file in set(_LAYOUT.glob("blobs/*/*")) - set(map(_blob, _blobs_in_use())):
        file.unlink()
