"""`nasop init` on scripts: the script's own parser must accept each command line."""

import csv
import runpy
import sys
import textwrap
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nasop.api.load import load_experiments
from nasop.cli import app
from nasop.engine.runtime import OutputParser
from nasop.engine.runtime.command import build_launch
from nasop.space import Space

SCORE = "\nloss = 0.25\nprint(f'val_loss={loss}')\n"
CLASSIC = """
import argparse, os
DEFAULT_LR = 1e-3
MODELS = {"mlp": int, "no": float}

def positive(text):
    assert float(text) > 0
    return float(text)

def build():
    p = argparse.ArgumentParser()
    p.add_argument("--lr", "--learning-rate", type=positive, default=DEFAULT_LR)
    p.add_argument("-b", "--batch-size", type=int, default=os.cpu_count() * 8)
    p.add_argument("--test-batch-size", type=int, default=1000, help="for\\ntesting: # only")
    p.add_argument("--val-split", type=float, default=0.2)
    p.add_argument("--epochs", type=int, default=3)
    p.add_argument("--model", choices=sorted(MODELS.keys()), required=True)
    p.add_argument("--device", choices=["cuda", "cpu"], required=True)
    p.add_argument("--arch", choices=dir(os), default="path")
    p.add_argument("--momentum", default=0.9)
    p.add_argument("--shuffle", type=bool, default=True)
    p.add_argument("--hidden", type=int, nargs="+", default=[64, 32])
    p.add_argument("--dry-run", action="store_true")
    p.add_argument("--nesterov", action="store_true")
    p.add_argument("--augment", action=argparse.BooleanOptionalAction)
    p.add_argument("--seed", type=int, required=True)
    p.add_argument("--out-dir", required=True)
    p.add_argument("-y", type=float, default=0.5)
    p.add_argument("activation", choices=("relu", "tanh"))
    group = p.add_mutually_exclusive_group()
    group.add_argument("--l1", type=float, default=0.01)
    group.add_argument("--l2", type=float, default=0.01)
    if os.environ.get("NEVER_SET"):
        p.add_argument("--gamma", type=float, default=0.5)
    return p

args = build().parse_args()
"""
REQUIRED = """
import argparse
p = argparse.ArgumentParser()
add = p.add_argument
add("data")
add("--label", required=True)
add("--lr", type=float, required=True)
add("--dropout", type=float, default=0.1)
g = p.add_mutually_exclusive_group(required=True)
g.add_argument("--fast", action="store_true")
g.add_argument("--slow", action="store_true")
args = p.parse_args()
"""
SUBCOMMANDS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--dropout", type=float, default=0.1)
parser.add_argument("--quiet", action="store_true")
commands = parser.add_subparsers(dest="command", required=True)
p = commands.add_parser("serve")
p.add_argument("--model", required=True)
p = commands.add_parser("train")
p.add_argument("--lr", type=float, default=0.1)
p.add_argument("--data", required=True)
args = parser.parse_args()
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def nasop(*words, status=0):
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def init(source, *words):
    Path("train.py").write_text(textwrap.dedent(source))
    nasop("init", "train.py", *words)
    assert "Warning" not in nasop("validate", "train.yaml")
    return load_experiments(Path("train.yaml"))[0].spec


def parsed(spec, monkeypatch):
    """What the script's parser makes of each example of the space."""
    found = []
    for example in Space(spec).examples():
        own = {"number": 0, "seed": 7, "tag": "", "checkpoint_dir": ""}
        launch = build_launch(spec.trial, parameters=example.parameters, **own)
        monkeypatch.setattr(sys, "argv", [*launch.command[1:], *launch.args])
        found.append((example.parameters, runpy.run_path("train.py")["args"]))
    assert found
    return found


def test_hyperparameters_are_searched_and_settings_are_not(monkeypatch):
    spec = init(CLASSIC + SCORE)
    assert spec.parameters == {
        "lr": {"logUniform": [1e-4, 1e-2]},
        "batch_size": {"choice": [32, 64, 128]},
        "model": {"choice": ["mlp", "no"]},
        "nesterov": {"choice": [False, True]},
        "y": {"uniform": [0.25, 0.75]},
        "activation": {"choice": ["relu", "tanh"]},
    }
    for values, args in parsed(spec, monkeypatch):
        assert {name: getattr(args, name) for name in values} == values
        assert (args.device, args.seed, args.val_split, args.dry_run) == ("cpu", 7, 0.2, False)
    assert "# epochs: 3\n" in Path("train.yaml").read_text()


def test_what_cannot_be_guessed_is_asked_for(monkeypatch):
    Path("train.py").write_text(REQUIRED + SCORE)
    asked = nasop("init", "train.py", status=2)
    assert "requires data, --label, --fast or --slow" in asked
    assert "nasop init train.py -- DATA --label LABEL --fast" in asked
    assert not Path("train.yaml").exists()

    spec = init(REQUIRED + SCORE, "--", "--lab", "no", "my data.csv", "--slow", "--dropout=0")
    assert list(spec.parameters) == ["lr"]
    for values, args in parsed(spec, monkeypatch):
        assert (args.data, args.label, args.dropout) == ("my data.csv", "no", 0)
        assert args.lr == values["lr"]


@pytest.mark.parametrize("given", ["--quiet train --data d", "--data d --quiet"])
def test_a_subcommand_gets_its_own_options(monkeypatch, given):
    spec = init(SUBCOMMANDS + SCORE, "--", *given.split())
    for values, args in parsed(spec, monkeypatch):
        assert (args.command, args.data, args.quiet) == ("train", "d", True)
        assert values == {"dropout": args.dropout, "lr": args.lr}


def test_a_parser_is_found_in_a_file_beside_the_script(monkeypatch):
    Path("init_opts.py").write_text(
        "import argparse\np = argparse.ArgumentParser()\n"
        "p.add_argument('--layers', type=int)\np.set_defaults(layers=4)\n"
        "if __name__ == '__main__':\n    p.add_argument('--lr', type=float)\n"
    )
    spec = init("from init_opts import p\nargs = p.parse_args()" + SCORE)
    assert spec.parameters == {"layers": {"int": [2, 8]}}
    assert all(args.layers == values["layers"] for values, args in parsed(spec, monkeypatch))


def test_a_script_without_options_gets_one_trial_and_is_not_run():
    spec = init("open('ran', 'w')" + SCORE)
    assert (spec.parameters, spec.budget.trials) == ({}, 1)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("printing", "metric", "direction"),
    [
        ("print(f'epoch={e} loss={bad:.3f} val/loss={good:.3f}')", "val/loss", "minimize"),
        ("print(f'train loss={bad}'); print(f'val loss={good}')", "val_loss", "minimize"),
        ("print('Train accuracy:', bad); print('Accuracy:', good, 'ok')", "accuracy", "maximize"),
        ("print('RMSE (test): %.2f, took %d%%' % (good, e))", "rmse_test", "minimize"),
        ("print(json.dumps({'train_auc': bad, 'val_auc': good}))", "val_auc", "maximize"),
        ("score = good; print(score)", "score", "maximize"),
        ("text = f'F1 = {good}'; print(text)", "f1", "maximize"),
        ("print('valid [' + str(e) + '] error ' + str(good))", "valid_error", "minimize"),
        (
            "print('Train Epoch: {} Loss: {:.6f}'.format(e, bad))\n"
            "print('\\nTest set: Average loss: {:.4f}, Accuracy: {}/{}\\n'.format(good, e, e))",
            "test_set_average_loss",
            "minimize",
        ),
    ],
)
def test_the_score_is_read_from_what_the_script_prints(capsys, printing, metric, direction):
    spec = init(f"import json\ne, good, bad = 1, 0.25, 0.75\n{printing}")
    assert (spec.objectives[0].metric, spec.objectives[0].direction) == (metric, direction)
    runpy.run_path("train.py")
    parser, lines = OutputParser.of(spec), capsys.readouterr().out.encode().splitlines()
    steps = filter(None, (parser.parse(number, line) for number, line in enumerate(lines, 1)))
    assert [step.metrics[metric] for step in steps] == [0.25]


def test_a_score_that_is_not_recognised_must_be_named():
    Path("train.py").write_text("print(f'gain={1}')")
    assert "--minimize or --maximize" in nasop("init", "train.py", status=2)
    [objective] = init("print(f'gain={1}')", "--maximize", "gain").objectives
    assert (objective.metric, objective.direction) == ("gain", "maximize")


def test_nothing_is_overwritten():
    Path("My Train.py").write_text(SCORE)
    Path("my-train.yaml").write_text("mine")
    assert "my-train.yaml is already there" in nasop("init", "My Train.py", status=2)
    assert Path("my-train.yaml").read_text() == "mine"
    nasop("init", "My Train.py", "--to", "other.yaml")
    assert "my-train is valid" in nasop("validate", "other.yaml")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.py", "cannot read absent.py"),
        ("old.py", "old.py is not valid Python: "),
        ("old.py --target y", "are for a table"),
        ("notes.ipynb", "neither a Python script"),
        ("rows.csv", "--target COLUMN"),
    ],
)
def test_bad_input_is_named(words, message):
    Path("old.py").write_text("print 'loss'")
    assert message in nasop("init", *words.split(), status=2)


def test_a_tables_odd_names_stay_text_and_unusable_columns_are_left_out():
    names = ["no", "1e3", "a: b # c", "null", "[x, y]", "it's", "Größe", "2024-01-01"]
    rows = [
        [row + 1, f"Person {row}x", *(row * k % 7 for k in range(1, 9)), "ab"[row % 2]]
        for row in range(30)
    ]
    with Path("My Rows.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["id", "name", *names, "on"], *rows])
    printed = nasop("init", "My Rows.csv", "--target", "on")
    assert 'Left out "id"' in printed
    assert "like names or IDs" in printed
    assert "Warning" not in nasop("validate", "my-rows.yaml")
    spec = load_experiments(Path("my-rows.yaml"))[0].spec
    assert (spec.data.features, spec.data.target) == (names, "on")
    assert spec.model["layers"][-1] == {"dense": {"units": 2}}


@pytest.mark.parametrize(
    ("target", "option", "cause"),
    [("x", "--maximize", "for a regression"), ("kind", "--minimize", "must be maximize")],
)
def test_an_objective_that_cannot_find_the_best_network_is_refused(target, option, cause):
    Path("rows.csv").write_text("x,kind\n" + "".join(f"{n / 3},{n % 2}\n" for n in range(30)))
    assert cause in nasop("init", "rows.csv", "--target", target, option, "val_f1", status=2)


def test_a_target_that_leaves_doubt_needs_a_task():
    Path("rows.csv").write_text("x,stars\n" + "".join(f"{n / 3},{n % 3 * 5}\n" for n in range(30)))
    assert "--task is needed" in nasop("init", "rows.csv", "--target", "stars", status=2)
    assert '--target: rows.csv has no column "star"' in nasop(
        "init", "rows.csv", "--target", "star", status=2
    )
    nasop("init", "rows.csv", "--target", "stars", "--task", "regression")
    assert load_experiments(Path("rows.yaml"))[0].spec.objectives[0].metric == "val_rmse"
