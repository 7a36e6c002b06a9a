"""Reads what a caller tells a `nasop.Search`: metrics, and the results of earlier searches."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from nasop.api.errors import SpecError, did_you_mean
from nasop.api.spec import Spec
from nasop.client.manifests import as_json
from nasop.engine.state import events as e
from nasop.engine.suggest import given_result
from nasop.protocol import Metrics
from nasop.space import Space

History = Iterable[Iterable[Mapping[str, Any]]]

_SHAPE = 'a list for each earlier search, of {"parameters": {...}, "metrics": {...}}'


def numbers_in(metrics: Mapping[str, Any]) -> Metrics:
    """NaN and infinity become None. Other things may ride along, and are left out."""
    values: Metrics = {}
    for name, value in metrics.items():
        # RuntimeError is torch's, for a tensor of many numbers.
        with suppress(TypeError, ValueError, OverflowError, RuntimeError):
            number = math.nan if value is None else float(value)
            values[name] = number if abs(number) < 1e308 else None
    return values


def read_history(spec: Spec, history: History) -> e.WarmStarted:
    """Raises SpecError for an earlier search that has results, but none that is of use."""
    space, objective, trials = Space(spec), spec.objectives[0].metric, []
    for source, results in enumerate(_listed(history, "history")):
        path = f"history[{source}]"
        read = [_read(each, f"{path}[{i}]") for i, each in enumerate(_listed(results, path))]
        names = {name for _, metrics in read for name in metrics}
        if read and all(metrics.get(objective) is None for _, metrics in read):
            hint = did_you_mean(objective, map(str, names - {objective}))
            raise SpecError(path, f'no result has a number for "{objective}"{hint}')
        used = list(filter(None, (given_result(spec, space, source, *each) for each in read)))
        if read and not used:
            raise SpecError(path, "no result has a parameter that this spec searches")
        trials += used
    return e.WarmStarted(trials=trials, skipped={})


def _listed(given: Any, path: str) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise SpecError(path, f"expected a list; history is {_SHAPE}")
    return list(given)


def _read(result: Any, path: str) -> tuple[dict[str, Any], Metrics]:
    match result:
        case {"parameters": Mapping() as parameters, "metrics": Mapping() | None as metrics}:
            return as_json(parameters), numbers_in(metrics or {})
    raise SpecError(path, f"has no parameters or no metrics; history is {_SHAPE}")
