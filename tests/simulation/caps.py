"""A month's GPU hours that others spend, and a ResourceQuota that comes and goes."""

import json

from nasop.controller.sharing.quotas import Quota
from nasop.store import layout

HOURS = 100


class Caps:
    def __init__(self, rng):
        self._rng = rng
        self._closed = []  # from when to when no GPU may be taken
        self._until = 0.0

    def prepare(self, sim):
        sim.sharing = sim.sharing.model_copy(update={"gpu_hours_per_month": HOURS})
        sim.restart()

    def __call__(self, sim):
        """Perhaps spends the month or sets a quota, for a while."""
        if sim.now() <= self._until or self._rng.random() < 0.3:
            return
        seconds, gpus = self._rng.uniform(0, 20), self._rng.choice([None, None, 0, 1])
        self._until = sim.now() + seconds
        if not gpus:
            self._closed.append((sim.now(), self._until - 0.001))  # as the clock rounds
        if gpus is None:
            self._hold(sim, sim.usage.namespaces, "others", HOURS * 3600, seconds)
        else:
            self._hold(sim, sim.quotas, "default", Quota(gpus, "A quota"), seconds)

    def check(self, sim, state):
        batches = (json.loads(sim.store.get(key)) for key in sim.store.keys(layout.JOURNAL))
        for event in (event for batch in batches for event in batch["events"]):
            if event["type"] == "WorkerLaunched" and event.get("gpus") and event.get("trials"):
                assert not any(start < event["at"] < end for start, end in self._closed), event
        assert sim.usage.hours("default") * 3600 >= state.gpu_seconds - 1e-6, "time went uncounted"

    def _hold(self, sim, limits, namespace, value, seconds):
        def refresh():
            for engine in sim.engines:
                engine.allocator.refresh()

        limits[namespace] = value
        refresh()
        sim.loop.call_later(seconds, lambda: (limits.pop(namespace), refresh()))
