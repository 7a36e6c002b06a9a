"""Installs pip requirements into a folder, on top of the packages that the image has.

The folder becomes a virtual environment that also sees the image's packages. So pip fetches only
what is missing, and never tries to remove an older version from a read-only image. Neither
`--user`, which a virtual environment refuses, nor `--prefix` or `--target` does both.
"""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path

from .channel import Channel, Message

_PRINT_PATH = "import json, sys; print(json.dumps([entry for entry in sys.path if entry]))"


def install(python: str, wanted: Message, supervisor: Channel) -> int:
    """Answers with the changes to the environment that make them importable."""
    target = Path(wanted["target"]).absolute()
    try:
        env = _install(python, target, wanted["requirements"]) if wanted["requirements"] else {}
    except (OSError, subprocess.CalledProcessError) as error:
        words = getattr(error, "output", None) or str(error)
        print(f"{words.rstrip()}\nnasop: cannot install the requirements", flush=True)
        return 1
    supervisor.send({"env": env})
    return 0


def _install(python: str, target: Path, requirements: list[str]) -> dict[str, str]:
    (scratch := target / "tmp").mkdir(parents=True, exist_ok=True)  # /tmp may be read-only

    def run(*command: str) -> str:
        env = {**os.environ, "TMPDIR": str(scratch), "PIP_USER": "0"}
        return subprocess.check_output(
            command, env=env, stderr=subprocess.STDOUT, text=True, errors="replace"
        )

    image_path = json.loads(run(python, "-c", _PRINT_PATH).splitlines()[-1])
    run(python, "-m", "venv", "--without-pip", str(target))
    packages = next(target.glob("lib/*/site-packages"))
    (packages / "image.pth").write_text("\n".join(image_path))
    quietly = "--no-input", "--no-cache-dir", "--disable-pip-version-check"
    run(str(target / "bin/python"), "-m", "pip", "install", *quietly, *requirements)

    import_path = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    import_path.insert(1 if os.environ.get("NASOP_CODE") else 0, str(packages))
    # Last, so that `python` stays the image's own.
    path = [*os.get_exec_path(), str(target / "bin")]
    return {"PYTHONPATH": os.pathsep.join(import_path), "PATH": os.pathsep.join(path)}
