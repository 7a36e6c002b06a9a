"""The operator calls only the hosts that the chart allows, at URLs that Secrets hold."""

import pytest
from yarl import URL

from nasop.controller.webhooks import _admits
from tests.experiments import digits, until_status
from tests.webhooks import listening


def test_a_webhook_is_called_only_at_an_allowed_host_and_mistakes_show_early(
    kube, start_operator, workers, gate
):
    with listening() as hook:
        start_operator({"webhooks": {"allowedHosts": ["127.0.0.1"]}})
        urls = {"url": f"{hook.url}\n", "other": hook.url.replace("127.0.0.1", "localhost")}
        literals = (f"--from-literal={key}={url}" for key, url in urls.items())
        kube.kubectl("create", "secret", "generic", "hook", *literals)
        mistakes = {
            "host": ({"key": "other"}, "localhost is not among the chart's webhooks.allowedHosts"),
            "key": ({"key": "absent"}, 'has no key "absent"'),
            "secret": ({"secretName": "absent"}, "absent does not exist"),
        }
        gate.hold()
        for name, (fields, cause) in mistakes.items():
            kube.apply(digits(name, trials=1, webhook={"secretName": "hook"} | fields))
            until_status(kube, name, lambda s, cause=cause: cause in s["warnings"][0], cause)
        gate.open()
        for name, (_, cause) in mistakes.items():
            assert cause in kube.wait_for_phase(name, "Succeeded")["warnings"][0]
        assert hook.calls == []

        kube.patch("nasx", "key", {"spec": {"webhook": {"key": "url"}}})
        until_status(kube, "key", lambda s: not s["warnings"], "the call")
        [(path, body)] = hook.calls
        assert (path, body["event"], body["namespace"]) == (
            "/hush-hush",
            "succeeded",
            kube.namespace,
        )


@pytest.mark.parametrize(
    ("allowed", "url", "is_admitted"),
    [
        ("hooks.example.com", "https://HOOKS.example.com:8443/a", True),
        ("hooks.example.com", "https://hooks.example.com@other.example/a", False),
        ("hooks.example.com", "https://hooks.example.com.other.example", False),
        ("*.example.com", "https://a.b.example.com", True),
        ("*.example.com", "https://anexample.com", False),
        ("example.com:443", "https://example.com", True),
        ("example.com:443", "http://example.com", False),
    ],
)
def test_which_urls_an_allowed_host_admits(allowed, url, is_admitted):
    assert _admits(allowed, URL(url)) == is_admitted
