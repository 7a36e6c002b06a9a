"""The searcher runs off the loop."""

import asyncio
import threading

from nasop.engine.observe import Observer, RunContext
from nasop.engine.state import StateStore
from nasop.engine.state import events as e
from nasop.engine.suggest import Proposer, Suggester
from nasop.engine.util import unmetered
from nasop.protocol import StoreAddress
from tests.simulation.specs import program
from tests.simulation.store import MemoryStore


def test_a_slow_searcher_holds_up_neither_the_loop_nor_the_exit(monkeypatch):
    threads, release = [], threading.Event()

    def ask(proposer, number):
        threads.append(threading.current_thread())
        release.wait()

    async def main():
        store, address = MemoryStore(), StoreAddress(url="", run="default/test/1")
        state_store = StateStore(store, lambda: None, unmetered)
        state_store.record(e.SpecApplied(at=0, spec=program().to_json(), owner="", generation=1))
        observer = Observer(None, lambda: 0)
        suggester = Suggester(
            RunContext(state_store, observer, None, store, store, address, unmetered)
        )
        asking = asyncio.create_task(suggester.suggest())
        while not (threads or asking.done()):
            await asyncio.sleep(0.001)

    monkeypatch.setattr(Proposer, "ask", ask)
    try:
        asyncio.run(main())
        assert [(thread.is_alive(), thread.daemon) for thread in threads] == [(True, True)]
    finally:
        release.set()


def test_a_restarted_searcher_is_told_of_every_config_a_few_at_a_time(simulate, monkeypatch):
    sim, told = simulate(program(budget={"trials": 5}, search={"algorithm": "evolution"})), []
    sim.run_to_end()
    monkeypatch.setattr("nasop.engine.suggest.suggester.CONFIGS_AT_ONCE", 2)
    monkeypatch.setattr(Proposer, "tell", lambda _, news: told.append(news.observations))
    sim.restart()
    sim.edit(budget={"trials": 6})
    sim.go_on()
    assert [[each.number for each in some] for some in told] == [[0, 1], [2, 3], [4]]
    assert {each.state for some in told for each in some} == {"succeeded"}
