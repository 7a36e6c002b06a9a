"""The UI on a search that runs. No page here is ever reloaded."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browsing import Server, listed_trials, press, window
from tests.local.laptop import GATED, program
from tests.testbed.processes import free_port

pytestmark = pytest.mark.xdist_group("browser")

RUN = "/runs/default/demo/1"


def serve(laptop, **options):
    return Server(laptop.folder / "ui.log", "--store", laptop.store, env=laptop.env, **options)


def states(page):
    return page.locator("#trials .state")


def test_a_search_is_followed_from_before_its_start_and_stopped_and_resumed(browser, laptop):
    source = f"{GATED.split('wait_for')[0]}wait_for('speak')\nprint('still here')\n{GATED}"
    with serve(laptop) as server, window(browser, server) as page:
        page.goto("/")
        expect(page.locator("#failure")).to_contain_text("store does not exist")
        (laptop.folder / "store").mkdir()
        expect(page.locator("#empty")).to_contain_text("nasop run search.yaml --store")
        running = laptop.start(program(source))
        page.get_by_role("link", name="demo").click()
        expect(states(page)).to_have_text(["Running", "Running"])
        expect(page.locator("#history .point")).to_have_count(2)

        page.locator("#trial-0").click()
        expect(page.locator("#log pre")).to_contain_text("loss=1.")
        laptop.allow("speak")
        expect(page.locator("#log pre")).to_contain_text("still here")
        page.once("dialog", lambda dialog: dialog.accept())
        press(page, "Stop this trial")
        expect(page.locator("h1")).to_have_text("Trial 0 Pruned")

        page.go_back()
        press(page, "Stop")
        page.fill("#filter", "half typed")
        expect(page.locator("h1")).to_have_text("demo Stopped")
        expect(page.locator("#filter")).to_have_value("half typed")
        expect(page.locator("#filter")).to_be_focused()
        running.finish()
        press(page, "Resume")
        expect(page.locator("#outcome")).to_contain_text("Cleared the stop flag")
        laptop.allow()
        laptop.run(program(source))
        expect(states(page)).to_have_text(["Succeeded", "Pruned"])
        page.locator("#trial-1").click()
        page.get_by_role("link", name="Log of attempt 1").click()
        expect(page.locator("#log h2")).to_have_text("Log of attempt 1")
        expect(page.locator("#attempts tr")).to_have_count(3)


@pytest.mark.thorough
def test_a_page_outlasts_its_server_and_a_run_that_is_made_anew(browser, laptop):
    laptop.run(program(trials=3))
    with serve(laptop, port=free_port()) as first, window(browser, first) as page:
        page.goto(RUN)
        expect(listed_trials(page)).to_have_count(3)
        first.kill()
        expect(page.locator("#outage")).to_contain_text("Start it again")
        expect(listed_trials(page)).to_have_count(3)
        with serve(laptop, port=first.port):
            expect(page.locator("#outage")).to_be_hidden()
            # A run of fewer batches, which the reader of the old journal would never notice.
            store, laptop.store = laptop.store, str(laptop.folder / "new")
            laptop.run(program(trials=1))
            shutil.move(store, laptop.folder / "old")
            shutil.move(laptop.store, store)
            expect(listed_trials(page)).to_have_count(1)
            shutil.rmtree(store)
            expect(page.locator("#failure")).to_contain_text('holds no experiment "demo"')


def test_a_running_search_is_steered_and_what_came_of_that_is_marked(browser, laptop):
    source = """
    if number == 0:
        sys.exit("no luck")
    if number == 1:
        wait_for("go")
    print(f"loss={params['x'] + number / 1000}")
    """
    running = laptop.start(program(source))
    with serve(laptop) as server, window(browser, server) as page:
        page.goto(f"{RUN}?sort=number")
        expect(states(page)).to_have_text(["Crashed", "Running"])
        press(page, "Retry failed")
        expect(states(page)).to_have_text(["Crashed", "Running", "Succeeded"])
        expect(page.locator("#trials tbody tr").last).to_contain_text("retry of 0")

        press(page, "Add a point")
        page.get_by_label("x", exact=True).fill("7")
        press(page, "Add")
        expect(page.locator("dialog .mistake")).to_contain_text("7 is outside [0")
        page.get_by_label("x", exact=True).fill("0.001")
        page.keyboard.press("Enter")
        expect(page.locator("#outcome")).to_contain_text("Asked demo to try x=0.001 next.")
        expect(page.locator("#facts")).to_contain_text("0.004")
        laptop.allow()
        running.finish()

        narrower = {"x": {"uniform": [0.5, 1]}}
        laptop.run(program(source, parameters=narrower, confirm={"top": 1, "seeds": 2}))
        expect(page.locator("#confirmation tr").last).to_contain_text(
            re.compile(r"trial 3\s*0.0055")
        )
        expect(page.locator("#trials tbody tr").nth(3)).to_contain_text("outside the space")
        expect(page.locator("#facts")).to_contain_text("outside today's space")
        page.locator("#trial-0").click()
        expect(page.locator("#head")).to_contain_text("retried as trial 2")
        page.get_by_role("link", name="next").click()
        press(page, "Retry")
        expect(page.locator("#outcome")).to_contain_text("run 1 trial again: 1.")
    laptop.on_store("report", "demo")
    report = (laptop.folder / "demo.html").read_text()
    assert all(text in report for text in ("fresh seeds", "0.0055", "outside the space"))


@pytest.mark.thorough
def test_what_was_read_stays_while_s3_is_away(browser, laptop, s3, s3_server):
    laptop.use(s3)
    laptop.run(program())
    with serve(laptop) as server, window(browser, server) as page:
        page.goto("/")
        page.get_by_role("link", name="demo").click()
        expect(listed_trials(page)).to_have_count(2)
        s3_server.stop()
        expect(page.locator("#trouble")).to_contain_text("cannot be read just now")
        expect(listed_trials(page)).to_have_count(2)
        s3_server.start()
        expect(page.locator("#trouble")).to_be_hidden()
        laptop.run(program(trials=3))
        expect(listed_trials(page)).to_have_count(3)
