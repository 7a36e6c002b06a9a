"""Finds the URL of an experiment's webhook, if the administrator allows its host."""

from yarl import URL

from nasop.api.spec import Webhook
from nasop.backends.kubernetes.api import Api
from nasop.controller.secrets import NoSecret, read_secret
from nasop.engine.reconcile import WebhookError, read_url


async def find_webhook(api: Api, namespace: str, hosts: list[str], settings: Webhook) -> URL:
    """Raises WebhookError, or ApiError if it should be tried again."""
    name = f"the Secret {namespace}/{settings.secret_name}"
    try:
        values = await read_secret(api, namespace, settings.secret_name)
    except NoSecret as error:
        raise WebhookError(f"{name} {error}") from None
    if settings.key not in values:
        raise WebhookError(f'{name} has no key "{settings.key}"')
    url = read_url(values[settings.key], name)
    if not any(_admits(allowed.lower(), url) for allowed in hosts):
        raise WebhookError(f"{url.host} is not among the chart's webhooks.allowedHosts")
    return url


def _admits(allowed: str, url: URL) -> bool:
    host, _, port = allowed.partition(":")
    actual = url.raw_host or ""
    matches = actual.endswith(host[1:]) if host.startswith("*.") else actual == host
    return matches and port in ("", str(url.port))
