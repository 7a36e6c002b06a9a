"""Settings, summaries and other lines that name the objective beside a program's reports."""

import pytest

from nasop.engine.runtime import OutputParser
from nasop.records.lines import MAX_LINE_BYTES
from tests.simulation.specs import program
from tests.unit.engine.test_libraries_output import parse, values


def warning(text, objective="loss"):
    parser, _ = parse(text, objective)
    [found] = (parser.warnings | parser.summary().warnings).values()
    return found


@pytest.mark.parametrize(
    "form", ["loss: {}", "loss={}", "step {0} loss: {0}", "Epoch {0} loss={0}"]
)
@pytest.mark.parametrize(
    "setting",
    [
        "Target loss: 0.01",
        "INFO config: loss: 2",
        "Namespace(betas=(0.9, 0.99), epoch=10, loss=2, lr=0.1)",
        "TrainConfig(loss=2)",
    ],
)
def test_a_plain_setting_is_no_step(setting, form):
    assert values("\n".join([setting, form.format(1), form.format(2)]), "loss") == [1, 2]


@pytest.mark.parametrize(
    "line",
    [
        "Config(loss=2) loss=0.5",
        "Result(config=Config(lr=0.1), loss=0.5)",
        "Target loss: 0.01, final loss: 0.5",
        "Epoch 1 target loss: 0.5",
        "Target loss=0.5",
    ],
)
def test_a_report_that_is_like_a_setting_or_beside_one_is_kept(line):
    assert values(line, "loss") == [0.5]


def test_other_settings_are_still_metrics():
    _, [step] = parse("Namespace(width=8, val_loss=2)\nval_loss=0.5")
    assert step.metrics == {"width": 8, "val_loss": 0.5}


def test_a_pattern_reads_what_looks_like_a_setting():
    hint = parse("Target loss: 0.5", "loss")[0].summary().hint
    assert "`Target loss: 0.5`" in hint
    assert values("Target loss: 0.5", "loss", None, [r"loss: (?P<loss>\S+)"]) == [0.5]


@pytest.mark.parametrize("place", ["/net.py:3: UserWarning: slow", '  File "net.py", line 3, in f'])
@pytest.mark.parametrize("sign", [": ", "="])
def test_source_that_python_quotes_is_no_step(place, sign):
    text = f"loss{sign}0.5\n{place}\n  loss = 1 - dice(x, y)\n  loss{sign}0.4"
    assert values(text, "loss") == [0.5, 0.4]


@pytest.mark.parametrize(
    "text",
    [
        "loss: 0\nlr: 0.1\nloss: 0.5\nloss: 0.4",
        "Hyperparameters:\n  loss: 0.01\nloss: 0.5",
        "lr: 0.1, loss: 0.01\nstep 10 loss: 0.5\nstep 20 loss: 0.4",
        "Stopping at loss: 0.01\nloss: 0.5",
        "Target loss=0.01\nloss=0.5",
        "config: {'loss': 0.1}\nloss=0.5\nloss=0.4",
        "config: {'loss': 2}\nloss: 0.5\nloss: 0.4",
        "lr=0.1 loss=2\nloss: 0.5",
    ],
)
def test_a_possible_setting_that_scores_gives_a_warning(text):
    assert "trial.metrics.patterns" in warning(text)


@pytest.mark.parametrize("labels", [("Top-1 ", "Top-5 "), ("", "aux "), ("Mean ", "Std ")])
def test_one_name_under_two_labels_gives_a_warning(labels):
    assert f'"{labels[1]}acc"' in warning("{}acc: 0.7\n{}acc: 0.9".format(*labels), "acc")


@pytest.mark.parametrize(
    "text",
    [
        "loss=0.3\nloss=0.4\nFinal training loss=0.5",
        "loss=0.3\nBest loss: 0.3",
        "epoch=1 loss=0.5\nFinal loss=0.45",
        "loss=0.9\nFinal epoch 10 loss=0.8",
        "model=baseline epoch=1 loss=0.5\nmodel=baseline epoch=2 loss=0.4",
        "loss=0.5 (baseline 0.9)\nloss=0.4 (baseline 0.9)",
        "Zero-shot loss=0.5",
        "run=sanity epoch=1 loss=0.5 initial lr=0.1",
        "loss=0.5\nEpoch 1 time 3s\nloss=0.4\nEpoch 2 time 3s\nloss=0.3\nEpoch 3 time 3s",
        "loss: 0.5\nEpoch 1 time 3s\nloss: 0.4\nEpoch 2 time 3s\nloss: 0.3\nEpoch 3 time 3s",
        "loss=0.5\nSaved epoch 1\nloss=0.4\nSaved epoch 2\nloss=0.6\nloss=0.7",
        "Epoch 1 loss=0.5123\nEpoch 1 saving loss=0.51\nEpoch 2 loss=0.6\nEpoch 3 loss=0.7",
        "epoch 0 iter 50 loss=4\nepoch 0 iter 100 loss=3\nepoch 1 iter 150 loss=2",
        "{'loss': 4, 'epoch': 0.0}\n{'loss': 3, 'epoch': 0.0}\n{'loss': 2, 'epoch': 0.01}",
    ],
)
def test_ordinary_output_is_no_check_before_training(text):
    assert len(values(text, "loss")) == text.count("loss") - text.count("Best")


@pytest.mark.parametrize(
    "text",
    [
        "Initial loss=2.3",
        "Baseline loss=2.3\nloss=0.5",
        "loss=2.3\nEpoch 1/2\nloss=0.5",
        "loss=2.3\nEpoch 1 time 3s\nloss=0.5\nEpoch 2 time 3s\nloss=0.4",
        "epoch 0 iter 0 loss=4\nepoch 0 iter 50 loss=3\nepoch 1 iter 100 loss=2",
    ],
)
def test_a_check_before_training_gives_a_warning(text):
    assert "skipFirst" in warning(text)


def test_a_latency_in_minutes_is_converted():
    assert values("latency=2min", "latency") == [120_000]


def test_the_hint_for_lightnings_folder_names_its_version():
    spec = program(trial={"metrics": {"file": "/logs/lightning_logs/version_0/metrics.csv"}})
    assert "version=0" in OutputParser.of(spec).summary().hint


@pytest.mark.parametrize("unit", ["Config(", "target ", ".py:1: a", "loss ", "1"])
def test_a_long_line_of_remarks_takes_linear_time(unit):
    assert values(unit * (MAX_LINE_BYTES // 4 // len(unit)) + " ; loss=1", "loss") in ([], [1])
