"""How soon the UI shows a large run: `python -m benchmarks.ui [--optuna-dashboard PROGRAM]`.

The run is made up, and the peer is given the same trials. docs/ui.md has the last results.
"""

import argparse
import math
import statistics
import tempfile
import urllib.request
from collections import defaultdict
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend
from playwright.sync_api import TimeoutError as TooSlow

from benchmarks.common import show
from nasop.results import find_run
from nasop.store import open_store
from tests.browsing import PATIENCE, Server, launched, settle
from tests.large_run import write_run
from tests.testbed.processes import Daemon, free_port

STATES = {"Succeeded": "COMPLETE", "Pruned": "PRUNED", "Failed": "FAIL"}
FILTERS = "kind=a", "loss<0.5", "units>300, lr<0.001", "state=Failed", "kind=b"
HAS_CHART = "document.querySelector('.scatterlayer .point')"
HAS_ROWS = "document.querySelectorAll('tbody tr').length >= 25"
# Milliseconds from the last key or click, or from the start of loading, to the paint that shows it.
CLOCK = """
  window.began = 0;
  for (const kind of ["keydown", "mousedown"]) {
    addEventListener(kind, (event) => (began = event.timeStamp), true);
  }
  window.watch = (name, holds) => {
    window[name] = 0;
    const record = () => (window[name] = performance.now() - began);
    const check = () => (holds() ? setTimeout(record) : requestAnimationFrame(check));
    requestAnimationFrame(check);
  };
"""


def write_study(run, file, curves):
    """In a journal file, which Optuna reads sooner than SQLite."""
    space = {
        "lr": optuna.distributions.FloatDistribution(1e-5, 1e-1, log=True),
        "units": optuna.distributions.IntDistribution(8, 512),
        "kind": optuna.distributions.CategoricalDistribution("abc"),
    }
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(file)))
    study = optuna.create_study(study_name="big", storage=storage)
    for trial in run.state.trials:
        copy = optuna.trial.create_trial(
            state=optuna.trial.TrialState[STATES[trial.state]],
            value=None if trial.state == "Failed" else trial.metrics["loss"],
            params=trial.decisions,
            distributions=space,
            intermediate_values=dict(run.curve_of(trial)) if curves else {},
        )
        copy.datetime_start = datetime.fromtimestamp(trial.spans[0].started)
        copy.datetime_complete = datetime.fromtimestamp(trial.ended)
        study.add_trial(copy)


@contextmanager
def peer_server(program, file):
    port = free_port()
    daemon = Daemon(program, file, "--port", port, "--quiet", log=file.with_suffix(".out"))

    def answers():
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/dashboard").status
        return None

    try:
        daemon.wait_until(answers)
        yield f"http://127.0.0.1:{port}"
    finally:
        daemon.kill()


@contextmanager
def first_visit(browser, url):
    """With an empty cache."""
    with browser.new_page(viewport={"width": 1280, "height": 1000}) as page:
        page.set_default_timeout(PATIENCE)
        page.add_init_script(
            f"{CLOCK} watch('rows', () => {HAS_ROWS}); watch('chart', () => {HAS_CHART});"
        )
        page.goto(url, wait_until="commit")
        yield page


def milliseconds(page, name):
    try:
        return page.wait_for_function(f"() => window.{name}", polling=200).json_value()
    except TooSlow:
        return math.inf


def watch_text(page, selector):
    text = f"document.querySelector({selector!r}).textContent"
    page.evaluate(f"() => {{ const old = {text}; watch('answer', () => {text} !== old) }}")


def time_ours(browser, folder, times):
    with (
        Server(folder / "ui.log", "--store", folder / "store") as server,
        first_visit(browser, f"{server.url}/runs/default/big/1") as page,
    ):
        times["First table"].append(milliseconds(page, "rows"))
        times["First chart"].append(milliseconds(page, "chart"))
        for condition in FILTERS:
            settle(page)
            page.locator("#filter").select_text()
            page.keyboard.type(condition, delay=100)
            watch_text(page, ".dt-info")
            page.evaluate(
                "() => watch('drawn', () => answer && !document.querySelector('[aria-busy=true]'))"
            )
            page.keyboard.press("Enter")
            times["A filter, in the table"].append(milliseconds(page, "answer"))
            times["A filter, in the charts too"].append(milliseconds(page, "drawn"))


def time_peer(browser, program, file, times):
    """Its chart and its table are on two pages, each of which gets a fresh server."""
    with (
        peer_server(program, file) as url,
        first_visit(browser, f"{url}/dashboard/studies/0") as page,
    ):
        times["First chart"].append(milliseconds(page, "chart"))
    with (
        peer_server(program, file) as url,
        first_visit(browser, f"{url}/dashboard/studies/0/smartSelection") as page,
    ):
        times["First table"].append(milliseconds(page, "rows"))
        page.locator("th", has_text="Param kind").locator("button").click()
        for choice in "aab":
            page.wait_for_timeout(3000)  # for it to come to rest
            watch_text(page, ".MuiTablePagination-displayedRows")
            page.get_by_role("menuitem", name=choice).click()
            times["A filter, in the table"].append(milliseconds(page, "answer"))


def summary(times):
    if math.isinf(median := statistics.median(times)):
        return f"over {PATIENCE:,} ms"
    return f"{median:,.0f} ms ({min(times):,.0f} to {max(times):,.0f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optuna-dashboard", metavar="PROGRAM", help="from a venv of its own")
    parser.add_argument("--curves", action="store_true", help="give the peer the steps too")
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    options, ours, peer = parser.parse_args(), defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_run(root := open_store(folder / "store"), "big", options.trials)
        if options.optuna_dashboard:
            write_study(find_run(root, "default", "big"), folder / "study.log", options.curves)
        # Without a GPU, the peer's parallel coordinates would take minutes. Ours use no WebGL.
        with launched("--disable-3d-apis") as browser:
            for _ in range(options.rounds):
                time_ours(browser, folder, ours)
                if options.optuna_dashboard:
                    time_peer(browser, options.optuna_dashboard, folder / "study.log", peer)
    for measure, times in ours.items():
        show(measure, summary(times))
        if theirs := peer[measure]:
            ratio = statistics.median(theirs) / statistics.median(times)
            show("  optuna-dashboard", f"{summary(theirs)}, {ratio:.1f} times as long")


if __name__ == "__main__":
    main()
