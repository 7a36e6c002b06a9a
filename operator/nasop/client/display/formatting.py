"""Values, networks and configs as one line of plain text each."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from nasop.engine.util import printable
from nasop.network.genotypes import SUPERNET, genotypes_in, notation
from nasop.results import leaves
from nasop.space.cells import FAMILIES
from nasop.space.choices import CHOICES, is_module

_SHORT_KINDS = {"flatten": "", "dense": "", "batchNorm": "bn", "dropout": "drop"}
_UNNAMED = ("units", "filters", "rate")


def as_text(value: Any, digits: int = 6) -> str:
    if isinstance(value, float):
        rounded = float(f"{value:.{digits}g}")
        # 1250 rather than 1.25e+03, and 0.1 rather than 0.10000000000000001
        return f"{rounded:g}" if digits <= 6 else repr(rounded).removesuffix(".0")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return printable(text).replace("\n", "\\n")


def as_size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{count} B"


def pairs(values: Mapping[str, Any], digits: int = 6) -> str:
    return " ".join(f"{as_text(path)}={as_text(value, digits)}" for path, value in leaves(values))


def parameter_pairs(values: Mapping[str, Any], digits: int = 6) -> str:
    """With the point of 1.0, which tells a program a share from a count."""
    exact = {
        path: str(value) if isinstance(value, float) and value.is_integer() else value
        for path, value in leaves(values)
    }
    return pairs(exact, digits)


def network(config: Mapping[str, Any]) -> str:
    """As in `flatten > dense(64) > relu > dense(10)`. Empty for a user's program."""
    return _chain(config.get("model", {}), is_short=False)


def summarize_configs(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """A short line for each config: its network, and the values that set it apart."""
    settings = [
        dict(leaves(config.get("parameters") or {})) | dict(leaves(config.get("training") or {}))
        for config in configs
    ]
    paths = {path for own in settings for path in own}
    varying = {path for path in paths if len({as_text(own.get(path), 17) for own in settings}) > 1}
    lines = []
    for config, own in zip(configs, settings, strict=True):
        varied = {
            path.removeprefix("optimizer.") if "model" in config else path: value
            for path, value in own.items()
            if path in varying
        }
        layers = _chain(config.get("model", {}), is_short=True)
        lines.append(f"{layers}  {parameter_pairs(varied, 3)}".strip() or parameter_pairs(own, 3))
    return lines


def _chain(model: Mapping[str, Any], is_short: bool) -> str:
    if is_module(model):
        values = (model.get("args") or {}) | model.get(CHOICES, {})
        words = [pairs(values, 3), SUPERNET * (SUPERNET in model)]
        return _call(as_text(model.get("factory") or model["pretrained"]), " ".join(words).strip())
    layers = (_layer(layer, is_short) for layer in model.get("layers") or [])
    return ("-" if is_short else " > ").join(filter(None, layers))


def _layer(layer: Mapping[str, Any], is_short: bool) -> str:
    [(kind, settings)] = layer.items()
    if not isinstance(settings, dict):
        return as_text(settings or kind)
    if kind in FAMILIES:
        cells = "".join(notation(*found) for found in genotypes_in(layer)) or SUPERNET
        sizes = pairs({k: v for k, v in settings.items() if k not in ("genotype", SUPERNET)})
        return _call(kind, f"{sizes} {cells}".strip())
    if kind in ("residual", "concat"):
        chains = settings.get("branches") or [settings.get("layers") or []]
        chains = [*chains, *filter(None, [settings.get("shortcut")])]
        lists = (chain if isinstance(chain, list) else [chain] for chain in chains)
        texts = (_chain({"layers": layers}, is_short) or "input" for layers in lists)
        return _call(kind, " | ".join(texts))
    main = [as_text(settings[name], 3) for name in _UNNAMED if name in settings]
    others = {name: value for name, value in sorted(settings.items()) if name not in _UNNAMED}
    if is_short:
        return _call(_SHORT_KINDS.get(kind, kind) + " ".join(main), pairs(others, 3))
    return _call(kind, " ".join(filter(None, [*main, pairs(others, 3)])))


def _call(name: str, arguments: str) -> str:
    return f"{name}({arguments})" if arguments else name
