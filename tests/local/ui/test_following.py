"""The UI on a search that runs. No page here is ever reloaded."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.browsing import Server, listed_trials, press, window
from tests.local.laptop import GATED, program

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


def test_a_page_outlasts_its_server_and_a_run_that_is_made_anew(browser, laptop):
    laptop.run(program(trials=3))
    with serve(laptop) as first, window(browser, first) as page:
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
