"""The UI and `nasop compare` on searches that have ended."""

import json
import os
import re
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.browsing import (
    MARKUP,
    Server,
    drag,
    drawn_trials,
    listed_trials,
    press,
    settle,
    visit,
    window,
)
from tests.local.laptop import Laptop, program
from tests.testbed.processes import run

pytestmark = pytest.mark.xdist_group("browser")

RUN = "/runs/default/demo/1"
LOSS = "<i>loss</i>"
SOURCE = f"""
import math
print({MARKUP!r})
if number == 3:
    sys.exit({MARKUP!r})
luck = int(sys.argv[2]) % 1000 / 1e5
for step in 1, 2, 3:
    loss = math.log10(params["rate"]) + 4 + params["x"] / 100 + 1 / step + luck
    print(json.dumps({{{LOSS!r}: loss, "speed": step * number}}))
"""


def search(trials, token, **fields):
    parameters = {
        "rate": {"logUniform": [1e-4, 1e-1]},
        "x": {"uniform": [0, 1]},
        "<u>text</u>": {"choice": [MARKUP, "<br>plain"]},
    }
    objectives = [{"metric": LOSS, "direction": "minimize"}]
    trial = {"env": [{"name": "TOKEN", "value": token}]}
    spec = program(SOURCE, trials, 3, trial, objectives=objectives, parameters=parameters, **fields)
    spec["trial"]["command"].append("${trial.seed}")
    return spec


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    with Laptop(tmp_path_factory.mktemp("ui")) as laptop:
        laptop.run(search(2, "hunter3", run="0"))
        laptop.run(search(30, "hunter2"))
        yield laptop


@pytest.fixture(scope="module")
def trials(searched):
    return searched.trials()


@pytest.fixture(scope="module")
def server(searched):
    with Server(searched.folder / "ui.log", "--store", searched.store, env=searched.env) as started:
        yield started


@pytest.fixture
def page(browser, server):
    with window(browser, server) as opened:
        yield opened


def expect_listed(page, trials):
    expect(listed_trials(page)).to_have_text([str(trial["number"]) for trial in trials])


def best_first(trials):
    return sorted((t for t in trials if t["metrics"]), key=lambda trial: trial["metrics"][LOSS])


def test_the_list_shows_each_runs_progress_and_trouble_and_leads_to_the_failures(page):
    visit(page, "/")
    expect(page.locator("tbody tr")).to_have_text(
        [re.compile(r"run 0\s+Succeeded\s+2\s+100%"), re.compile(r"run 1\s+Succeeded\s+30\s+100%")]
    )
    page.get_by_role("link", name="1 Crashed").click()
    expect(listed_trials(page)).to_have_text(["3"])


def test_the_table_sorts_filters_and_pages_and_the_url_holds_all_that(page, trials):
    visit(page, RUN)
    expect_listed(page, best_first(trials)[:25])
    by_x = sorted(trials, key=lambda trial: trial["decisions"]["x"])
    header = page.locator("#trials th", has_text=re.compile("^x$"))
    header.click()
    expect_listed(page, by_x[:25])
    header.click()
    expect_listed(page, by_x[::-1][:25])
    page.get_by_role("link", name="Next").click()
    expect_listed(page, by_x[::-1][25:])
    page.reload()
    expect_listed(page, by_x[::-1][25:])

    page.fill("#filter", "state=Succeeded, x<0.5")
    press(page, "Filter")
    chosen = [t for t in by_x[::-1] if t["decisions"]["x"] < 0.5 and t["number"] != 3]
    expect_listed(page, chosen)
    settle(page)
    assert drawn_trials(page, "#history") == {trial["number"] for trial in chosen}
    page.go_back()
    expect_listed(page, by_x[::-1][25:])
    expect(page.locator("#filter")).to_have_value("")

    page.fill("#filter", "rat<1")
    press(page, "Filter")
    expect(page.locator("#selection")).to_contain_text('no trial has "rat"; did you mean "rate"?')
    page.fill("#filter", "x>5")
    press(page, "Filter")
    expect(page.locator("#trials")).to_contain_text("No trial is selected.")


def test_a_box_in_one_chart_selects_in_all_and_in_the_table(page, trials):
    ranked = best_first(trials)
    rates = sorted(trial["decisions"]["rate"] for trial in ranked)
    # The box's sides lie in wide gaps, so that a pixel decides nothing.
    low, high = (
        max((b / a, (a * b) ** 0.5) for a, b in pairwise(part))[1]
        for part in (rates[2:10], rates[15:-2])
    )
    inside = [trial for trial in ranked if low < trial["decisions"]["rate"] < high]
    numbers = {trial["number"] for trial in inside}
    visit(page, f"{RUN}/decisions")
    drag(page, "#slices", (low, high), (ranked[0]["metrics"][LOSS], ranked[-1]["metrics"][LOSS]))
    expect_listed(page, inside)
    for tab, charts in {
        "Decisions": ["#contour", "#parallel", "#slices"],
        "Curves": ["#curves"],
        "Timeline": ["#timeline", "#progress"],
        "Overview": ["#history", "#front-0"],
    }.items():
        page.get_by_role("link", name=tab).click()
        settle(page)
        assert [drawn_trials(page, chart) for chart in charts] == [numbers] * len(charts)

    page.get_by_role("link", name="Decisions").click()
    settle(page)
    axis = page.locator("#parallel .xtick").all_text_contents().index("<u>text</u>")
    drag(page, "#parallel", (axis - 0.04, axis + 0.04), (0.9, 1.03))  # around its upper value
    expect_listed(page, [t for t in ranked if t["decisions"]["<u>text</u>"] == "<br>plain"])
    page.get_by_role("link", name="Show all").click()
    expect_listed(page, ranked[:25])


def test_importance_advice_and_the_curves_of_any_metric_are_shown(page):
    visit(page, RUN)
    expect(page.locator("#advice")).to_contain_text("spec.parameters.rate")
    visit(page, f"{RUN}/decisions")
    expect(page.locator("#importance .ytick").last).to_have_text("rate")
    page.get_by_label("Up").select_option("<u>text</u>")
    expect(page.locator("#contour .ytitle")).to_have_text("<u>text</u>")
    visit(page, f"{RUN}/curves?filter=number%3D5")
    page.get_by_label("Metric").select_option("speed")
    expect(page.locator("#curves .ytitle")).to_have_text("speed")
    read = "chart => chart.data.find(trace => trace.customdata).y"
    assert page.locator("#curves .chart").evaluate(read) == [5, 10, 15, None]
    page.get_by_label("Log scale").click()
    page.wait_for_function("() => document.querySelector('.chart').layout.yaxis.type === 'log'")


def test_a_dot_opens_its_trial_whose_command_gives_the_same_score(page, searched, trials):
    visit(page, f"{RUN}?filter=number%3D7")
    dot = page.locator("#history .trace").nth(-2).locator(".point")
    dot.hover(force=True)
    expect(page.locator("#history .hovertext")).to_contain_text("7_")
    dot.click(force=True)
    expect(page.locator("h1")).to_have_text("Trial 7 Succeeded")
    expect(page.locator("#curves h2")).to_have_text([LOSS, "speed"])
    expect(page.locator("#attempts")).to_contain_text("Trial 7 started in worker 7.")
    alone, as_experiment = page.locator("#reproduce pre").all_text_contents()
    printed = run("sh", "-c", alone, cwd=searched.folder).stdout.splitlines()
    assert json.loads(printed[-1]) == trials[7]["metrics"]
    manifest = searched.nasop(*as_experiment.split()[1:], "--dry-run")
    assert f"x: {trials[7]['decisions']['x']}" in manifest


def test_users_text_stays_text_and_variables_stay_hidden(page):
    both = "/compare?a=default/demo/1&b=default/demo/0"
    views = ["/details", "/decisions", f"/curves?filter={MARKUP}&metric={MARKUP}", "/trials/3"]
    for path in both, *(RUN + view for view in views):
        visit(page, path)
        assert "<b>x</b>" in page.locator("main").text_content()
        assert page.locator("main :is(img, b, i, u, br, script)").count() == 0
        assert page.title().endswith("· nasop")
        assert "hunter" not in page.content()
    expect(page.locator("#ending")).to_contain_text(f"Exited with status 1. {MARKUP}")
    expect(page.locator("#log pre")).to_have_text(f"{MARKUP} {MARKUP}")


def test_two_trials_and_two_runs_are_compared(page, trials):
    first, second = (trial["number"] for trial in best_first(trials)[:2])
    visit(page, RUN)
    for number in first, second:
        page.get_by_label(f"Compare trial {number}", exact=True).check()
    page.get_by_role("link", name=f"Compare trials {first} and {second}").click()
    different = page.locator("#differences > table")
    expect(different.locator("tr", has_text="seed").locator("td")).to_have_text(
        [str(trials[number]["seed"]) for number in (first, second)]
    )
    expect(different).not_to_contain_text("state")
    expect(page.locator("#curves .chart").first.locator(".trace")).to_have_count(2)

    for side in "ab":
        page.fill(f"[name=trial-{side}]", "")
    page.select_option("[name=a]", "default/demo/0")
    press(page, "Compare")
    expect(different.locator("tr", has_text="budget.trials").locator("td")).to_have_text(
        ["2", "30"]
    )
    page.fill("[name=trial-a]", "9")
    press(page, "Compare")
    expect(page.get_by_role("alert").filter(has_text="has no trial 9")).to_be_visible()


def test_the_terminal_compares_too(searched, trials):
    printed = searched.on_store("compare", "demo/0", "demo")
    assert re.search(r"^\s+demo/0\s+demo/1$", printed, re.MULTILINE)
    assert re.search(r"budget\.trials\s+2\s+30\n", printed)
    assert re.search(r"TOKEN\.value\s+…\s+…\n", printed)
    assert "budget.parallel" not in printed
    assert "hunter" not in searched.on_store("compare", "demo/0", "demo", "-o", "json")

    found = json.loads(searched.on_store("compare", "demo:3", "demo", "-o", "json"))
    best = best_first(trials)[0]
    assert (found["a"], found["b"]) == ("demo/1:3", f"demo/1:{best['number']}")
    rows = {row["name"]: (row["a"], row["b"], row["differs"]) for row in found["rows"]}
    assert rows[LOSS] == (None, best["metrics"][LOSS], True)
    assert rows["attempts"] == (1, 1, False)
    assert "has no trial 30" in searched.on_store("compare", "demo:1", "demo:30", status=2)
    assert "NAME:TRIAL" in searched.on_store("compare", "demo:one", "demo", status=2)


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(150):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab does not reach {target}")


def test_it_works_by_keyboard_in_a_narrow_dark_window(browser, server, trials):
    size = {"width": 360, "height": 700}
    with window(browser, server, viewport=size, color_scheme="dark") as page:
        page.goto("/")
        tab_to(page, page.get_by_role("link", name="demo").last)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("demo Succeeded")
        page.keyboard.type("/number>=10\n")
        expect_listed(page, best_first(trials[10:]))
        tab_to(page, page.locator("#trials th [tabindex='0']").first)
        page.keyboard.press("Enter")
        expect_listed(page, trials[10:])
        assert page.evaluate("() => document.documentElement.scrollWidth") == size["width"]
        tab_to(page, listed_trials(page).first)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Trial 10 Succeeded")
        assert page.evaluate("() => document.documentElement.scrollWidth") == size["width"]

        page.locator("#curves").scroll_into_view_if_needed()
        paper = page.locator("#curves .main-svg").first
        expect(paper).to_have_css("background-color", "rgb(24, 29, 38)")
        page.get_by_role("button", name="Light").press("Enter")
        expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")
        page.reload()
        expect(page.locator("#facts")).to_have_css("background-color", "rgb(255, 255, 255)")


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("/runs/default/dome/1", "expected one of demo"),
        (f"{RUN}/trials/30", "demo has no trial 30"),
        ("/nowhere", "there is no page /nowhere"),
        (f"{RUN}?box=1,2&in=kind%3Dfront", "box: expected four numbers"),
        (f"{RUN}?sort=size", 'the table has no column "size"'),
    ],
)
def test_a_wrong_address_is_explained(page, path, said):
    page.goto(path)
    expect(page.locator("main .mistake").first).to_contain_text(said)


def test_a_port_that_is_taken_is_refused(searched, server):
    refusal = searched.on_store("ui", "--port", server.port, status=2)
    assert f"port {server.port} cannot be used: Address already in use" in refusal


class _Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


ATTEMPTS = """async (url) => {
  const marked = { headers: { "X-Nasop-UI": "1" } }, post = { method: "POST" };
  const read = (path, options) => fetch(url + path, options).then((r) => r.text(), () => "");
  const frame = Object.assign(document.createElement("iframe"), { src: url });
  await new Promise((onload) => document.body.append(Object.assign(frame, { onload })));
  const stop = "/api/runs/default/demo/1/stop";
  return [
    await read("/api/"), await read("/api/", marked), await read(stop, { ...post, ...marked }),
    await read(stop, { ...post, mode: "no-cors" }),
  ].join("");
}"""


def test_another_site_can_neither_read_nor_act(browser, server, searched):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Blank) as site, browser.new_page() as page:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        for host in "other.test", "127.0.0.1":  # the second differs only in its port
            page.goto(f"http://{host}:{site.server_port}/")
            assert page.evaluate(ATTEMPTS, server.url) == ""
            assert "nasop" not in page.frames[1].title()
        site.shutdown()
        with page.expect_response(re.compile("/stop$")) as answer:
            page.set_content(f'<form method=post action="{server.url}/api{RUN}/stop"><button>Go')
            page.click("button")
        assert answer.value.status == 403
        assert page.goto(f"http://rebound.test:{server.port}/").status == 403
    assert not (searched.run_folder / ".env.json").exists()


ASK_AS = """
import os, socket, sys
"127.0.0.1".encode("idna")  # while Python's own files may still be read
os.setuid(int(sys.argv[1]))
with socket.create_connection(("127.0.0.1", int(sys.argv[2]))) as server:
    server.sendall(b"GET /api/ HTTP/1.0\\r\\nHost: localhost\\r\\nX-Nasop-UI: 1\\r\\n\\r\\n")
    print(server.makefile().read())
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_another_user_of_the_machine_is_refused(server):
    assert "demo" in run(sys.executable, "-c", ASK_AS, 0, server.port).stdout
    assert "belongs to another user" in run(sys.executable, "-c", ASK_AS, 65534, server.port).stdout


def test_it_listens_on_one_address_of_this_machine(server):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", server.port))
