"""How many GPUs a namespace's ResourceQuotas leave to its experiments."""

from collections import deque
from dataclasses import dataclass

from nasop.api.units import amount
from nasop.backends.kubernetes.api import Object

# A quota goes on counting a pod for a moment, which must not pass for somebody else's.
_READINGS = 3


@dataclass(frozen=True)
class Quota:
    gpus: float
    description: str


class QuotaReader:
    def __init__(self, resource: str) -> None:
        self._key = f"requests.{resource}"
        self._others: dict[str, deque[float]] = {}  # by quota: the GPUs of other pods

    def read(self, quotas: list[Object], ours: float) -> Quota | None:
        """The tightest. One with scopes may not hold for trials, and is left to Kubernetes."""
        found, others = [], {}
        for quota in quotas:
            name, spec = quota["metadata"]["name"], quota.get("spec", {})
            hard = spec.get("hard", {}).get(self._key)
            if hard is None or spec.get("scopes") or spec.get("scopeSelector"):
                continue
            used = amount(quota.get("status", {}).get("used", {}).get(self._key, 0))
            others[name] = self._others.get(name, deque(maxlen=_READINGS))
            others[name].append(max(0.0, used - ours))
            text = f"The ResourceQuota {name} allows {hard} of {self._key}"
            text += f", and other pods hold {taken:g}" if (taken := min(others[name])) else ""
            found.append(Quota(max(0.0, amount(hard) - taken), text))
        self._others = others
        return min(found, key=lambda quota: quota.gpus, default=None)
