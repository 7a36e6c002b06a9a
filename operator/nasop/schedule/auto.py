"""Gives each free second to the new, running or paused trial that promises the most for it."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

from nasop.api.spec import Spec
from nasop.schedule.base import Judgement, Progress, Resume, Roster, Scheduler, Wait, last_step_of
from nasop.schedule.forecast import Forecast, Forecaster, Outlook, Record
from nasop.search.curves import Curve
from nasop.search.encoding import Encoding
from nasop.search.features import Features
from nasop.space import Space

FIRST_TRIALS = 5  # with `pause`, so many are begun before any is trained on
# A new trial also teaches the model, which its own prospects leave out. That fades with the trials.
NEW_BONUS, BONUS_FADE = 6.0, 25
MIN_EXPLAINED = 0.03  # and it is less if a first step explains less than this share of the end
# A running trial goes on while it is worth this share of the best alternative. Pruning is final.
PAUSE_SLACK, PRUNE_SLACK = 0.7, 0.4
SCARCE = 20  # with so few trials left in the budget, a new one is worth half
TIME_MARGIN = 1.5
MIN_CHANCE = 0.05  # that a trial needs once no new one can be added
# One trial in 8 runs to 3 times its first step whatever it shows, one in 64 to 9 times, and so on.
# That is how slow starters are found out.
PROBE_ONE_IN, PROBE_FACTOR = 8, 3
LONG = 1.3  # times the geometric mean of the first step and the last


class AutoScheduler(Scheduler):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._last_step, self._repeats = last_step_of(spec), spec.search.repeats
        self._encoding = Encoding(Space(spec))
        self._reports: dict[int, list[Progress]] = {}  # by trial
        self._trials: dict[int, set[int]] = {}  # by config
        self._records: dict[int, Record] = {}
        self._news, self._is_refitting = 0, False
        self._forecaster: Forecaster | None = None
        self._forecast: Forecast | None = None
        self._judged: dict[int, Outlook] = {}  # if resumed, of those judged since the forecast

    @property
    def pauses(self) -> bool:
        return self.spec.scheduler.pause

    def observe(self, progress: Progress) -> None:
        reports = self._reports.setdefault(progress.trial, [])
        self._trials.setdefault(self.config_of(progress), set()).add(progress.trial)
        del reports[bisect_right(reports, progress.step - 1, key=_step_of) :]
        reports.append(progress)
        if len(reports) > 512:  # the record's curve keeps the best that is dropped here
            reports[1:-1] = [min(reports[i : i + 2], key=_loss_of) for i in range(1, 511, 2)]
        self._records[progress.trial] = self._record_of(reports)
        self._news += len(reports) & (len(reports) - 1) == 0  # at each power of two

    def conclude(self, progress: Progress, outcome: str) -> None:
        if record := self._records.get(progress.trial):
            self._records[progress.trial] = replace(
                record,
                curve=replace(record.curve, is_complete=outcome == "Succeeded"),
                others=progress.losses[1:],
                is_feasible=progress.excess <= 0,
                is_open=False,
                sets_bar=outcome == "Succeeded" or (outcome == "Pruned" and self._keeps_best),
            )
            self._news += 1

    @property
    def is_behind(self) -> bool:
        return bool(self._encoding.axes) and self._news > len(self._records) // 12

    def catch_up(self) -> Callable[[], None]:
        records, judged, self._news = list(self._records.values()), dict(self._judged), 0
        axes = self._encoding.axes
        if not self._forecaster or self._forecaster.features.columns != len(axes):
            self._forecaster = Forecaster(Features(axes), self._last_step)
        forecaster, self._is_refitting = self._forecaster, True

        def refit() -> None:
            self._forecast = forecaster.forecast(records)
            for trial, outlook in judged.items():
                if self._judged.get(trial) is outlook:
                    del self._judged[trial]
            self._is_refitting = False

        return refit

    def judge(self, progress: Progress, roster: Roster) -> Judgement:
        forecast, record = self._forecast, self._records[progress.trial]
        if not self._encoding.axes or self._lags(progress.trial):
            return "continue"
        if progress.step < self._least_steps(record, roster):
            return "continue"
        if self.pauses and roster.can_add and len(self._records) < FIRST_TRIALS:
            return self._stop()
        if not forecast or len(self._records) < 2:
            return "continue"
        now, self._judged[progress.trial] = forecast.outlook(record)
        if (due := self._due_to_finish(roster)) is not None:
            return "continue" if due in roster.active else self._stop()
        if not self.pauses and self._is_spared(record, now):
            return "continue"
        if not roster.can_add and now.chance < MIN_CHANCE:
            return self._stop()
        alternative = max(self._new_worth(roster), self._best_paused(roster)[0])
        slack = PAUSE_SLACK if self.pauses else PRUNE_SLACK
        return "continue" if now.worth >= slack * alternative else self._stop()

    def fill(self, roster: Roster) -> Resume | Wait | None:
        for trial in filter(self._lags, sorted(roster.paused) if self._repeats > 1 else []):
            return Resume(trial)
        if roster.can_add and len(self._records) < FIRST_TRIALS:
            return None
        # By forecasts of different ages, each of two leaders can seem to have lost to the other.
        is_stale = self.is_behind if roster.can_add else self._news or self._is_refitting
        if not self._forecast or (is_stale and not roster.active):
            return Wait()
        if (due := self._due_to_finish(roster)) is not None and due in roster.paused:
            return Resume(due)
        worth, best = self._best_paused(roster)
        return Resume(best) if best is not None and worth >= self._new_worth(roster) else None

    def explain(self, trial: int) -> str:
        if not (record := self._records.get(trial)):
            return ""
        objective, step, loss = self.spec.objectives[0], *self._score_of(record)
        sign = -1 if objective.direction == "maximize" else 1
        scores = [self._score_at(other, step) for other in self._reports if other != trial]
        peers = [score for score in scores if score is not None]
        text = f"Its {objective.metric} is {sign * loss:.4g}"
        if peers:
            better = sum(score < loss for score in peers)
            text += f", and {better} of {len(peers)} other trials did better by that step"
        if record.is_stuck:
            return f"{text}. It has come no nearer to meeting spec.constraints."
        if (outlook := self._outlooks().get(trial)) is None:
            return f"{text}. Other trials go first."
        if outlook.rival is None or outlook.chance == 1:
            return f"{text}. None is known to beat it, but another promises more for its time."
        rival_step, rival_loss = self._score_of(self._records[outlook.rival])
        chance = f"a {outlook.chance:.0%}" if outlook.chance >= 0.01 else "less than a 1%"
        return (
            f"{text}. It has {chance} chance to end ahead of trial {outlook.rival}, which has "
            f"{sign * rival_loss:.4g} at step {rival_step}."
        )

    def _stop(self) -> Judgement:
        self._news += self.pauses
        return "pause" if self.pauses else "prune"

    def _least_steps(self, record: Record, roster: Roster) -> float:
        first, number = max(self.spec.scheduler.min_steps, record.curve.steps[0]), record.trial + 1
        if not roster.can_add or number % (PROBE_ONE_IN // 2):
            return first
        # Without a few long curves, nothing could show that early steps mislead.
        long = min(LONG * math.sqrt(first * self._last_step), self._last_step)
        longer = sum(other.curve.steps[-1] >= long for other in self._records.values())
        least = long if longer < math.log2(number) - 3.5 else first
        while number % PROBE_ONE_IN == 0:
            first, number = first * PROBE_FACTOR, number // PROBE_ONE_IN
        return max(least, first)

    def _lags(self, trial: int) -> bool:
        """Behind a repeat of its config, with which it will be averaged."""
        if trial not in self._records:
            return False
        steps = {n: self._reports[n][-1].step for n in self._trials[self._records[trial].config]}
        return steps[trial] < max(steps.values())

    def _is_spared(self, record: Record, outlook: Outlook) -> bool:
        """From pruning: one trial must get to its end, and a leader must have long stood still."""
        losses, records = record.curve.losses, self._records.values()
        if any(other.curve.is_complete for other in records):
            return outlook.chance == 1 and not (len(losses) > 2 and losses[-1] >= losses[-2])
        return outlook.chance == 1 or all(
            losses[-1] <= r.curve.losses[-1] for r in records if r.is_open
        )

    def _due_to_finish(self, roster: Roster) -> int | None:
        """The likeliest winner, once the budget has little more time than it needs."""
        if not self.pauses or roster.seconds_left == math.inf:
            return None
        waiting = roster.active | roster.paused
        known = {t: outlook for t, outlook in self._outlooks().items() if t in waiting}
        leader = max(
            known, key=lambda trial: (known[trial].chance, trial in roster.active), default=None
        )
        if leader is None or known[leader].chance < 0.5:
            return None
        return leader if roster.seconds_left < TIME_MARGIN * known[leader].seconds else None

    def _new_worth(self, roster: Roster) -> float:
        if not (roster.can_add and self._forecast):
            return 0.0
        budget = (self.spec.budget.trials or math.inf) * self._repeats
        room = math.inf if self.pauses else max(1, budget - len(self._records))
        lesson = min(1, self._forecast.first_step_explains / MIN_EXPLAINED)
        bonus = 1 + NEW_BONUS * lesson * math.exp(-len(self._records) / BONUS_FADE)
        return bonus * self._forecast.new_worth / (1 + SCARCE / room)

    def _best_paused(self, roster: Roster) -> tuple[float, int | None]:
        hopefuls = (
            (outlook.worth, trial)
            for trial, outlook in self._outlooks().items()
            if trial in roster.paused and (roster.can_add or outlook.chance >= MIN_CHANCE)
        )
        return max(hopefuls, default=(0.0, None))

    def _outlooks(self) -> dict[int, Outlook]:
        return {**self._forecast.if_resumed, **self._judged} if self._forecast else {}

    def _score_of(self, record: Record) -> tuple[int, float]:
        return record.curve.steps[-1], record.curve.losses[-1]

    def _score_at(self, trial: int, step: int) -> float | None:
        reports = self._reports[trial]
        if not reports[0].step <= step <= reports[-1].step:
            return None
        until = reports[: bisect_right(reports, step, key=_step_of)]
        return min(map(_loss_of, until)) if self._keeps_best else until[-1].loss

    @property
    def _keeps_best(self) -> bool:
        return self.spec.objectives[0].use == "best"

    def _record_of(self, reports: list[Progress]) -> Record:
        latest, known = reports[-1], self._records.get(reports[-1].trial)
        halfway = reports[(len(reports) - 1) // 2]
        return Record(
            trial=latest.trial,
            config=self.config_of(latest),
            row=known.row if known else self._encoding.row_of(latest.decisions, latest.fits),
            curve=Curve.of(((each.step, each.loss) for each in reports), self._keeps_best),
            others=latest.losses[1:],
            is_feasible=latest.excess <= 0,
            is_stuck=len(reports) > 1 and 0 < halfway.excess <= latest.excess,
            step_seconds=latest.timings.step,
            start_seconds=latest.timings.start,
            resume_seconds=latest.timings.resume,
        )


def _step_of(progress: Progress) -> int:
    return progress.step


def _loss_of(progress: Progress) -> float:
    return progress.loss
