"""A user's Python function: a program with the SDK, whose command is the launcher's own."""

from nasop.api.errors import SpecError
from nasop.engine.runtime.output.parser import OutputParser
from nasop.engine.runtime.program import SDK_FILE, ProgramRuntime
from nasop.protocol import Update
from nasop.space import Space

_REPORT, _AMENDMENT = b'{"step": ', b'{"amends": '


class FunctionRuntime(ProgramRuntime):
    def check(self, space: Space, runnable: bool) -> None:
        trial = self.spec.trial
        given = {
            "command": trial.command,
            "args": trial.args,
            "flags": trial.flags,
            "metrics.file": trial.metrics.file,
            "metrics.tensorBoard": trial.metrics.tensor_board,
            "metrics.patterns": trial.metrics.patterns,
            f"files.{SDK_FILE}": SDK_FILE in trial.files,
        }
        for field in (field for field, value in given.items() if value):
            raise SpecError(f"spec.trial.{field}", "cannot be given together with a function")
        super().check(space, runnable)

    def reuses_workers(self, by_default: bool) -> bool:
        return self.spec.trial.reuse is not False and self.spec.trial.workers == 1

    def parser(self, resumes: bool) -> OutputParser:
        return _ReportParser.of(self.spec, resumes)


class _ReportParser(OutputParser):
    """A function reports and returns. What it prints is only its log."""

    def parse(self, sequence: int, line: bytes) -> Update | None:
        if line.startswith(_AMENDMENT):
            return super().parse(sequence, line.removeprefix(_AMENDMENT).removesuffix(b"}"))
        return super().parse(sequence, line) if line.startswith(_REPORT) else None
