"""A user who steers a search at random, and what that must come to."""

from collections import Counter


class Steering:
    def __init__(self, spec, rng):
        self._spec, self._rng = spec, rng
        self._path = "training.optimizer.lr" if spec.model else "x"
        self._points, self._retried, self._confirm = [], set(), None

    def __call__(self, sim):
        # Until it has a result, an edit of the space would begin the search again.
        if (state := sim.state) and state.has_result:
            self._rng.choice([self._add, self._append, self._retry, self._move, self._confirms])(
                sim
            )

    @property
    def has_retried(self):
        return bool(self._retried)

    def check(self, state):
        searched = [trial for trial in state.trials if trial.stage == "search"]
        tried = Counter(t.decisions[self._path] for t in searched if t.retry_of is None)
        assert [tried[value] for value in self._points] == [1] * len(self._points)
        assert Counter(t.retry_of for t in state.trials if t.retry_of is not None) == Counter(
            self._retried
        )
        assert len(state.searched) >= self._spec.budget.trials
        low, high = self._range(state.manifest)
        for trial in searched:
            assert trial.is_outside == (not low <= trial.decisions[self._path] <= high)
        seeds = [len(state.repeats[config]) for config in state.stages["confirm"].configs]
        assert bool(seeds) == bool(self._confirm)
        assert max(seeds, default=None) == self._confirm

    def _point(self):
        """Within every range that the search may have."""
        self._points.append(self._rng.uniform(0.04, 0.06))
        return {self._path: self._points[-1]}

    def _add(self, sim):
        sim.ask(point=self._point())

    def _append(self, sim):
        sim.edit(search={"initial": [*sim.desired.spec.search.initial, self._point()]})

    def _retry(self, sim):
        if ended := sim.state.finished:
            self._retried.add(number := self._rng.choice(ended))
            sim.ask(retry=[number])

    def _move(self, sim):
        decision = {"uniform": [self._rng.uniform(0.001, 0.04), self._rng.uniform(0.06, 0.2)]}
        optimizer = {"optimizer": {"name": "Adam", "lr": decision}}
        sim.edit(**{"training": optimizer} if self._spec.model else {"parameters": {"x": decision}})

    def _confirms(self, sim):
        if self._spec.scheduler.algorithm != "pbt":
            self._confirm = (self._confirm or 1) + 1
            sim.edit(confirm={"top": 2, "seeds": self._confirm})

    def _range(self, spec):
        return (spec.training["optimizer"]["lr"] if spec.model else spec.parameters["x"])["uniform"]
