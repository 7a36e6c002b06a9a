"""The report, in a real browser."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from nasop.store import open_store
from tests.browsing import MARKUP
from tests.large_run import write_run
from tests.local.laptop import GATED, program

pytestmark = pytest.mark.xdist_group("browser")

CHARTS = {"progress", "curves", "importance", "front-0", "parallel", "timeline"}
CHARTS |= {"slice-0", "slice-1", "contour"}


@pytest.fixture
def open_report(browser, laptop):
    """Any error in the page fails the test, and so does any request but that for the file."""
    page, mishaps = browser.new_page(offline=True), []
    page.set_default_timeout(120_000)
    page.on("pageerror", mishaps.append)
    page.on("console", lambda message: message.type == "error" and mishaps.append(message.text))
    page.on(
        "request", lambda request: request.url.endswith("/demo.html") or mishaps.append(request)
    )

    def open_it():
        assert laptop.on_store("report", "demo") == "demo.html\n"
        page.goto((laptop.folder / "demo.html").as_uri())
        page.wait_for_selector("body.drawn")
        return page

    yield open_it
    page.close()
    assert not mishaps


def drawn_charts(page):
    return {chart.get_attribute("id") for chart in page.locator(".chart:has(.trace)").all()}


def test_every_chart_is_drawn_and_users_text_stays_text(laptop, open_report):
    source = f"""
    if number == 3:
        sys.exit({MARKUP!r})
    for step in 1, 2, 3:
        print(json.dumps({{"<i>loss</i>": params["x"] + 1 / step, "size": 1 - params["x"]}}))
    """
    objectives = [{"metric": name, "direction": "minimize"} for name in ("<i>loss</i>", "size")]
    parameters = {"x": {"uniform": [0, 1]}, "text": {"choice": [MARKUP, "<br>plain"]}}
    secret = {"env": [{"name": "TOKEN", "value": "hunter2"}]}
    laptop.run(program(source, 22, objectives=objectives, parameters=parameters, trial=secret))
    page = open_report()

    assert drawn_charts(page) == CHARTS
    expect(page.locator("#curves .ytitle")).to_have_text("<i>loss</i>")
    expect(page.locator("#parallel .annotation-text", has_text="<br>plain")).to_have_count(1)
    expect(page.locator("#failures")).to_contain_text("Crashed")
    expect(page.locator("#failures pre")).to_contain_text(MARKUP)
    expect(page.locator("#importance .ytick").last).to_have_text("x")
    assert page.locator("main img, main b, main i").count() == 0
    assert page.title() == "demo: a search with nasop"
    assert "hunter2" not in page.content()


@pytest.mark.thorough
def test_a_search_that_has_no_score_yet_and_one_that_runs_have_reports(laptop, open_report):
    running = laptop.start(program(f"mark(f'up-{{number}}')\nwait_for('step')\n{GATED}"))
    laptop.marked(running, "up-0")
    expect(open_report().locator("main")).to_contain_text("No trial has a score yet.")
    laptop.allow("step")
    running.until(lambda: all(trial["step"] for trial in laptop.trials()), "a step of each")
    page = open_report()
    expect(page.locator("h1")).to_have_text("demo Running")
    assert {"curves", "timeline"} <= drawn_charts(page)


@pytest.mark.thorough
def test_ten_thousand_trials_make_a_page_that_can_be_mailed_and_hovered_over(laptop, open_report):
    with ThreadPoolExecutor() as elsewhere:  # playwright has this thread's event loop
        elsewhere.submit(write_run, open_store(laptop.store), "demo", 10_000).result()
    page = open_report()
    assert drawn_charts(page) == CHARTS | {"slice-2"}
    assert (laptop.folder / "demo.html").stat().st_size < 10e6
    expect(page.locator(".facts")).to_contain_text("10,000")
    page.locator("#progress .point").last.hover(force=True)
    expect(page.locator("#progress .hovertext")).to_contain_text("_kind=", timeout=60_000)
