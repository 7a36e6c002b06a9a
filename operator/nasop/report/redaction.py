"""A spec without what must not be passed around."""

from typing import Any


def without_variables(value: Any) -> Any:
    """People do put tokens into `env`."""
    if isinstance(value, list):
        return [without_variables(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(variables := value.get("env"), list):
        hidden = [
            v | {"value": "…"} if isinstance(v, dict) and "value" in v else v for v in variables
        ]
        value = value | {"env": hidden}
    return {key: without_variables(item) for key, item in value.items()}
