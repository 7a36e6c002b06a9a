"""The chart's default requests and limits, for what a trial leaves unset."""

from typing import Any

from nasop.api.units import amount

Object = dict[str, Any]


def with_defaults(given: Object, default_requests: Object, default_limits: Object) -> Object:
    """A default of 0 is none. No default puts a request above its limit."""
    requests, limits = dict(given.get("requests") or {}), dict(given.get("limits") or {})
    for name in "cpu", "memory":
        if name in limits:  # Kubernetes takes it for a missing request too
            continue
        request, limit = default_requests.get(name, 0), default_limits.get(name, 0)
        if amount(limit):
            limits[name] = str(max(limit, requests.get(name, 0), key=amount))
        if amount(request):
            ceiling = limits.get(name) or request
            requests.setdefault(name, str(min(request, ceiling, key=amount)))
    return given | {"requests": requests, "limits": limits}
