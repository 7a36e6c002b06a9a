"""The UI with only a kubeconfig, against a real API server, operator and S3."""

from playwright.sync_api import expect

from nasop.api.base import STOP_ANNOTATION
from tests.browsing import Server, press, window
from tests.experiments import digits


def test_it_follows_and_steers_a_cluster(browser, kube, operator, workers, gate, tmp_path):
    gate.hold(1)
    kube.apply(digits("api", parallel=1, trials=3), digits("wrong", storage={"url": "/folder"}))
    where = "--kubeconfig", kube.kubeconfig
    with Server(tmp_path / "ui.log", *where) as server, window(browser, server) as page:
        page.goto("/")
        page.locator(f"a[href='/runs/{kube.namespace}/wrong/1']").click()
        expect(page.locator("#head")).to_contain_text("must be s3://bucket/prefix")
        expect(page.locator("#empty")).to_contain_text("kubectl describe")
        page.go_back()
        page.locator(f"a[href='/runs/{kube.namespace}/api/1']").click()
        states = page.locator("#trials .state")
        expect(states).to_have_text(["Succeeded", "Running"])

        press(page, "Stop")
        expect(page.locator("h1")).to_have_text("api Stopped")
        assert STOP_ANNOTATION in kube.get("nasexperiment", "api")["metadata"]["annotations"]
        press(page, "Resume")
        expect(states).to_have_text(["Succeeded", "Running"])
        page.locator("#trial-1").click()
        page.once("dialog", lambda dialog: dialog.accept())
        press(page, "Stop this trial")
        expect(page.locator("h1")).to_have_text("Trial 1 Pruned")
        gate.open()
        page.go_back()
        expect(page.locator("h1")).to_have_text("api Succeeded")
        page.locator("#trial-1").click()
        press(page, "Retry")
        page.go_back()
        expect(page.locator("#trials")).to_contain_text("retry of 1")

        # The buttons act on an experiment's current run, so an earlier one has none.
        kube.patch("nasexperiment", "api", {"spec": {"run": "2"}})
        expect(page.locator("#add")).to_have_count(0)
        expect(states).to_have_count(4)
        assert server.interrupt() == (0, f"Open {server.url}/ in a browser. Ctrl-C ends it.\n")
