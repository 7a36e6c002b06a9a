"""The check of whether Prometheus scrapes the operator."""

import json
import urllib.parse
import urllib.request
from http.client import HTTPException

from nasop.backends.kubernetes.api import ApiError, Object, path_of
from nasop.client.doctor.findings import NO_OPERATOR, Finding, Subject, failed, ok, unknown, warning

# As the Prometheus Operator and the community's chart label their Services.
_SELECTORS = ("operated-prometheus=true", "app.kubernetes.io/name=prometheus")
_NAME_IT = "Give Prometheus's address with --prometheus."


def scraping(subject: Subject, url: str | None) -> Finding:
    if not subject.operator:
        return NO_OPERATOR
    query = f"nasop_operator_info{{operator={json.dumps(subject.operator.settings.name)}}}"
    if url:
        try:
            answers = {"Prometheus": _ask(url, query)}
        except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
            return failed(f"That address gives no answer as Prometheus does: {error}", _NAME_IT)
    elif not (answers := _ask_in_cluster(subject, query)):
        return unknown("No Prometheus was found that you may ask.", _NAME_IT)
    if scraper := next((name for name, series in answers.items() if series), None):
        return ok(f"{scraper} scrapes the operator.")
    return warning(
        f"The operator is not scraped by {' or '.join(answers)}.",
        "With the Prometheus Operator, set monitoring.serviceMonitor.enabled=true, and the labels "
        "that it selects by. Otherwise have it obey the pod's prometheus.io/* annotations.",
    )


def _ask(url: str, query: str) -> list[Object]:
    if not url.startswith(("http://", "https://")):
        raise ValueError("it must begin with http:// or https://")
    address = f"{url.rstrip('/')}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
    with urllib.request.urlopen(address, timeout=20) as response:
        return list(json.load(response)["data"]["result"])


def _ask_in_cluster(subject: Subject, query: str) -> dict[str, list[Object]]:
    """Through the API server's proxy. The answers, by Service."""
    answers = {}
    for selector in _SELECTORS:
        try:
            services = subject.items(path_of("services", None), labelSelector=selector)
        except ApiError:
            continue
        for service in services:
            namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
            for port in service["spec"].get("ports", [])[:1]:
                path = path_of("services", namespace, f"{name}:{port['port']}")
                try:
                    answer = subject.get(f"{path}/proxy/api/v1/query", query=query)
                    answers[f"{namespace}/{name}"] = answer["data"]["result"]
                except (ApiError, KeyError, TypeError):
                    continue
    return answers
