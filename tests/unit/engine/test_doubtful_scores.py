"""Folds, checks before training, early NaN and restarts do not pick the winner unnoticed."""

import json

import pytest

from nasop.api.errors import SpecError
from tests.simulation.specs import SCORE, prints, program, scores


def in_turn(*outputs, codes=(), gap=0.5):
    """Each pod prints the next of these."""

    async def run(sim, pod):
        index = len(sim.cluster.pods) - 1
        code = codes[index] if codes else 0
        return await prints(*outputs[index], code=code, gap=gap)(sim, pod)

    return run


def epochs(*pairs):
    return [f"epoch={epoch} {SCORE}={score}" for epoch, score in pairs]


def two_trials(scheduler="none", **metrics):
    return program(
        budget={"trials": 2, "parallel": 1},
        trial={"metrics": {"step": "epoch", **metrics}},
        scheduler={"algorithm": scheduler},
    )


LUCKY = epochs((1, 0.5), (2, 0.9), (1, 0.2), (2, 0.1))
STEADY = epochs((1, 0.5), (2, 0.7), (1, 0.6), (2, 0.8))


def test_folds_give_a_warning(simulate):
    [warning] = simulate(two_trials(), program=in_turn(LUCKY, STEADY)).run_to_end().warnings
    assert "Trial 0 went back from step 2 to 1" in warning


@pytest.mark.parametrize("gap", [0, 1])
def test_folds_can_be_averaged(simulate, gap):
    sim = simulate(two_trials(folds=True), program=in_turn(LUCKY, STEADY, gap=gap))
    assert sim.run_to_end().warnings == []
    assert [trial.metrics[SCORE] for trial in sim.trials] == pytest.approx([0.55, 0.75])


def test_folds_cannot_go_with_a_scheduler():
    with pytest.raises(SpecError, match="within a fold"):
        two_trials("asha", folds=True)


@pytest.mark.parametrize("skips", [0, 1])
def test_a_check_before_training_prunes_no_good_trial(simulate, skips):
    weak = epochs((1, 0.5), (1, 0.2), (2, 0.3), (3, 0.4))
    good = epochs((1, 0.1), (1, 0.6), (2, 0.7), (3, 0.8))
    sim = simulate(two_trials("asha", skipFirst=skips), program=in_turn(weak, good))
    status = sim.run_to_end()
    assert (status.best.score, len(status.warnings)) == (0.8, 1 - skips)
    assert sim.trials[0].metrics[SCORE] == (0.4 if skips else 0.5)


@pytest.mark.parametrize("gap", [0, 1])
def test_nan_before_the_first_number_is_nothing_yet(simulate, gap):
    lines = [f"{SCORE}={value}" for value in ("nan", "-inf", 3, 7)]
    best = simulate(program(), program=prints(*lines, gap=gap)).run_to_end().best
    assert (best.step, best.score) == (4, 7)


@pytest.mark.parametrize(
    ("printed", "words"),
    [(["nan"] * 3, "No number followed"), (["nan"] * 21 + [1], "nanPatience"), ([1, "nan"], "2.")],
)
def test_nan_that_is_no_warm_up_is_divergence(simulate, printed, words):
    lines = [f"{SCORE}={value}" for value in printed]
    [failure] = simulate(program(), program=prints(*lines)).run_to_end().failures
    assert failure.cause == "Diverged"
    assert words in failure.message


@pytest.mark.parametrize("gap", [0, 1])
def test_explicit_reports_replace_informal_ones(simulate, gap):
    lines = f"{SCORE}: 0.9", f"{SCORE}: 0.8", f"{SCORE}=0.3", f"{SCORE}: 1", f"{SCORE}=0.4"
    sim = simulate(program(), program=prints(*lines, gap=gap))
    assert sim.run_to_end().best.score == 0.4
    assert scores(sim.trials[0]) == [(1, 0.3), (2, 0.4)]
    assert sim.replay().trials[0].records == sim.trials[0].records


def test_the_limit_on_metrics_spares_a_constraint(simulate):
    line = json.dumps({SCORE: 0.5} | {f"class{n}": 1 for n in range(150)} | {"lag": 2})
    spec = program(constraints=[{"metric": "lag", "max": 3}])
    assert simulate(spec, program=prints(line)).run_to_end().best.score == 0.5


def test_trials_with_different_units_give_a_warning(simulate):
    outputs = [f"epoch=1 {SCORE}=900ms"], [f"epoch=1 {SCORE}=2s"]
    [warning] = simulate(two_trials(), program=in_turn(*outputs)).run_to_end().warnings
    assert "in s, which was in ms" in warning


@pytest.mark.parametrize(
    ("again", "last_step", "words"),
    [
        (epochs((0, 0.1), (1, 0.2), (2, 0.3)), 3, ["started from its beginning"]),
        (epochs((2, 0.3)), 3, []),
        ([f"{SCORE}=0.15"], 2, ["trial.metrics.step"]),
        ([f"{SCORE}=0.3"], 3, []),
    ],
)
def test_counted_steps_start_again_with_their_program(simulate, again, last_step, words):
    outputs = in_turn(epochs((0, 0.1), (1, 0.2)), again, codes=[137, 0])
    sim = simulate(program(), program=outputs)
    sim.run.backend.has_saved_work = lambda worker: worker > 0
    status = sim.run_to_end()
    assert status.best.step == last_step
    assert all(word in text for word, text in zip(words, status.warnings, strict=True))


@pytest.mark.parametrize(("patience", "end"), [(None, 3000), (2, 1500), (1000, 1500), (500, 1000)])
def test_plateau_counts_reports_that_lie_further_apart_than_its_patience(simulate, patience, end):
    scheduler = {"algorithm": "plateau", "settings": {"patience": patience} if patience else {}}
    spec = program(scheduler=scheduler, trial={"metrics": {"step": "epoch"}})
    sim = simulate(spec, program=prints(*epochs(*((500 * n, 0.5) for n in range(1, 9)))))
    sim.run_to_end()
    assert (sim.trials[0].outcome, sim.trials[0].latest.number) == ("Pruned", end)


@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.parametrize("remark", ["0.01", "inf"])
def test_informal_batch_lines_end_no_trial(simulate, remark, gap):
    batches = [f"batch 0 {SCORE}: 0.02", *(f"batch {n} {SCORE}: {remark}" for n in range(1, 8))]
    lines = [line for end in epochs((1, 0.4), (2, 0.6), (3, 0.8)) for line in (*batches, end)]
    sim = simulate(program(scheduler={"maxSteps": 3}), program=prints(*lines, gap=gap))
    status = sim.run_to_end()
    assert (status.best.score, status.warnings) == (0.8, [])


@pytest.mark.parametrize(
    ("form", "last", "warnings"),
    [
        ("Epoch {0}/999\n8/8 - 1s - {1}: 0.{0}", 3, 0),
        ("Epoch {0} {1}: 0.{0}", 3, 0),
        ("{1}: 0.{0}", 103, 1),
    ],
)
def test_max_steps_ends_an_endless_informal_program(simulate, form, last, warnings):
    lines = [line for n in range(1, 200) for line in form.format(n, SCORE).split("\n")]
    sim = simulate(program(scheduler={"maxSteps": 3}), program=prints(*lines))
    status = sim.run_to_end()
    assert (sim.trials[0].latest.number, len(status.warnings)) == (last, warnings)


def test_informal_steps_count_once_a_trial_has_run_to_its_end(simulate):
    spec = program(scheduler={"maxSteps": 2}, budget={"trials": 2, "parallel": 1})
    sim = simulate(spec, program=prints(*(f"{SCORE}: 0.{n}" for n in range(1, 5))))
    [warning] = sim.run_to_end().warnings
    assert [trial.latest.number for trial in sim.trials] == [4, 2]
    assert "trial.metrics.patterns" in warning


def test_informal_nan_to_the_end_is_divergence(simulate):
    sim = simulate(program(), program=prints(f"{SCORE}: 1", f"{SCORE}: nan"))
    assert sim.run_to_end().failures[0].cause == "Diverged"


def test_a_setting_before_informal_epochs_neither_scores_nor_spares_them(simulate):
    lines = [f"Target {SCORE}: 0.99", *(f"Epoch {n} {SCORE}: 0.{n}" for n in range(1, 6))]
    spec = program(scheduler={"maxSteps": 3}, budget={"trials": 2, "parallel": 1})
    sim = simulate(spec, program=prints(*lines))
    assert sim.run_to_end().warnings == []
    assert [trial.metrics[SCORE] for trial in sim.trials] == [0.3, 0.3]
