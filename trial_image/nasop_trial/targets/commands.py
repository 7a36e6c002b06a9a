"""The user's own commands as a target, which is how a vendor's tool chain attaches."""

import re
import subprocess
import tempfile
from pathlib import Path

from torch import Tensor, nn

from nasop.api.units import seconds
from nasop_trial.errors import Invalid
from nasop_trial.export import write_onnx
from nasop_trial.targets.base import Target

_LATENCY = re.compile(
    r"(?<![\w/.-])latency *= *([0-9.]+(?:[eE][-+]?[0-9]+)?)(?:ms)?(?!\S)"
    r"(?![ \t]+(?:[nu\u00b5\u03bc]|nano|micro)?s(?:ecs?|econds?)?(?![\w=/]))"  # another unit
)
_REFERENCE = re.compile(r"\$\{(model|folder|batchSize)\}")
_READ_BYTES, _SHOWN = 1 << 20, 250

Values = dict[str, str]


class Commands(Target):
    def __init__(self, compile: list[str], measure: list[str], timeout: str) -> None:
        self._commands, self._timeout = {"compile": compile, "measure": measure}, timeout

    def compile(self, module: nn.Module, example: Tensor, folder: Path) -> Values:
        write_onnx(module, example, path := folder / "model.onnx")
        values = {"model": str(path), "folder": str(folder), "batchSize": str(len(example))}
        if self._commands["compile"]:
            self._run("compile", values)
        return values

    def measure(self, compiled: Values) -> list[float]:
        output = self._run("measure", compiled)
        if not (found := _LATENCY.findall(output)):
            raise Invalid(f"measure printed no latency=MILLISECONDS, but: {output[-_SHOWN:]}")
        return [float(number) for number in found]

    def device(self) -> str:
        return f"the device of {Path(self._commands['measure'][0]).name}"

    def _run(self, step: str, values: Values) -> str:
        """Gives the end of its output."""
        words = [_REFERENCE.sub(lambda m: values[m[1]], word) for word in self._commands[step]]
        with tempfile.TemporaryFile() as log:
            try:
                done = subprocess.run(
                    words,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=seconds(self._timeout),
                    check=False,
                )
            except subprocess.TimeoutExpired:
                raise Invalid(f"{step} took longer than its timeout, {self._timeout}") from None
            except OSError as error:
                raise Invalid(f"{step} cannot start {words[0]}: {error.strerror}") from None
            log.seek(max(0, log.seek(0, 2) - _READ_BYTES))
            output = log.read().decode(errors="replace")
        if done.returncode:
            raise Invalid(f"{step} exited with status {done.returncode}: {output[-_SHOWN:]}")
        return output
