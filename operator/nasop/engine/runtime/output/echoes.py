"""What a training library prints of the objective, while the SDK's callback reports it."""

_ANNOUNCEMENT = b"nasop_sdk: a callback reports this trial's steps"
_REPORT = b'{"step": '


class Echoes:
    """They are rounded and come before the save, or from no step at all, so they are not read."""

    def __init__(self, objective: str) -> None:
        self._objective = objective.encode(errors="replace")
        self._has_callback = False

    def is_echo(self, line: bytes) -> bool:
        self._has_callback = self._has_callback or _ANNOUNCEMENT in line
        return self._has_callback and self._objective in line and _REPORT not in line
