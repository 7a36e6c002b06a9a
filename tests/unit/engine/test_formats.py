"""Hugging Face's dicts, and the user's own patterns."""

import asyncio
import math
import threading

import pytest

from nasop.api.errors import SpecError
from nasop.engine.runtime import OutputParser
from nasop.engine.workers import reading
from tests.simulation.specs import program


def read(line, *patterns):
    update = OutputParser("loss", None, patterns).parse(1, line)
    return update and update.metrics


@pytest.mark.parametrize(
    "line",
    [
        b"{'loss': 0.3, 'learning_rate': -2e-05}",
        b"{'loss': '0.3', 'learning_rate': '-2e-05', 'note': 'loss=9', 4: 5}",
        b" 40%|\xe2\x96\x88\xff | 4/10 [00:01<00:02]{'loss': 0.3, 'learning_rate': -2e-05}",
        b"\x1b[A\x1b[32m{'loss': tensor(0.3, device='cpu'), 'learning_rate': np.float64(-2e-05)}",
        b'INFO:root:{"loss": 0.3, "learning_rate": -2e-05} loss=0.31',
    ],
)
def test_a_dict_is_read_among_other_text(line):
    assert read(line) == {"loss": 0.3, "learning_rate": -2e-05}


def test_a_dict_keeps_what_is_not_finite():
    assert read(b"{'loss': inf, 'val': {'loss': None}}") == {"loss": math.inf, "val/loss": None}
    assert math.isnan(read(b"{'loss': nan}")["loss"])


@pytest.mark.parametrize(
    "line",
    [
        b"{'loss': None, 'lr': 0.1}",
        b"args={'loss': 2}",
        b"{'loss': 1 + 2}",
        b"{'loss': int('3')}",
        b"{'loss': 0.3",
        b"{'loss': " + b"-" * 9000 + b"1}",
        b"{'loss':" * 2000 + b"}" * 2000,
    ],
)
def test_what_is_no_report_is_no_step(line):
    assert read(line) is None


@pytest.mark.parametrize(
    "patterns",
    [
        [r"(\w+): ((-?\d+)(\.\d+)?)"],
        [r"(?P<value>[\d.]+) for (?P<name>\w+)"],
        [r"loss: (?P<loss>\S+)", r"acc: (?P<acc>\S+)|(?P<absent>nothing)"],
    ],
)
def test_patterns_take_the_place_of_the_usual_formats(patterns):
    line = b"\xff \x1b[1mloss\x1b[0m: 0.3 acc: 9 lr=1, so 0.3 for loss and 9 for acc"
    assert read(line, *patterns) == {"loss": 0.3, "acc": 9}


def test_a_capture_that_is_no_number_is_passed_over():
    assert read(b"loss: 1.2.3", r"(\w+): (\S*)") is None


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert read(b"a" * 16_000 + b"!", r"(?P<loss>(a+)+)$") is None


@pytest.mark.parametrize("patterns", [[], [r"(\w+)=(\d)"]])
def test_the_loop_goes_on_while_lines_are_parsed(patterns, monkeypatch):
    monkeypatch.setattr(reading, "TURN", -1)
    parser, others_ran = OutputParser("loss", None, patterns), threading.Event()
    parser.parse = lambda number, line: number == 1 or others_ran.wait(10)

    async def both():
        asyncio.get_running_loop().call_soon(others_ran.set)
        return await reading.parse_off_loop(parser, [(1, b""), (2, b"")])

    assert asyncio.run(both()) == [True, True]


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"patterns": ["(a"]}, r"patterns\[0\]: is no regular expression: missing \)"),
        ({"patterns": ["(a)(b)", "(?<=a)(b)(c)"]}, r"patterns\[1\].*no look-around"),
        ({"patterns": ["loss=(.*)"]}, "needs a group named after a metric"),
        ({"patterns": [r"(\w{1,900})=(\d{1,900})"]}, "is too large"),
        ({"file": "metrics.log"}, "must be an absolute path"),
        ({"file": "/metrics.log"}, "needs a folder of its own"),
        ({"file": "/logs/train/"}, "must name a file"),
        ({"file": "/dev/stdout"}, "cannot be below /dev"),
        ({"tensorBoard": "/logs/${trial.nmber}"}, 'did you mean "number"'),
    ],
)
def test_a_mistake_is_named_before_any_job(metrics, message):
    with pytest.raises(SpecError, match=message):
        program(trial={"metrics": metrics})
