"""Takes the scheduler's answers from the store to a script with the SDK, which has no token."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nasop.protocol import SidecarConfig, decode
from nasop.protocol.output import Action
from nasop.sidecar.config import SDK_FOLDER
from nasop.store import Store, StoreError, layout


@dataclass(frozen=True, kw_only=True)
class Answer:
    worker: int
    step: int  # the latest that the engine has judged
    action: Action


class AnswerForwarder:
    def __init__(self, run: Store, config: SidecarConfig) -> None:
        assert config.checkpoint_dir
        self._run, self._config = run, config
        self._folder = Path(config.checkpoint_dir, SDK_FOLDER)
        self._answered = 0

    def look(self) -> None:
        """The store is read only while the script waits."""
        with suppress(OSError, ValueError, StoreError):
            if (step := int((self._folder / "question.tmp").read_text())) == self._answered:
                return
            answer = decode(Answer, self._run.get(layout.answer_key(self._config.trial)) or b"")
            is_final = answer.action != "continue"
            if answer.worker == self._config.worker and (is_final or answer.step >= step):
                leave_answer(self._folder, step, answer.action)
                self._answered = step


def leave_answer(sdk_folder: Path, step: int, action: Action) -> None:
    """It holds for that step and all before it. Raises OSError."""
    (draft := sdk_folder / "draft.tmp").write_text(f"{step} {action}")
    draft.replace(sdk_folder / "answer.tmp")
