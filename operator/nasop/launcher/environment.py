"""Environment variables: what a cold start would get, and which act only at start-up."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Optional

Changes = Mapping[str, Optional[str]]  # None removes

TRIAL_VARIABLES = {"NASOP_PARAMS", "NASOP_TRIAL", "NASOP_CHECKPOINT_DIR", "NASOP_SIDECAR"}
# They say where a trial runs, and have effect until CUDA or a process group is initialised.
PLACEMENT_VARIABLES = {
    "CUDA_VISIBLE_DEVICES",
    *("RANK", "LOCAL_RANK", "GROUP_RANK", "NODE_RANK"),
    *("WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
}
# The interpreter, the loader and native libraries read these, where we cannot see it.
_START_UP_NAMES = {"PATH", "HOME", "LANG", "LANGUAGE", "TZ", "GLIBC_TUNABLES"}
_START_UP_PREFIXES = (
    *("PYTHON", "LD_", "DYLD_", "LC_", "MALLOC_", "OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_"),
    *("NPY_", "ATEN_", "DNNL_", "ONEDNN_", "TORCH_", "PYTORCH_", "TF_", "XLA_", "GLOG_"),
)


def acts_at_start_up(name: str) -> bool:
    if name.startswith("TORCH_NCCL_"):  # read with each process group
        return False
    return (
        name in _START_UP_NAMES or name.startswith(_START_UP_PREFIXES) or name.endswith("_THREADS")
    )


def as_started() -> dict[str, str]:
    """The environment without the LC_CTYPE that Python sets when it starts in the C locale."""
    environ = dict(os.environ)
    if environ.get("LC_CTYPE") not in ("C.UTF-8", "C.utf8", "UTF-8"):
        return environ
    try:
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    except OSError:
        entries = []
    original = dict(entry.partition("=")[::2] for entry in entries)
    return overlaid(environ, {"LC_CTYPE": original.get("LC_CTYPE")})


def overlaid(environ: Mapping[str, str], changes: Changes) -> dict[str, str]:
    return {name: value for name, value in {**environ, **changes}.items() if value is not None}


def difference(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str | None]:
    return {name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)}


def apply(changes: Changes) -> dict[str, str | None]:
    """Changes this process's environment. Returns the changes that undo it."""
    undo = {name: os.environ.get(name) for name in changes}
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    return undo


def prepended(name: str, entry: str) -> dict[str, str]:
    """The change that puts `entry` first in a variable such as PATH."""
    return {name: os.pathsep.join(filter(None, [entry, os.environ.get(name)]))}
