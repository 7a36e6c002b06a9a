import json
import math
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nasop.engine.runtime import OutputParser
from nasop.engine.util import last_lines, printable
from nasop.protocol import MAX_METRIC_NAME, MAX_METRICS, Update, decode, encode
from nasop.records.lines import MAX_LINE_BYTES, LineSplitter

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def split(chunks):
    splitter = LineSplitter()
    return [line for chunk in chunks for line in splitter.feed(chunk)] + splitter.finish()


def metrics_in(line, objective="loss"):
    update = OutputParser(objective, None).parse(1, line)
    return update and update.metrics


def updates(lines, step_metric=None):
    parser = OutputParser("loss", step_metric)
    parsed = (parser.parse(number, line.encode()) for number, line in enumerate(lines, 1))
    return [update for update in parsed if update]


@seeded
@given(st.lists(st.lists(st.sampled_from(b"ab\r\n")).map(bytes)))
def test_lines_do_not_depend_on_the_chunks(chunks):
    assert split(chunks) == re.findall(rb"[ab]+", b"".join(chunks))


def test_an_overlong_line_is_dropped_whole():
    longest = b"x" * MAX_LINE_BYTES
    assert split([longest, b"\n", longest, b" loss=0.", b"3\nloss=1"]) == [longest, b"loss=1"]
    assert split([longest + b"x"]) == []


def test_an_endless_line_takes_bounded_memory():
    tracemalloc.start()
    try:
        split(b"x" * 65536 for _ in range(200))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * MAX_LINE_BYTES


@pytest.mark.parametrize(
    "line",
    [
        b"loss=0.3",
        b"loss = 0.3",
        b"loss=.3,",
        b"loss=3.e-1;",
        b"loss=+3E-01",
        b"(loss=0.3)",
        b"done, loss=0.3.",
        b"Training...loss=0.3...saving",
        b"INFO:root:loss=0.3",
        b"epoch 1 - loss=0.3",
        b'loss="0.3"',
        b"{loss=0.3}",
        b"loss=tensor(0.3)",
        b"loss=tensor(0.3000, device='cuda:0', grad_fn=<MeanBackward0>)",
        b"loss=tensor([0.3])",
        b"loss=np.float64(0.3)",
        b"\x1b[1;32mloss\x1b[0m=\x1b[36m0.3\x1b[0m\x1b[K5",
        b"\xff\xfeloss=0.3\xff",
        b"--lr=1 loss=0.3",
        b'{"loss": 0.3, "note": "loss=9", "history": [1]}',
        b'\xef\xbb\xbf {"loss": " 3e-1"} ',
        b'\x1b[32m{"loss": 0.3, "\\ud800": 1, "": 2}\x1b[0m',
    ],
)
def test_a_report_is_read(line):
    assert metrics_in(line) == {"loss": 0.3}


@pytest.mark.parametrize(
    "line",
    [
        *(b"loss=" + value for value in b"3abc 1.2.3 1,234 1_000 1e 0x10 3/10 12:30 1..5".split()),
        *(name + b"=1" for name in b"val/loss val_loss val.loss val-loss loss2 Loss".split()),
        b"loss=",
        b"loss=information",
        b"loss==1",
        b"loss>=1",
        b"loss=tensor([0.3, 0.4])",
        b"loss=tensor([[0.3], [0.4]])",
        b"python train.py --loss=1 -loss=1 --set=loss=1 ['--loss=1']",
        b"saved epoch=3-loss=0.25.ckpt",
        b'{"loss": 0.3',
        b'{"loss": "low", "note": "loss=1"}',
    ],
)
def test_part_of_a_name_or_number_is_no_report(line):
    assert metrics_in(line) is None


@pytest.mark.parametrize("name", ["val/loss", "top-1", "mAP@0.5", "val acc", "acc(%)", "précision"])
def test_the_objective_may_have_any_name(name):
    assert metrics_in(f"n=1,{name}=2".encode(), name) == {"n": 1, name: 2}


@pytest.mark.parametrize(
    "line",
    [
        b"loss=nan a=-inf b=None c=True d=false e=7 f/g=7.0",
        b'{"loss":NaN, "a":"-Infinity", "b":null, "c":true, "d":false, "e":"7", "f":{"g":7.0}}',
    ],
)
def test_values_keep_their_kind(line):
    expected = {"loss": math.nan, "a": -math.inf, "b": None, "c": 1, "d": 0, "e": 7, "f/g": 7.0}
    assert repr(metrics_in(line)) == repr(expected)


@seeded
@given(st.floats() | st.integers())
def test_a_printed_number_comes_back_exactly(number):
    for line in (f"loss={number}", json.dumps({"loss": number})):
        assert repr(metrics_in(line.encode())["loss"]) == repr(number)


def test_an_endless_integer_is_infinite():
    for line in (b"loss=%s", b'{"loss": %s}'):
        assert metrics_in(line % (b"9" * 5000)) == {"loss": math.inf}


@pytest.mark.parametrize(
    "unit", [b"a", b"a.", b"1", b" ", b"a=", b"-", b"a=1,", b"\x1b[", b"\x1b]", b'{"a":', b"a=1.."]
)
def test_a_long_repetitive_line_is_read_to_its_end(unit):
    line = unit * (MAX_LINE_BYTES // len(unit) - 20) + b"z\x07 ; loss=1"
    assert metrics_in(line)["loss"] == 1


@seeded
@given(st.lists(st.sampled_from([b"loss", b"=", b"1", b"e", b".", b" ", b"\xff"]) | st.binary()))
def test_any_bytes_give_an_update_that_can_be_sent(parts):
    update = OutputParser("loss", "e").parse(1, b"loss=1 ; " + b"".join(parts))
    assert decode(Update, encode(update)) == update
    assert "loss" in update.metrics


def test_limits_never_cost_the_objective_the_step_or_the_stop_flag():
    parser = OutputParser("loss", "epoch")
    crowd = " ".join(f"m{number}=1" for number in range(2000))
    parser.parse(1, f"{'x' * (MAX_METRIC_NAME + 1)}=1 {crowd} stop_flag=True".encode())
    update = parser.parse(2, f"{crowd} epoch=4 loss=1".encode())
    assert len(update.metrics) == MAX_METRICS
    assert update.metrics.items() >= {"loss": 1, "epoch": 4, "stop_flag": 1}.items()
    assert parser.names == [f"m{number}" for number in range(MAX_METRICS)]


def test_early_names_join_the_next_step_and_late_ones_amend_the_last():
    assert updates(["lr=1", "loss=5", "acc=7", "lr=2 acc=8", "loss=4", "lr=3", "loss=3 lr=4"]) == [
        Update(sequence=2, metrics={"loss": 5, "lr": 1}),
        Update(sequence=3, metrics={"acc": 7}, amends=True),
        Update(sequence=4, metrics={"acc": 8}, amends=True),
        Update(sequence=5, metrics={"loss": 4, "lr": 2}),
        Update(sequence=7, metrics={"loss": 3, "lr": 4}),
    ]


def test_none_in_text_is_no_report_before_the_first_step():
    found = updates(["Namespace(loss=None)", "loss=1", "loss=None"])
    assert [update.metrics for update in found] == [{"loss": 1}, {"loss": None}]
    assert metrics_in(b'{"loss": null}') == {"loss": None}


def test_a_value_is_carried_only_once():
    assert updates(["lr=1", "loss=5", "loss=4"])[1].metrics == {"loss": 4}


@pytest.mark.parametrize(
    ("lines", "steps"),
    [
        (["epoch=5 loss=1", "loss=1 epoch=10.0", "loss=1"], [5, 10, None]),
        (["epoch=1", "loss=1", "loss=1", "epoch=2", "loss=1"], [1, 1, 2]),
        (["loss=1", "epoch=1", "loss=1"], [None, None]),
        ([f"loss=1 epoch={odd}" for odd in ("nan", "inf", "None", "-1")], [None] * 4),
        ([f"loss=1 epoch={part}" for part in (0.5, 1.0, 1.99)], [0, 1, 1]),
    ],
)
def test_the_step_metric_numbers_steps_by_its_whole_part(lines, steps):
    assert [update.step for update in updates(lines, "epoch") if not update.amends] == steps


def test_printable_text_cannot_steer_a_terminal():
    text = "\x1b[31mgröße\x1b[0m\x1b]0;title\x07\r\n\x00\x9b\u202e\r"
    assert printable(text) == "größe\n\\x00\\x9b\\u202e\\r"


def test_last_lines_are_what_a_terminal_would_show():
    log = b"old\n10%\r50%\r\x1b[K\r\n\n\x1b[31mError: \xff\x1b[0m\n"
    assert last_lines(log, count=2) == "50%\nError: \ufffd"
    assert last_lines(b"x" * 5000 + b"end", limit=6) == "…xxend"
    assert last_lines(b"") == ""
