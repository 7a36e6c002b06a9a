"""Which of a script's options to search, and over what: a guess from its name and default."""

import math
import re
from typing import Any

from nasop.client.init.options import Option
from nasop.client.init.source import UNKNOWN

Decision = dict[str, list[Any]]

# These choose the data, the way of scoring or the machine. To search them would flatter the score.
_SETTINGS = re.compile(
    r"\b(test|val|valid|validation|eval|split|holdout|fold|folds|cv|seed|data|dataset|task|mode"
    r"|phase|stage|command|cmd|action|metric|scoring|device|devices|gpu|gpus|cuda|backend|workers"
    r"|threads|jobs|rank|port|log|logging|logger|loglevel|verbose|verbosity|print|report|save"
    r"|resume|format|interval|freq|every|timeout|time|sleep|delay|seconds|tol|tolerance|input"
    r"|output|in|out|classes|image|img|vocab|epochs?|precision|dtype|subset|samples?(?! leaf)|noise"
    r"|train (size|frac|fraction|ratio))\b"
)
_LEARNING_RATE = re.compile(r"\b(lr|learning ?rate|eta)$|^(lr|learning ?rate) init")
_SHARES = re.compile(r"sample|ratio|frac|prob|\bp\b|gamma|decay|features|beta|lambda|keep|factor")
_WIDTHS = re.compile(
    r"batch ?size|\b(batch|bs|hidden|nhid|units|neurons|width|dim|channels|filters|embed(ding)?"
    r"|emsize|estimators|trees|leaves)\b"
)
_COUNTS = re.compile(r"\b(n?layers|depth|blocks|neighbou?rs|k|leaf)\b")
_TECHNIQUES = re.compile(
    r"nesterov|amsgrad|batch ?norm|layer ?norm|augment|residual|bidirectional|\b(bn|bias|ema)\b"
)
_MOST_CHOICES = 100


def decision_for(option: Option) -> Decision | None:
    """None leaves the option at the script's default."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", f"{option.title} ").strip().lower()
    if _SETTINGS.search(words) or option.nargs or option.group or option.is_conditional:
        return None
    if option.is_switch:
        return {"choice": [False, True]} if option.flag and _TECHNIQUES.search(words) else None
    if option.action != "store" or option.choices is UNKNOWN or option.type == "bool":
        return None
    if option.choices is not None:
        return _choice(option)
    default = _number(option.default)
    if option.type in ("", "str"):  # the script would get text where its default is a number
        return None
    kind = option.type if option.type in ("int", "float") else type(option.default).__name__
    if kind == "float":
        return _floats(words, default)
    return _integers(words, default) if kind == "int" else None


def _choice(option: Option) -> Decision | None:
    """argparse compares the converted text with the choices, so each must come back as it is."""
    kinds = {"": (str,), "str": (str,), "lower": (str,), "int": (int,), "float": (int, float)}
    values = [each for each in option.choices if type(each) in kinds.get(option.type, ())]
    values = list(dict.fromkeys(values))
    return {"choice": values} if 1 < len(values) <= _MOST_CHOICES else None


def _number(default: Any) -> float | None:
    try:
        return number if math.isfinite(number := float(default)) else None
    except (TypeError, ValueError):
        return None


def _floats(words: str, default: float | None) -> Decision | None:
    if default is not None and default < 0:  # which commonly means "off"
        return None
    if _LEARNING_RATE.search(words):
        return _between("logUniform", *((default / 10, default * 10) if default else (1e-4, 0.1)))
    if "drop" in words:
        return _between("uniform", 0, max(0.5, default or 0))
    if "momentum" in words and (default or 0) <= 0.99:
        return _between("uniform", min(0.5, default or 0.5), 0.99)
    if not default:
        if re.search(r"weight ?decay|\b(wd|l1|l2)\b", words):
            return _between("logUniform", 1e-6, 1e-2)
        return None if default is None else _between("uniform", 0, 0.2 if "smooth" in words else 1)
    if default < 0.1:
        return _between("logUniform", default / 10, default * 10)
    if default < 1:  # it may be a probability, so it stays below 1
        return {"uniform": [_rounded(default / 2), round((1 + default) / 2, 12)]}
    if default == 1 and _SHARES.search(words):
        return _between("uniform", 0.5, 1)
    return _between("logUniform", default / 4, default * 4)


def _integers(words: str, default: float | None) -> Decision | None:
    size = int(default) if default and default > 0 else None
    if _WIDTHS.search(words):
        # Halving and doubling keep a width divisible, as by a number of heads.
        return {"choice": sorted({max(1, size // 2), size, size * 2}) if size else [32, 64, 128]}
    if _COUNTS.search(words):
        if not size:
            return {"int": [1, 4] if "layers" in words else [2, 10]}
        return {"int": [max(1, size // 2), size * 2]}
    return None


def _between(kind: str, low: float, high: float) -> Decision:
    return {kind: [_rounded(low), _rounded(high)]}


def _rounded(value: float) -> float:
    return float(f"{value:.3g}") if value else 0
