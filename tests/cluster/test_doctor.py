"""`nasop doctor` on a sound installation."""

from tests.experiments import nasop


def test_it_finds_nothing_wrong_and_finds_prometheus_by_its_service(release):
    def results():
        lines = nasop("doctor", "-n", release.namespace, env=release.env).stdout.splitlines()
        return {line[9:24].strip(): line[:9].strip() for line in lines if line[0] != " "}

    label = "operated-prometheus=true"
    with release.prometheus() as prometheus:
        release.kubectl("label", "pod", "prometheus", label)
        release.kubectl("expose", "pod", "prometheus", "--port=9090")
        try:
            release.until(lambda: prometheus.query("nasop_operator_info"), "a scrape")
            found = release.until(
                lambda: (r := results())["Prometheus"] == "ok" and r, "the Service"
            )
        finally:
            release.kubectl("delete", "service", "prometheus")
        named = nasop(
            "doctor", "-n", release.namespace, "--prometheus", prometheus.url, env=release.env
        )
    assert (len(found), set(found.values())) == (11, {"ok"})
    assert "Prometheus scrapes the operator" in named.stdout
