"""A copy of this Python that runs the launcher in any image, even one with no libc."""

from __future__ import annotations

import compileall
import json
import py_compile
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from .main import FOLDER, PORTABLE_OPTION

# Prints the files of the standard modules that run outside the user's own Python.
_LIST_MODULES = """
import encodings.ascii, encodings.latin_1, json, runpy, sys, types, warnings
package = sys.modules["launcher"] = types.ModuleType("launcher")
package.__path__ = [sys.argv[1]]
import launcher.main, launcher.requirements
import array, pkgutil
files = [getattr(module, "__file__", None) for module in sys.modules.values()]
print(json.dumps([file for file in files if file and not file.startswith(sys.argv[1])]))
"""
_FLAGS = "-I", "-S", "-B", "-X", "utf8"


def command(target: Path) -> list[str]:
    """What stands for `python /path/to/launcher` once `install` has filled `target`."""
    loader = [str(target / "lib/ld.so"), "--library-path", str(target / "lib")]
    python = [str(target / "bin/python"), *_FLAGS, "-X", PORTABLE_OPTION]
    return [*loader, *python, str(target / "launcher")]


def install(target: Path) -> None:
    """Needs Linux. Any user can read and run the copy."""
    python = Path(sys.executable).resolve()
    _copy(python, target / "bin/python")
    extensions = _install_modules(python, target)
    loader = _loader()
    _copy(loader, target / "lib/ld.so")
    for binary in python, *extensions:
        for name, path in _libraries(loader, binary).items():
            if not (target / "lib" / name).exists():
                _copy(path, target / "lib" / name)
    for source in FOLDER.glob("*.py"):
        _copy(source, target / "launcher" / source.name)
    compileall.compile_dir(target / "launcher", quiet=2)
    for folder in "bin", "lib", sys.platlibdir, "launcher":
        for path in target / folder, *(target / folder).rglob("*"):
            path.chmod(0o755)


def _install_modules(python: Path, target: Path) -> list[Path]:
    """Returns the extension modules among them."""
    source = Path(sysconfig.get_path("stdlib")).resolve()
    library = target / sys.platlibdir / f"python{sysconfig.get_python_version()}"
    (library / "lib-dynload").mkdir(parents=True, exist_ok=True)
    listing = subprocess.check_output([python, *_FLAGS, "-c", _LIST_MODULES, FOLDER])
    extensions = []
    for file in map(Path, set(json.loads(listing))):
        if file.suffix == ".py":
            compiled = library / file.parent.resolve().relative_to(source) / f"{file.stem}.pyc"
            py_compile.compile(str(file), str(compiled), doraise=True)
        else:
            _copy(file, library / "lib-dynload" / file.name)
            extensions.append(file)
    return extensions


def _loader() -> Path:
    mapped = (Path(line.split()[-1]) for line in Path("/proc/self/maps").read_text().splitlines())
    return next(path for path in mapped if path.name.startswith(("ld-", "ld64.")))


def _libraries(loader: Path, binary: Path) -> dict[str, Path]:
    """By the names that the binary asks for."""
    listing = subprocess.run([loader, "--list", binary], capture_output=True, text=True).stdout
    lines = (line.split() for line in listing.splitlines() if " => /" in line)
    return {name: Path(path) for name, _, path, *_ in lines if "/" not in name}


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)
