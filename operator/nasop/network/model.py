"""The fields of `model` around its layers. Nothing that they name is imported here."""

from typing import Any

from nasop.api.errors import SpecError, show
from nasop.space.choices import is_module
from nasop.space.syntax import fields_of

_MODEL = "spec.model"
_ADDED = "choices", "encoder", "supernet"  # by nasop, once a worker has built the module


def model_fields(model: Any) -> dict[str, Any]:
    """Those that are not null, with `layers`, `factory` or `pretrained`. Raises SpecError."""
    if not isinstance(model, dict):
        raise SpecError(_MODEL, f"expected a map with layers or factory, not {show(model)}")
    written = {k: v for k, v in model.items() if not (k in _ADDED and is_module(model))}
    fields_of(written, _MODEL, (), ("layers", "factory", "args", "hooks", "pretrained"))
    given = {key: value for key, value in model.items() if value is not None}
    if "pretrained" in given:
        _check_pretrained(given)
    elif "factory" in given:
        if "layers" in given:
            raise SpecError(f"{_MODEL}.factory", "cannot be given together with layers")
        _check_import_path(given["factory"], f"{_MODEL}.factory", "function")
        if not isinstance(args := given.get("args", {}), dict):
            cause = f"expected a map of the factory's keyword arguments, not {show(args)}"
            raise SpecError(f"{_MODEL}.args", cause)
    elif "layers" not in given:
        raise SpecError(f"{_MODEL}.layers", "is required, unless factory names your own network")
    elif "args" in given:
        raise SpecError(f"{_MODEL}.args", "is for a factory, and cannot be given with layers")
    if "hooks" in given:
        _check_import_path(given["hooks"], f"{_MODEL}.hooks", "Name")
    return given


def _check_pretrained(given: dict[str, Any]) -> None:
    if not (isinstance(name := given["pretrained"], str) and name):
        cause = f"expected a model's name, a folder or an s3:// path, not {show(name)}"
        raise SpecError(f"{_MODEL}.pretrained", cause)
    for key in sorted(given.keys() & {"layers", "factory", "args", "hooks"}):
        raise SpecError(f"{_MODEL}.{key}", "cannot be given together with pretrained")


def _check_import_path(value: Any, field: str, example: str) -> None:
    if isinstance(value, str) and _is_import_path(value):
        return
    cause = f'expected an import path such as "package.module:{example}", not {show(value)}'
    if isinstance(value, str) and _is_import_path(meant := _mended(value)):
        cause += f"; did you mean {show(meant)}?"
    raise SpecError(field, cause)


def _is_import_path(text: str) -> bool:
    module, _, name = text.partition(":")
    names = f"{module}.{name}".split(".")
    return all(map(str.isidentifier, names)) and not module.endswith(".py")


def _mended(text: str) -> str:
    """Undoes the usual slips: a file's path, a dot for the colon, spaces, a call."""
    text = text.replace(" ", "").replace("::", ":").removesuffix("()").removeprefix("./")
    if ":" not in text:
        text = ":".join(text.removesuffix(".py").rsplit(".", 1))
    return text.replace(".py:", ":").replace("/", ".")
