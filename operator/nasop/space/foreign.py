"""Recognises ranges in the syntax of other tuners, which a space would take for constants."""

import ast
import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nasop.space.values import as_number

Settings = dict[str, Any]

_ALIASES = {
    **dict.fromkeys(("min", "lower", "min_value"), "low"),
    **dict.fromkeys(("max", "upper", "max_value"), "high"),
    **dict.fromkeys(("values", "categories", "grid_search"), "choices"),
    "q": "step",
    "mu": "mean",
    "sigma": "sd",
}
_SETTINGS = {"low", "high", "step", "log", "choices", "mean", "sd"}
_EXTRAS = {"type", "distribution", "name", "default", "probabilities", "base"}
_CHOICE = re.compile("choice|categorical|gridsearch")
_NORMAL = re.compile("q?(log)?(normal|randn)")
_RANGE = re.compile("q?(inv)?(log|discrete)?(uniform|randint|int|float|interval)(log)?(uniform)?")
_LOG_TAG = re.compile(r"tag\(\s*log\s*,(.*)\)")
_SWEEP = re.compile(r"(int\()?(range|interval)\(([^()]*)\)(?(1)\))")
_CALL = re.compile(r"\s*((?:\w+\.)*)(\w+)\(.*\)\s*", re.DOTALL)


@dataclass(frozen=True)
class ForeignRange:
    tuner: str
    decision: dict[str, Any] | None  # the same in nasop's form, if there is one

    @property
    def advice(self) -> str:
        if self.decision is None:
            return "write a decision such as {uniform: [low, high]} or {choice: [a, b]}"
        [(keyword, body)] = self.decision.items()
        text = json.dumps(body)
        return f"write {{{keyword}: {text if len(text) <= 120 else '[...]'}}}"


def foreign_range(value: Any) -> ForeignRange | None:
    if isinstance(value, str):
        return _from_call(value)
    if not isinstance(value, dict):
        return None
    if value.keys() >= {"_type", "_value"}:
        kind, given = _plain(value["_type"]), value["_value"]
        arguments = [given] if kind == "choice" or not isinstance(given, list) else given
        return ForeignRange("NNI", _decision(kind, _by_position(kind, arguments)))
    if isinstance(inner := value.get("attributes"), dict) and _is_class(value.get("name")):
        return ForeignRange("Optuna", _decision(_plain(value["name"]), inner))
    if isinstance(inner := value.get("feasibleSpace"), dict):
        return ForeignRange("Katib", None)
    is_constant = value.get("distribution", "constant") == "constant"
    if is_constant and value.keys() - {"distribution"} == {"value"}:
        return ForeignRange("Weights & Biases", {"choice": [value["value"]]})
    return _from_settings(value)


def _from_settings(value: Settings) -> ForeignRange | None:
    settings = {_ALIASES.get(key, key): item for key, item in value.items()}
    if not settings.keys() <= _SETTINGS | _EXTRAS:
        return None
    kind = _plain(value.get("distribution", value.get("type", "")))
    if "grid_search" in value or "lower" in value:
        tuner = "Ray Tune"
    elif value.keys() & {"min", "values", "mu", "distribution"} and "low" not in value:
        tuner = "Weights & Biases"
    else:
        tuner = "Optuna"
    bounds = [as_number(settings.get(end)) for end in ("low", "high")]
    if isinstance(settings.get("choices"), list) and (
        _CHOICE.fullmatch(kind) or not value.keys() & {"type", "name"}
    ):
        kind = "choice"
    elif None not in bounds and ("distribution" in value or not kind or _RANGE.fullmatch(kind)):
        kind = kind or ("int" if all(type(end) is int for end in bounds) else "uniform")
        if tuner == "Weights & Biases" and kind.endswith("loguniform"):
            settings = _from_exponents(settings)
    elif not ("distribution" in value and _NORMAL.fullmatch(kind) and "mu" in value):
        return None
    return ForeignRange(tuner, _decision(kind.removesuffix("values"), settings))


def _from_call(text: str) -> ForeignRange | None:
    """Python pasted as text: `tune.uniform(0, 1)`, `trial.suggest_int("n", 1, 3)`."""
    if len(text) > 2000 or not (match := _CALL.fullmatch(text)):
        return None
    module, name, kind = match[1], match[2], _plain(match[2])
    if not module and name in ("range", "tag"):
        return _from_hydra(text.strip())
    if name.startswith("suggest_") or (_is_class(name) and _is_known(kind)):
        tuner = "Optuna"
    elif module.endswith("tune."):
        tuner = "Ray Tune"
    elif module == "hp." and _is_known(kind):
        tuner = "Hyperopt"
    elif not module and name.islower() and _is_known(kind) and kind not in ("int", "float"):
        tuner = "another tuner"
    else:
        return None
    with suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        if isinstance(call := ast.parse(text.strip(), mode="eval").body, ast.Call):
            arguments = [ast.literal_eval(argument) for argument in call.args]
            arguments = arguments[name.startswith("suggest_") or tuner == "Hyperopt" :]  # its name
            if kind == "choice" and len(arguments) > 1:
                arguments = [arguments]
            named = {_ALIASES.get(k.arg or "", k.arg): k.value for k in call.keywords}
            settings = _by_position(kind, arguments)
            settings |= {key: ast.literal_eval(item) for key, item in named.items() if key}
            json.dumps(settings)  # a set or bytes has no form in a manifest
            if tuner == "Hyperopt" and kind.endswith("loguniform"):
                settings = _from_exponents(settings)
            return ForeignRange(tuner, _decision(kind, settings))
    return ForeignRange(tuner, None)


def _from_hydra(text: str) -> ForeignRange | None:
    """`range(1, 10)`, which leaves out its upper end, and `tag(log, interval(0.001, 1))`."""
    tagged = _LOG_TAG.fullmatch(text)
    if not (match := _SWEEP.fullmatch(tagged[1].strip() if tagged else text)):
        return None
    given = [as_number(part.strip()) for part in match[3].split(",")]
    numbers = [each for each in given if each is not None]
    if len(numbers) != len(given) or len(numbers) not in (2, 3):
        return None
    is_whole = match[2] == "range" and all(each % 1 == 0 for each in numbers)
    kind = "randint" if is_whole else "int" if match[1] else "uniform"
    ends = numbers if kind == "uniform" else [each // 1 for each in numbers]
    plain = [int(each) if each % 1 == 0 else each for each in ends]
    settings = dict(zip(("low", "high", "step"), plain, strict=False)) | {"log": bool(tagged)}
    return ForeignRange("Hydra", _decision(kind, settings))


def _by_position(kind: str, arguments: list[Any]) -> Settings:
    names = ["mean", "sd"] if _NORMAL.fullmatch(kind) else ["low", "high"]
    names += ["step"] * (kind.startswith(("q", "discrete")) or kind == "int")
    return dict(zip(["choices"] if _CHOICE.fullmatch(kind) else names, arguments, strict=False))


def _from_exponents(settings: Settings) -> Settings:
    ends = {end: as_number(settings.get(end)) for end in ("low", "high")}
    return settings | {
        end: float(f"{math.exp(power):.4g}") if power is not None and power < 700 else None
        for end, power in ends.items()
    }


def _decision(kind: str, settings: Settings) -> dict[str, Any] | None:
    if _CHOICE.fullmatch(kind):
        items = settings.get("choices")
        return {"choice": list(items)} if isinstance(items, list | tuple) else None
    log = "log" in kind or settings.get("log") is True
    if _NORMAL.fullmatch(kind):
        moments = [as_number(settings.get("mean", 0)), as_number(settings.get("sd", 1))]
        return None if None in moments else {"logNormal" if log else "normal": moments}
    low, high, step = (as_number(settings.get(key)) for key in ("low", "high", "step"))
    if low is None or high is None or not _RANGE.fullmatch(kind) or kind.startswith("inv"):
        return None
    if "int" not in kind or kind == "interval":
        return {"logUniform" if log else "uniform": [low, high, *filter(None, [step])]}
    if kind in ("randint", "lograndint"):  # which leave out their upper end
        high -= 1
    return {"logInt" if log else "int": [low, high, *([step] if step and step != 1 else [])]}


def _plain(name: Any) -> str:
    """`suggest_float`, `FloatDistribution` and `float` are all "float"."""
    return re.sub("^suggest|distribution$", "", str(name).lower().replace("_", ""))


def _is_class(name: Any) -> bool:
    return isinstance(name, str) and name.endswith("Distribution")


def _is_known(kind: str) -> bool:
    return any(pattern.fullmatch(kind) for pattern in (_CHOICE, _NORMAL, _RANGE))
