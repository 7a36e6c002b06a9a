"""Reads a Secret of an experiment's own namespace."""

import base64

from nasop.backends.kubernetes.api import Api, ApiError, path_of


class NoSecret(Exception):
    """Its message follows the Secret's name."""


async def read_secret(api: Api, namespace: str, name: str) -> dict[str, str]:
    """Raises NoSecret, or ApiError if none can say."""
    try:
        secret = await api.call("GET", path_of("secrets", namespace, name))
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        raise NoSecret("does not exist" if error.status == 404 else "may not be read") from None
    data = secret.get("data") or {}
    return {key: base64.b64decode(text).decode(errors="replace") for key, text in data.items()}
