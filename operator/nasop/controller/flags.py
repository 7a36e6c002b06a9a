"""The stop flags and the other annotations on the resource itself."""

from nasop.api.base import REQUESTS_ANNOTATION, STOP_ANNOTATION, STOP_TRIAL_ANNOTATION
from nasop.backends.kubernetes.api import Object


def stop_flags(body: Object) -> tuple[str, ...]:
    """The annotation counts unless it says false."""
    annotation = _annotations(body).get(STOP_ANNOTATION, "false")
    flags = {
        "spec.stop": body["spec"].get("stop"),
        f"annotation {STOP_ANNOTATION}": annotation.lower() != "false",
    }
    return tuple(name for name, is_set in flags.items() if is_set)


def stopped_trials(body: Object, run: str) -> frozenset[int]:
    keys = (key for key, value in _annotations(body).items() if value == run)
    parts = (key.partition(STOP_TRIAL_ANNOTATION) for key in keys)
    return frozenset(
        int(number) for before, _, number in parts if not before and number.isdecimal()
    )


def announced_requests(body: Object) -> int:
    """How many are said to be in the folder of the current run."""
    run, _, count = _annotations(body).get(REQUESTS_ANNOTATION, "").rpartition("/")
    is_count = count.isdecimal() and len(count) < 10
    return int(count) if is_count and run == body["spec"].get("run", "1") else 0


def _annotations(body: Object) -> dict[str, str]:
    return body["metadata"].get("annotations") or {}
