"""The importance of decisions, on functions whose answer is known."""

import math
import subprocess
import sys

import pytest

from nasop.results import importance
from tests.searches import KNOWN, search

SIGNED = {"uniform": [-1, 1]}


@pytest.mark.parametrize("name", KNOWN)
def test_shares_are_those_of_the_function(name):
    known = KNOWN[name]
    found = importance(search(known.function, known.parameters, 300 if name == "Ishigami" else 50))
    assert found.shares == pytest.approx(known.shares, abs=0.06)
    assert list(found.shares.values()) == sorted(found.shares.values(), reverse=True)
    assert found.note == ""


def test_a_single_decision_has_it_all():
    assert importance(search(lambda a: a, {"a": SIGNED}, 20)).shares == {"a": 1}


def test_a_searcher_that_crowds_around_the_best_does_not_shift_the_shares():
    known = KNOWN["learning rate"]
    run = search(known.function, known.parameters, 50, "tpe", noise=0.05)
    assert importance(run).shares == pytest.approx(known.shares, abs=0.06)


def test_ordinary_losses_are_no_outliers_when_the_best_is_found_at_once():
    known = KNOWN["learning rate"]
    near = [{"lr": 1e-3 + k * 1e-5, "units": 1, "idle": "a"} for k in range(5)]
    far = [{"lr": lr, "units": 250, "idle": "b"} for lr in (1e-5, 1e-4, 1e-2, 3e-2, 1e-1)]
    settings = {"algorithm": "auto", "initial": near + far}
    run = search(known.function, known.parameters, 30, search=settings)
    assert importance(run).shares == pytest.approx(known.shares, abs=0.06)


def test_pruned_trials_count_without_their_early_scores_counting_against_them():
    known = KNOWN["linear"]

    def curve(**values):
        return [known.function(**values) + 10 / step for step in range(1, 10)]

    run = search(curve, known.parameters, 60, scheduler={"algorithm": "asha"})
    assert run.state.outcomes["Pruned"] > 20
    assert importance(run).shares == pytest.approx(known.shares, abs=0.06)


def test_one_loss_that_blew_up_does_not_count_for_everything():
    known, blown = KNOWN["linear"], iter([False] * 20 + [True] + [False] * 59)
    run = search(lambda **v: 1e30 if next(blown) else known.function(**v), known.parameters, 80)
    assert importance(run).shares == pytest.approx(known.shares, abs=0.15)


def test_a_decision_that_makes_trials_diverge_matters():
    run = search(lambda a, b: math.nan if a > 0.5 else b / 10, {"a": SIGNED, "b": SIGNED}, 60)
    assert importance(run).shares["a"] > 0.3


def test_an_idle_decision_under_a_choice_takes_no_credit_from_it():
    parameters = {"way": {"choice": [{"idle": SIGNED}, "plain"]}, "a": SIGNED}
    shares = importance(search(lambda way, a: (way == "plain") + a / 10, parameters, 50)).shares
    assert len(shares) == 3
    assert shares["way"] > 0.95


@pytest.mark.parametrize(
    ("trials", "noise", "slope", "note"),
    [
        (19, 0, 1, "Too few trials to tell: it takes 20 results, and the search has 19."),
        (40, 1, 0, "Too few trials to tell, or too much noise"),
        (20, 0, 0, "All trials have the same score."),
    ],
)
def test_says_why_the_trials_do_not_tell(trials, noise, slope, note):
    run = search(lambda a, b: slope * a, {"a": SIGNED, "b": SIGNED}, trials, noise=noise)
    assert importance(run).shares == {}
    assert importance(run).note.startswith(note)


@pytest.mark.parametrize(
    ("trials", "noise", "why"), [(25, 0, "few"), (100, 0.6, "of the variance")]
)
def test_says_when_the_shares_are_rough(trials, noise, why):
    found = importance(search(lambda a, **_: a, dict.fromkeys("abc", SIGNED), trials, noise=noise))
    assert found.shares["a"] > 0.8
    assert "rough" in found.note
    assert why in found.note


def test_reading_a_run_does_not_import_scipy():
    code = "import sys, nasop.results, nasop.client.display.progress; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
