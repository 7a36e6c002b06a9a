"""`nasop try`."""

import shlex

import pytest

from tests.local.laptop import digits, program

FOLDER = "${trial.checkpointDir}"
# Its first attempt waits at its second step to be stopped.
RESUMABLE = """
saved = Path(sys.argv[2], "epoch")
start = int(saved.read_text()) if saved.exists() and {loads} else 0
is_first = not os.path.exists("begun")
mark("begun")
for epoch in range(start + 1, 5):
    saved.with_suffix(".tmp").write_text(str(epoch))
    saved.with_suffix(".tmp").rename(saved)
    print(f"epoch={{epoch}} loss={{1 / epoch}}")
    if is_first and epoch == 2:
        wait_for("never")
"""


def attempt(laptop, spec, *options, status=0):
    return laptop.nasop("try", laptop.write(spec), *options, status=status)


def line_with(output, text):
    return next(line for line in output.splitlines() if text in line and not line.startswith("$"))


def test_it_shows_one_trial_and_keeps_nothing(laptop):
    source = r"""
    mark("argv", json.dumps(sys.argv[1:]))
    print("\x1b]0;title\x07\x1b[31m[bold]hello[/bold]\x08")
    print("lr=0.1")
    print("loss=0.25")
    print("loss=0.5")
    Path(sys.argv[2], "model.bin").write_text("abc")
    """
    (scratch := laptop.folder / "tmp").mkdir()
    laptop.env["TMPDIR"] = str(scratch)
    trial = {"args": [FOLDER, "it's $x"], "stopWhen": [{"metric": "absent", "min": 1}]}
    output = attempt(laptop, program(source, trials=50, trial=trial))
    [command] = [line for line in output.splitlines() if line.startswith("$ ")]
    assert command.endswith(shlex.quote("it's $x"))
    assert line_with(output, "hello") == r"  | [bold]hello[/bold]\x08"
    assert "\x1b" not in output
    assert line_with(output, "| lr=0.1").endswith("=> lr, for the next step")
    assert line_with(output, "| loss=0.25").endswith("=> step: loss=0.25 lr=0.1")
    assert "2 steps:" in output
    assert "Score: loss=0.25, from step 1" in output
    assert "model.bin  (3 bytes)" in output
    assert 'Warning: trial.stopWhen names "absent"' in output
    assert sorted(path.name for path in laptop.folder.rglob("*")) == ["argv", "demo.yaml", "tmp"]


def test_a_metrics_file_is_shown_beside_the_output(laptop):
    log = "${trial.outputDir}/log"
    source = "print('loss=9'); open(sys.argv[2], 'w').write('loss=1')"
    output = attempt(laptop, program(source, trial={"args": [log], "metrics": {"file": log}}))
    assert line_with(output, "loss=9") == "  | loss=9"
    assert line_with(output, "file | loss=1").endswith("=> step: loss=1")


def test_a_failed_trial_is_status_1_and_bad_input_2(laptop):
    output = attempt(laptop, program("sys.exit('no such dataset')"), status=1)
    assert "Failed (Crashed): Exited with status 1." in output
    assert "no program" in attempt(laptop, program(trial={"command": ["./absent"]}), status=2)
    assert "cannot go with" in attempt(laptop, program(), "--resume", "--dry-run", status=2)


@pytest.mark.parametrize(
    ("loads", "verdict"),
    [
        (True, "It went on: it was stopped after epoch 2, and then reported epoch 3."),
        (False, "It began again: it was stopped after epoch 2, and then reported epoch 1."),
    ],
)
def test_resume_says_whether_it_went_on(laptop, loads, verdict):
    spec = program(RESUMABLE.format(loads=loads), trial={"args": [FOLDER]})
    assert verdict in attempt(laptop, spec, "--resume")


def test_resume_has_only_what_the_store_has(laptop):
    source = """
    left = Path(sys.argv[2], "never-uploaded.tmp")
    print(f"loss=1 found={left.exists()}")
    if not os.path.exists("begun"):
        mark("begun")
        left.touch()
        print("loss=0")
        wait_for("never")
    """
    output = attempt(laptop, program(source, trial={"args": [FOLDER]}), "--resume")
    assert output.count("| loss=1 found=False") == 2
    assert "It began again: no whole checkpoint" in output


def test_a_script_with_the_sdk_goes_on(laptop):
    source = """
    sys.path.append(sys.argv[2])
    from nasop_sdk import Trial
    trial = Trial()
    for step in range(trial.step + 1, 4):
        trial.report({"loss": -step}, lambda folder: (folder / "weights").touch())
        if step == 1:
            wait_for("never")
    """
    spec = program(source, trial={"sdk": True, "args": ["${trial.filesDir}"]})
    assert "It went on" in attempt(laptop, spec, "--resume", "--stop-after", "1")


def test_the_built_in_trainer_can_be_tried(laptop):
    output = attempt(laptop, digits(training={"epochs": 2}))
    assert "2 steps:" in output
    assert "Score: val_accuracy=" in output
    assert "model.safetensors" in output


def test_a_dry_run_prints_commands_and_runs_none(laptop):
    trial = {"command": ["touch", "ran"], "args": [FOLDER], "flags": {"x": "${params.x}"}}
    spec = program(trial=trial, parameters={"x": {"choice": ["a b", "c"]}})
    commands = [line for line in attempt(laptop, spec, "--dry-run").splitlines() if line[0] == "$"]
    assert len(commands) == 3
    assert set(commands) <= {f"$ touch ran /nasop/checkpoint {x}" for x in ("'--x=a b'", "--x=c")}
    assert not (laptop.folder / "ran").exists()


def test_a_function_is_shown_with_what_is_read_of_it(laptop):
    source = "def f(trial):\n    print('loss=9')\n    return 0.25"
    output = attempt(laptop, program() | {"trial": {"function": "a:f", "files": {"a.py": source}}})
    assert "Calls a:f" in output
    assert "with NASOP_PARAMS=" in output
    assert line_with(output, "loss=9") == "  | loss=9"
    assert line_with(output, '"loss": 0.25').endswith("=> step 1: step=1 loss=0.25")


@pytest.mark.thorough
def test_a_warm_program_is_stopped_midway_too(laptop):
    spec = program(RESUMABLE.format(loads=True), trial={"args": [FOLDER], "reuse": True})
    output = attempt(laptop, spec, "--resume")
    assert "It went on" in output
    assert sum(line.startswith("$ ") for line in output.splitlines()) == 2
