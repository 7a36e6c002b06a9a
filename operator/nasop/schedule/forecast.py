"""Where each trial's curve will end, and what going on with it is worth."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

import numpy as np
from scipy import special

from nasop.schedule.worth import worth
from nasop.search.axis import Floats
from nasop.search.curves import Curve, CurveModel, Fit, selection
from nasop.search.features import Features
from nasop.search.gp import GaussianProcess, on_one_thread
from nasop.search.history import Indexes

HORIZONS = np.array([0, 0.2, 0.45, 1])  # between a trial's next step and its end, in log steps
RECENT = 6  # a new trial is taken to be like one of so many latest
# An unfinished trial sets the bar at its expected end plus so many standard deviations.
CAUTION = 0.5
SURPRISE = 0.6  # the variance that it adds from a first step to the last
MIN_STARTUP = 0.25  # in steps, for a resumption
UNMET_DISCOUNT = 0.1  # of a trial that has come no nearer to meeting the constraints
MAX_KNOWN = 100  # results that a further objective is predicted from


@dataclass(frozen=True, kw_only=True)
class Record:
    """What is known of a trial."""

    trial: int
    config: int  # the same for its repeats
    row: Floats  # of that config
    curve: Curve
    others: tuple[float | None, ...]  # the further objectives
    is_feasible: bool
    is_stuck: bool  # short of the constraints
    step_seconds: float | None
    start_seconds: float | None  # to its first step
    resume_seconds: float | None  # likewise, in its latest attempt after that
    is_open: bool = True
    sets_bar: bool = True  # its score is one to beat


@dataclass(frozen=True)
class Outlook:
    worth: float
    chance: float  # to end better than its rival
    rival: int | None
    seconds: float  # to its end


class Forecaster:
    """It takes time, and is used by one thread at a time."""

    def __init__(self, features: Features, last_step: int) -> None:
        self.features, self._last_step = features, last_step
        self._curves = CurveModel(features.groups, last_step)
        self._others: dict[int, GaussianProcess] = {}

    def forecast(self, records: Sequence[Record]) -> "Forecast":
        curves = [record.curve for record in records]
        with on_one_thread():
            shown = selection(curves, np.random.default_rng(len(records)))
            fit = self._curves.fit(curves, shown, _points(self.features, records, shown))
            others = [self._other(records, k) for k in range(len(records[0].others))]
            return Forecast(records, self.features, fit, others)

    def _other(self, records: Sequence[Record], objective: int) -> GaussianProcess | None:
        """Some objectives, such as latency, are reported only at the end."""
        values = np.array([record.others[objective] for record in records], float)
        known = np.flatnonzero(~np.isnan(values))
        if len(known) < 3 or len(known) == len(records) or np.ptp(values[known]) == 0:
            return None
        model = self._others.setdefault(objective, GaussianProcess(self.features.groups))
        shown = known[-MAX_KNOWN:]
        points = _points(self.features, records, shown)
        model.fit(points, np.clip(values[shown], -1e150, 1e150), len(known))
        return copy.copy(model)


class Forecast:
    """It never changes. `outlook` is quick, and takes in the steps that have come since."""

    def __init__(
        self,
        records: Sequence[Record],
        features: Features,
        fit: Fit,
        others: list[GaussianProcess | None],
    ) -> None:
        self.features, self._fit, self._other_models = features, fit, others
        self._known = {records[i].trial: (i, records[i].curve.steps[-1]) for i in fit.shown}
        self._note_costs(records)
        self._trials = np.array([record.trial for record in records])
        self._configs = np.array([record.config for record in records])
        self._others = np.array([r.others for r in records], float).reshape(len(records), -1)
        self._counts = np.array([r.is_feasible and r.sets_bar for r in records])
        self._bars = fit.scales.values(np.array([r.curve.losses[-1] for r in records]))

        places = np.array([i for i in fit.shown if records[i].is_open], int)
        opened, recent = [records[i] for i in places], records[-RECENT:]
        ahead = np.array(
            [self._ahead(r.curve.steps[-1]) for r in opened] + [self._ahead(0)] * len(recent)
        )
        points = _points(features, [*opened, *recent], np.arange(len(ahead)))
        self._expected = self._others.copy()
        for objective, column in enumerate(self._expected.T):
            column[places] = self._further(opened, points[: len(opened)], objective, 0, np.nan)
        trials = np.concatenate([places, np.full(len(recent), -1)])
        means, covariances = fit.posterior.predict(points, trials, fit.scales.times(ahead))
        done = np.array([r.curve.steps[-1] for r in opened] + [0] * len(recent))
        covariances += self._surprise(done, ahead)
        ends = means[:, -1] + CAUTION * np.sqrt(np.maximum(covariances[:, -1, -1], 0))
        self._bars[places] = np.minimum(self._bars[places], ends[: len(places)])

        costs = [
            *(self._costs(r, steps, self._resume) for r, steps in zip(opened, ahead, strict=False)),
            *[self._start + self._step * ahead[-1] / self._stride] * len(recent),
        ]
        owners = [*opened, *[None] * len(recent)]
        outlooks = self._outlooks(owners, points, means, covariances, np.array(costs))
        self.if_resumed = {r.trial: o for r, o in zip(opened, outlooks, strict=False)}
        self.new_worth = float(np.mean([outlook.worth for outlook in outlooks[len(opened) :]]))
        new = covariances[-1]
        first = new[0, 0] + fit.posterior.kernel.noise
        self.first_step_explains = float(new[0, -1] ** 2 / (first * new[-1, -1]))

    def outlook(self, record: Record) -> tuple[Outlook, Outlook]:
        """If it goes on now, and if it is resumed later."""
        scales, curve = self._fit.scales, record.curve
        trial, known = self._known.get(record.trial, (-1, -1))
        news = np.array(curve.steps) > known
        ahead, count = self._ahead(curve.steps[-1]), int(news.sum())
        times = scales.times(np.concatenate([np.array(curve.steps)[news], ahead]))
        points = _points(self.features, [record], np.arange(1))
        [mean], [covariance] = self._fit.posterior.predict(points, np.array([trial]), times[None])

        seen = covariance[:count, :count] + self._fit.posterior.kernel.noise * np.eye(count)
        gain = np.linalg.solve(seen, covariance[:count, count:]).T
        mean = mean[count:] + gain @ (scales.values(np.array(curve.losses)[news]) - mean[:count])
        covariance = covariance[count:, count:] - gain @ covariance[:count, count:]
        covariance += self._surprise(np.array(curve.steps[-1:]), ahead[None])[0]
        costs = np.array([self._costs(record, ahead, startup) for startup in (0, self._resume)])
        points, means, covariances = (np.array([a] * 2) for a in (points[0], mean, covariance))
        now, later = self._outlooks([record] * 2, points, means, covariances, costs)
        return now, later

    def _surprise(self, done: Floats, ahead: Floats) -> Floats:
        """A random walk on top of the model, which never sees how stopped trials would end."""
        times = self._fit.scales.times(ahead) - self._fit.scales.times(done)[:, None]
        return np.asarray(SURPRISE * np.minimum(times[:, :, None], times[:, None]))

    def _note_costs(self, records: Sequence[Record]) -> None:
        self._stride = max(self._fit.scales.first, 1)  # the steps from one report to the next
        paces = [r.step_seconds * self._stride for r in records if r.step_seconds]
        starts = [r.start_seconds for r in records if r.start_seconds]
        resumes = [r.resume_seconds for r in records if r.resume_seconds]
        self._step = geometric_mean(paces or starts or [1.0])
        self._start = max(0.0, median(starts or [0.0]) - self._step)
        resume = median(resumes) - self._step if resumes else self._start
        self._resume = max(resume, MIN_STARTUP * self._step)
        lengths = [r.curve.steps[-1] for r in records if r.curve.is_complete]
        self._length = median(lengths or [self._fit.scales.last])

    def _ahead(self, step: int) -> Floats:
        following = min(step + self._stride, self._fit.scales.last)
        return np.asarray(np.round(following * (self._fit.scales.last / following) ** HORIZONS))

    def _costs(self, record: Record, ahead: Floats, startup: float) -> Floats:
        """Curves that end by themselves are cheaper than maxSteps suggests."""
        step = record.curve.steps[-1]
        steps = np.maximum(np.minimum(ahead, max(self._length, 1.5 * step)) - step, self._stride)
        return np.asarray(startup + steps * (record.step_seconds or self._step / self._stride))

    def _outlooks(
        self,
        owners: Sequence[Record | None],
        points: Floats,
        means: Floats,
        covariances: Floats,
        costs: Floats,
    ) -> list[Outlook]:
        """To be of use, a trial must beat all that are as good on the further objectives."""
        ends, deviations = means[:, -1], np.sqrt(np.maximum(covariances[:, -1, -1], 1e-9))
        numbers = np.array([owner.config if owner else -1 for owner in owners])
        competes = self._counts & (self._configs != numbers[:, None])
        for objective, known in enumerate(self._expected.T):
            competes &= known <= self._further(owners, points, objective, CAUTION, -np.inf)[:, None]
        bars = np.where(competes, self._bars, np.inf)
        has_rival = competes.any(axis=1)
        targets = np.where(has_rival, bars.min(axis=1), ends + deviations)
        chances = special.ndtr((targets - ends) / deviations)

        reached = [owner.curve.losses[-1] if owner else np.inf for owner in owners]
        own = np.where(numbers < 0, np.inf, self._fit.scales.values(np.array(reached)))
        noise = self._fit.posterior.kernel.noise
        worths = worth(means, covariances, noise, np.minimum(targets, own), costs)
        is_stuck = np.array([bool(owner and owner.is_stuck) for owner in owners])
        discounts = np.where(is_stuck & self._counts.any(), UNMET_DISCOUNT, 1)
        chances = np.where(has_rival & (own >= targets), chances, 1) * discounts**2
        rivals = np.where(has_rival, self._trials[bars.argmin(axis=1)], -1)
        each = zip(worths * discounts, chances, rivals.tolist(), costs[:, -1], strict=True)
        return [Outlook(w, c, None if rival < 0 else rival, cost) for w, c, rival, cost in each]

    def _further(
        self,
        owners: Sequence[Record | None],
        points: Floats,
        objective: int,
        optimism: float,
        unknown: float,
    ) -> Floats:
        """A further objective as it was reported, or else a guess."""
        values = np.array([owner.others[objective] if owner else None for owner in owners], float)
        if (model := self._other_models[objective]) and len(owners):
            mean, deviation = model.predict(points)
            return np.where(np.isnan(values), mean - optimism * deviation, values)
        known = self._others[~np.isnan(self._others[:, objective]), objective]
        return np.where(np.isnan(values), np.median(known) if len(known) > 2 else unknown, values)


def _points(features: Features, records: Sequence[Record], places: Indexes) -> Floats:
    """Rows may have been made before some of the columns turned up, or after."""
    rows = np.full((len(places), features.columns), np.nan)
    for row, place in zip(rows, places, strict=True):
        known = records[place].row[: len(row)]
        row[: len(known)] = known
    return features.of(rows)
