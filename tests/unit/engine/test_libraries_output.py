"""Output in the shapes that training libraries and plain scripts give it."""

import json
import math
import pprint
import re

import pytest

from nasop.engine.runtime import OutputParser
from nasop.records.lines import MAX_LINE_BYTES, LineSplitter, Redrawn
from nasop.sidecar.tails import FileTail


def parse(text, objective="val_loss", *args, **settings):
    parser = OutputParser(objective, *args, **settings)
    lines = LineSplitter().feed(f"{text}\n".encode())
    updates = (parser.parse(*line) for line in enumerate(lines, 1))
    return parser, [update for update in updates if update and not update.amends]


def values(text, objective="val_loss", *args, **settings):
    """Of the steps that stand in the end, none of which is in doubt."""
    parser, steps = parse(text, objective, *args, **settings)
    kept = []
    for step in steps:
        kept = {None: kept, "step": kept[:-1], "attempt": []}[step.replaces]
        kept.append(step.metrics[objective])
    assert parser.warnings | parser.summary().warnings == {}
    return kept


def keras(epoch, loss, val_loss):
    bar = "\b\b\r\x1b[1m{}/8\x1b[0m \x1b[32m━━━━\x1b[0m \x1b[1m0s\x1b[0m 4ms/step - loss: {}"
    frames = [bar.format(*frame) for frame in [(1, 0.01), (5, 0.02), (8, 0.03), (8, loss)]]
    return f"Epoch {epoch}/2\n{''.join(frames)} - val_loss: {val_loss}\n"


def bar(label, done, postfix=""):
    return f"\r{label}: {done * 25}%|██  | {done}/4 [00:01<00:00, 8.20it/s{postfix}]"


def lightning(scores, prints=False):
    text = bar("Sanity Checking DataLoader 0", 4) + ("val_loss=0.001\n" if prints else "")
    shown = ""
    for epoch, score in enumerate(scores):
        text += "".join(bar(f"Epoch {epoch}", done, shown) for done in range(5))
        text += bar("Validation DataLoader 0", 4) + (f"val_loss={score}\n" if prints else "")
        shown = f", v_num=0, val_loss={score:.3f}"
        text += bar(f"Epoch {epoch}", 4, shown) * 2
    return text


KERAS = keras(1, 0.9, 0.8) + keras(2, 0.6, 0.7)


@pytest.mark.parametrize(
    ("text", "objective", "expected"),
    [
        (KERAS, "val_loss", [0.8, 0.7]),
        (KERAS, "loss", [0.9, 0.6]),
        ("1/8 [>...] - ETA: 1s - loss: 0.1\r8/8 [====] - 1s 4ms/step - loss: 0.4", "loss", [0.4]),
        (lightning([0.8, 0.6, 0.6, 0.4]), "val_loss", [0.8, 0.6, 0.6, 0.4]),
        (lightning([0.81234, 0.61234], prints=True), "val_loss", [0.81234, 0.61234]),
        (bar("Epoch 0", 4, ", val_loss=0.812") + "\nval_loss=0.8123", "val_loss", [0.8123]),
        ("Epoch 2 batch 1 val_loss=0.4\rEpoch 2 batch 2 val_loss=0.4", "val_loss", [0.4]),
        ("[0]\ttrain-auc:0.9\teval-auc:0.7\n[1]\teval-auc:0.8+0.01", "eval-auc", [0.7, 0.8]),
        ("[1]\ttraining's l2: 0.1\tvalid_1's l2: 0.4", "valid_1's l2", [0.4]),
        ("[1]\tv's l2: 0.2\n[2]\tv's l2: 0.3\nBest:\n[1]\tv's l2: 0.2", "l2", [0.2, 0.3, 0.2]),
        ("│  test_loss  │  0.25  │", "test_loss", [0.25]),
        ("v_num: 0.000 val_loss:   \n     0.250", "val_loss", [0.25]),
        ("{'val_loss': 0.2}{'val_loss': 0.2}", "val_loss", [0.2]),
        ("{'loss': '0.9'} {\"val_loss\": 0.2} done {}", "val_loss", [0.2]),
        ("val_loss=0.2val_loss=0.2", "val_loss", [0.2]),
        ("{'val_loss': tensor([0.2], grad_fn=<AddBackward0>), 'a': '<'}", "val_loss", [0.2]),
        ("{'val_loss': <tf.Tensor: shape=(), dtype=float32, numpy=0.2>}", "val_loss", [0.2]),
        (json.dumps({"note": "}", "val": {"loss": 0.2}}, indent=2), "val/loss", [0.2]),
        (
            pprint.pformat({"a": {"loss": 9}, "loss": 0.2, "z": {"loss": 8}}, width=25),
            "loss",
            [0.2],
        ),
        ("args={'loss': 2,\n 'lr': 1}", "loss", []),
        ("Epoch 1\nl=3\nEpoch 2\nl=2\nRestoring the best epoch: 1\nl=4", "l", [3, 2, 4]),
        ("epoch,step,l\n0,49,4\n0,99,3\n1,149,2\n2,199,1", "l", [4, 3, 2, 1]),
        ("psnr=31.5dB\npsnr: 32 dB", "psnr", [31.5, 32]),
        ("size=1.5M\nsize=900k", "size", [1.5e6, 9e5]),
        ("latency=0.2s\nlatency=40ms", "latency", [200, 40]),
        ("loss: 1\nloss: 2\nloss=0.5\nbest loss: 0.1\nloss=0.4", "loss", [0.5, 0.4]),
        ("epoch,loss,val_loss\n0,0.9,\n0,,0.7\n1,0.5,NA\n1,,0.6", "val_loss", [0.7, 0.6]),
        ("e,val_loss\n0,7\n1,6\nacc,e,val_loss\n,0,7.0\n,1,6\n1,2,5", "val_loss", [7, 6, 5]),
    ],
)
def test_output_is_read_as_a_person_reads_it(text, objective, expected):
    assert values(text, objective) == expected


def test_text_in_a_long_dict_is_no_metric():
    _, [step] = parse("{'f1': 3,\n 'val_loss': tensor(0.5, device='cuda:1')}")
    assert step.metrics == {"f1": 3, "val_loss": 0.5}


def test_an_epochs_heading_numbers_its_step():
    assert {step.step for step in parse(KERAS, "val_loss", "epoch")[1]} == {1, 2}


def test_informal_lines_add_only_what_the_spec_names_to_explicit_steps():
    _, [step] = parse("port: 80\nlag: 4\nval_loss=1 (eta: 3)", others=["lag"])
    assert step.metrics == {"val_loss": 1, "lag": 4}


@pytest.mark.parametrize("pattern", [r"(\w+): ([-+.\de]+)", r"acc: (?P<acc>\d\.\d{4})"])
@pytest.mark.parametrize("word", ["nan", "NaN", "-inf"])
def test_a_pattern_that_asks_for_digits_reads_nan(pattern, word):
    [value] = values(f"loss: nan - acc: {word}", "acc", None, [pattern])
    assert repr(value) == repr(float(word))


def test_lightnings_spelling_of_nan_is_read():
    assert math.isnan(values(bar("Epoch 0", 4, ", val_loss=nan.0"))[0])


@pytest.mark.parametrize("spelt", ["71.5%", "71.5,", "71.5%)", "71.5ms", "tensor(71.5)"])
def test_a_pattern_may_capture_a_unit_or_punctuation(spelt):
    assert values(f"top1: {spelt}", "top1", None, [r"(\w+): (\S+)"]) == [71.5]


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("val loss=0.4 train loss=0.1", '"val loss"'),
        ("{'loss': 0.4} {'loss': 0.1}", "patterns"),
        ("train loss: 0.1\nvalid loss: 0.4", '"valid loss"'),
        ("epoch=1 loss=3\nepoch=2 loss=2\nepoch=1 loss=4", "folds"),
        ("Fold 1\nloss=3\nFold 2\nloss=2", "folds"),
        ("epoch=1 loss=9\nepoch=1 loss=3\nepoch=2 loss=2\nepoch=3 loss=1", "skipFirst"),
        ("Before training: loss=9", "skipFirst"),
        ("loss=9\nepoch=1 loss=3", "skipFirst"),
        ("{'loss': 9, 'eval_runtime': 1, 'epoch': 0}", "skipFirst"),
        ("loss=900ms\nloss=1.1s", "patterns"),
        (
            "".join(bar(f"Epoch {e}", n, f", loss={e}.{n}") for e in (0, 1) for n in range(5)),
            "objectives[0].metric",
        ),
    ],
)
def test_a_doubt_is_one_warning_that_names_its_setting(text, setting):
    [warning] = parse(text, "loss")[0].warnings.values()
    assert setting in warning


def test_two_reports_in_every_epoch_are_no_check():
    assert len(values("\n".join(f"epoch={n // 2} val_loss={9 - n}" for n in range(6)))) == 6


def test_a_bar_that_is_drawn_only_at_the_end_gives_a_warning():
    parser, _ = parse("Epoch 9/9 ━━━━━━ 4/4 0:00:01 • 0:00:00 8.2it/s val_loss: 0.310")
    assert "trial.metrics.file" in parser.summary().warnings["bar"]


@pytest.mark.parametrize(
    ("line", "objective"),
    [
        ("step 10: Val Loss 0.25, lr 0.1", "val_loss"),
        ("the val/loss after 3 epochs is 0.25", "val/loss"),
        ("results={'val_loss': 0.25}", "val_loss"),
    ],
)
def test_the_hint_shows_the_nearest_line_and_a_pattern_that_reads_it(line, objective):
    hint = parse(f"Python 3.12\n{line}\nDone in 1.5 minutes", objective)[0].summary().hint
    assert line in hint
    pattern = re.search(r"trial.metrics.patterns: \['(.*)'\]", hint)[1].replace("''", "'")
    assert values(line, objective, None, [pattern]) == [0.25]


def test_the_hint_names_a_similar_metric():
    assert '"eval_loss", make it spec.objectives' in parse("{'eval_loss': 1}")[0].summary().hint


def test_a_table_that_is_there_at_the_start_gives_its_header(tmp_path):
    (path := tmp_path / "log.csv").write_text("epoch,val_loss\n0,0.9\n")
    tail = FileTail(path)
    with path.open("a") as file:
        file.write("1,0.5\n")
    assert tail.read() == [b"epoch,val_loss", b"1,0.5"]


@pytest.mark.parametrize(
    "unit", ["a:", "{'a':1}", "{'", "\\'", "1/1 [", "[=", "1/1 s/step", "epoch ", "loss=1a", "|"]
)
def test_a_long_repetitive_line_takes_linear_time(unit):
    assert values(unit * (MAX_LINE_BYTES // 4 // len(unit)) + "\nval_loss=1") == [1]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("form", "patterns"),
    [
        ("Epoch: [0][{0}/5] acc={1}", []),
        ("[==========] acc={1}", []),
        ("Epoch 1 eval {0} acc: {1}", [r"acc: (?P<acc>[\d.]+)"]),
    ],
)
@pytest.mark.parametrize("scores", [[0.5, 0.6, 0.6, 0.6, 0.7], [0.5, 0.5, 0.5, 0.6]])
def test_equal_values_on_lines_of_their_own_are_steps(form, patterns, end, scores):
    text = end.join(form.format(*each) for each in enumerate(scores))
    assert values(text, "acc", None, patterns) == scores


def test_a_redrawn_line_is_known_however_the_stream_is_cut():
    splitter = LineSplitter()
    lines = [line for byte in b"a\rb\r\nc\n\rd\n" for line in splitter.feed(bytes([byte]))]
    assert [type(line) for line in lines] == [bytes, Redrawn, bytes, Redrawn]


@pytest.mark.parametrize(
    ("form", "summary"),
    [
        ("Fold {}: loss={}", "Mean loss=0.4"),
        ("Fold {}: loss={}", "Final loss=0.4"),
        ("Fold {}\nloss: {}", "Average loss: 0.4"),
        ("Fold {}\nAverage loss={}", ""),
    ],
)
def test_a_programs_own_mean_is_no_folds_value(form, summary):
    lines = [form.format(*fold) for fold in enumerate([0.3, 0.3, 0.6])]
    assert values("\n".join([*lines, summary]), "loss", folds=True) == pytest.approx([0.4])


@pytest.mark.parametrize("first", ["Target loss: 0.01", "loss: 0\nlr: 0.1"])
@pytest.mark.parametrize("gap", [" ", "/2\n8/8 - 1s - "])
def test_an_informal_line_before_the_first_epoch_is_no_step(first, gap):
    assert values(f"{first}\nEpoch 1{gap}loss: 0.5\nEpoch 2{gap}loss: 0.4", "loss") == [0.5, 0.4]


def test_an_epoch_that_is_named_after_its_report_keeps_it():
    assert values("loss: 5\nEpoch 1 done\nloss: 4\nEpoch 2 done", "loss") == [5, 4]


@pytest.mark.parametrize(("sign", "setting"), [("=", "skipFirst"), (": ", "patterns")])
def test_an_explicit_line_before_the_first_epoch_gives_a_warning(sign, setting):
    parser, _ = parse(f"val_loss=0.1\nEpoch 1 val_loss{sign}0.5\nEpoch 2 val_loss{sign}0.4")
    [warning] = (parser.warnings | parser.summary().warnings).values()
    assert setting in warning


@pytest.mark.parametrize("sign", [": ", "="])
@pytest.mark.parametrize("order", [1, -1])
def test_unlabelled_lines_beside_those_of_validation_give_a_warning(sign, order):
    pair = "\n".join([f"loss{sign}0.1", f"Validation loss{sign}0.55"][::order])
    [warning] = parse(f"Epoch 1 {pair}\nEpoch 2 {pair}", "loss")[0].warnings.values()
    assert '"Validation loss"' in warning


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("[CV 1/3] END C=1;, loss=0.8 total time= 0.0s\n[CV 2/3] END C=1;, loss=0.9", "folds"),
        ("split=0 loss=0.8\nsplit=1 loss=0.9", "folds"),
        ("step=1 loss=5\nstep=2 loss=9\nstep=1 loss=4\nstep=2 loss=6", "folds"),
        ("".join(bar("train", n, f", loss=0.{n}") for n in range(5)), "objectives[0].metric"),
        ("".join(f"\rEpoch 0 batch {n}/8 loss=0.{n}" for n in range(8)), "objectives[0].metric"),
    ],
)
def test_other_spellings_of_folds_and_batches_give_a_warning(text, setting):
    parser, _ = parse(text, "loss")
    [warning] = (parser.warnings | parser.summary().warnings).values()
    assert setting in warning


@pytest.mark.parametrize("text", ["latency=0.2 s", "latency: 0.2 seconds", "latency=200 s=3"])
def test_a_latencys_unit_may_stand_apart(text):
    assert values(text, "latency") == [200]
