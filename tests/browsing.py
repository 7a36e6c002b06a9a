"""`nasop ui` as a process, and a real browser that looks at it."""

import re
import signal
import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.testbed.processes import Daemon
from tests.testbed.tools import chromium

MARKUP = "<b>x</b></script><img src=x onerror=\"document.title='run'\">&amp;{{7*7}}"
PATIENCE = 120_000


@contextmanager
def launched(*flags):
    expect.set_options(timeout=PATIENCE)
    # Chromium must not look up its maker's hosts. A name in .test stands for another site.
    rules = "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        options = {"args": [f"--host-resolver-rules={rules}", "--no-proxy-server", *flags]}
        yield playwright.chromium.launch(executable_path=chromium(), **options)


class Server:
    def __init__(self, log, *options, env=None, port=0):
        log.unlink(missing_ok=True)
        command = sys.executable, "-m", "nasop", "ui", "--port", port, *options
        self._daemon, self._log = Daemon(*command, log=log, env=env), log
        found = self._daemon.wait_until(lambda: re.search(r"http://[\d.]+:(\d+)", log.read_text()))
        self.url, self.port = found[0], int(found[1])

    def kill(self):
        self._daemon.kill()

    def interrupt(self):
        """Its exit status after Ctrl-C, and all that it has printed."""
        self._daemon.process.send_signal(signal.SIGINT)
        return self._daemon.process.wait(120), self._log.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        assert "Traceback" not in self._log.read_text(), self._log.read_text()


@contextmanager
def window(browser, server, **options):
    """An error in a script fails the test, and so does a request to any other server."""
    size = {"viewport": {"width": 1280, "height": 2400}}  # so that all charts are drawn
    page, mishaps = browser.new_page(base_url=server.url, **size | options), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", mishaps.append)
    page.on("console", lambda said: "Content Security" in said.text and mishaps.append(said.text))
    page.on("request", lambda sent: sent.url.startswith(server.url) or mishaps.append(sent.url))
    try:
        yield page
    finally:
        page.close()
    assert not mishaps


def settle(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def visit(page, path):
    page.goto(path)
    settle(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def listed_trials(page):
    return page.locator("#trials tbody a")


def drawn_trials(page, chart):
    """Those that a chart has in front, as plotly holds them."""
    read = "chart => chart.data.flatMap(trace => trace.customdata ?? [])"
    return set(page.locator(f"{chart} .chart").first.evaluate(read)) - {None}


def drag(page, chart, across, up):
    """A box, in the units of the chart's axes."""
    area = page.locator(f"{chart} .nsewdrag").first
    area.scroll_into_view_if_needed()
    corner = area.bounding_box()
    pixels = "(chart, [x, y]) => [chart._fullLayout.xaxis.d2p(x), chart._fullLayout.yaxis.d2p(y)]"
    for point, button in zip(zip(across, up, strict=True), ("down", "up"), strict=True):
        x, y = page.locator(f"{chart} .chart").first.evaluate(pixels, point)
        page.mouse.move(corner["x"] + x, corner["y"] + y, steps=3)
        getattr(page.mouse, button)()
