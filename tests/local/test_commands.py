"""What the commands print, and their exit statuses."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.local.laptop import BIN, CHECKOUT, GATED, program
from tests.testbed.processes import free_port, run

TRIAL_KEYS = {
    *("number", "state", "parameters", "decisions", "config", "seed", "metrics", "step"),
    *("attempts", "seconds", "gpuSeconds", "checkpoint", "log", "cause", "message"),
    *("checkpointNote", "retryOf", "outsideSpace", "code"),
    *("meanMetrics", "testMetrics", "parents", "tag", "stage", "measuredLatency"),
}


@pytest.mark.parametrize(
    "command", [[BIN / "nasop"], [BIN / "kubectl-nas"], [sys.executable, "-m", "nasop"]]
)
def test_help_lists_the_commands_and_loads_nothing_heavy(command):
    done = run(*command, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    for name in ("validate", "run", "trials", "best", "stop", "resume", "sample", "operator"):
        assert f"\n  {name} " in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"pydantic", "boto3", "aiohttp", "torch", "yaml"}


def test_a_search_is_run_and_read_back(laptop_on_either_store):
    laptop = laptop_on_either_store
    source = "for loss in (2, params['x'], 1): print(f'loss={loss} twice={2 * loss}')"
    output = laptop.run(program(source, trials=3))
    assert all(f"\nTrial {number} Succeeded loss=" in output for number in range(3))
    assert "\x1b" not in output

    trials = laptop.trials()
    assert [trial["number"] for trial in trials] == [0, 1, 2]
    for trial in trials:
        x = trial["parameters"]["x"]
        assert trial.keys() == TRIAL_KEYS
        assert trial["config"] == {"parameters": {"x": x}}
        assert trial["metrics"] == {"loss": x, "twice": 2 * x}
        assert (trial["state"], trial["step"], trial["attempts"]) == ("Succeeded", 2, 1)
    best = min(trials, key=lambda trial: trial["parameters"]["x"])
    assert json.loads(laptop.on_store("best", "demo", "-o", "json")) == best
    assert f"Best trial  {best['number']} " in output
    assert f"\n{best['number']} * " in laptop.on_store("trials", "demo")
    assert 'did you mean "demo"' in laptop.on_store("best", "dmeo", status=2)
    assert 'no run "7"' in laptop.on_store("trials", "demo", "--run", "7", status=2)


def test_the_seed_decides_the_trials_and_sample_foretells_them(laptop):
    def drawn(name, seed, parallel):
        laptop.run(
            program(
                trials=4, parallel=parallel, search={"algorithm": "random", "seed": seed}, run=name
            )
        )
        return [(trial["parameters"], trial["seed"]) for trial in laptop.trials()]

    first = drawn("a", 7, parallel=1)
    assert drawn("b", 7, parallel=3) == first
    assert drawn("c", 8, parallel=3) != first
    samples = json.loads(laptop.nasop("sample", "demo.yaml", "-n", 4, "--seed", 7, "-o", "json"))
    assert [sample["parameters"] for sample in samples] == [values for values, _ in first]


def test_sample_needs_no_command_but_validate_does(laptop):
    file = laptop.write(program(parameters={"k": {"int": [3, 3]}}) | {"trial": {}})
    [sample] = json.loads(laptop.nasop("sample", file, "-n", 1, "-o", "json"))
    assert (sample["parameters"], sample["config"]) == ({"k": 3}, {"parameters": {"k": 3}})
    assert "spec.trial: needs a command" in laptop.nasop("validate", file, status=2)


def test_the_version_is_the_packages(laptop):
    assert laptop.nasop("--version") == f"nasop {version('nasop')}\n"


def test_one_of_a_thing_is_singular_and_a_warning_is_said_once(laptop):
    bound = [{"metric": "absent", "max": 1}]
    output = laptop.run(program(parameters={"x": 1}, trials=1, constraints=bound))
    assert "Finished 1 trial." in output
    assert output.count('Warning: spec.constraints names "absent"') == 1
    assert "with 1 assignment\n" in laptop.nasop("validate", "demo.yaml")


def test_a_failure_promises_no_grace_period(laptop):
    output = laptop.run(program("sys.exit(1)", budget={"trials": 3, "failures": 0}), status=1)
    assert "1 trial failed" in output
    assert "gracePeriod" not in output


def test_resume_clears_a_hand_written_flag_before_the_first_run(laptop):
    laptop.run_folder.mkdir(parents=True)
    (file := laptop.run_folder / ".env.json").write_text('{"stop": true}')
    assert "Cleared the stop flag" in laptop.on_store("resume", "demo")
    assert json.loads(file.read_text()) == {"stop": False}
    assert "was not set" in laptop.on_store("resume", "demo")


def test_validate_counts_a_finite_space(laptop):
    file = laptop.write(program(parameters={"x": {"int": [1, 40]}, "y": {"int": [1, 30]}}))
    assert "demo is valid, with 1,200 assignments" in laptop.nasop("validate", file)


def test_validate_goes_through_all_files_and_names_the_field(laptop):
    bad = laptop.write(program(budget={"trails": 3}))
    output = laptop.nasop("validate", bad, CHECKOUT / "examples/digits.yaml", status=2)
    assert "demo.yaml: spec.budget.trails" in output
    assert 'did you mean "trials"' in output
    assert "digits is valid" in output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run absent.yaml", "absent.yaml: cannot read the file"),
        ("sample .", "cannot read the file"),
        ("sample demo.yaml --seed -1", "--seed"),
        ("run demo.yaml --store demo.yaml", "demo.yaml/default/demo/1"),
        ("run demo.yaml --store gs://bucket", "not a gs:// URL"),
        ("trials demo --store absent", 'holds no experiment "demo"'),
        ("stop --all --store absent", "does not exist"),
        ("stop demo --all --store .", "name, or --all"),
        ("resume ../.. --store .", "holds no experiment"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing_behind(laptop, words, message):
    laptop.write(program())
    assert message in laptop.nasop(*words.split(), status=2)
    assert [path.name for path in laptop.folder.iterdir()] == ["demo.yaml"]


def test_a_program_that_is_not_there_is_refused_before_any_trial(laptop):
    output = laptop.run(program(trial={"command": ["no-such-program"]}), status=2)
    assert 'spec.trial.command[0]: "no-such-program"' in output


def test_a_wrong_bucket_key_or_server_is_bad_input(laptop, s3):
    laptop.use(s3)
    laptop.env["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"
    output = laptop.run(program(), status=2)
    assert "wrong key" in output
    assert "not-the-secret" not in output
    laptop.use(s3)
    assert "no-such-bucket" in laptop.nasop("best", "x", "--store", "s3://no-such-bucket", status=2)
    laptop.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{free_port()}"
    assert "unreachable" in laptop.run(program(), status=2)


@pytest.mark.thorough
def test_a_closed_pipe_ends_no_search_and_is_no_error(laptop):
    running = laptop.start(program(GATED), stdout=subprocess.PIPE)
    assert b"results are kept in" in running.process.stdout.readline()
    running.process.stdout.close()
    laptop.allow()
    assert running.finish() == ""
    assert laptop.states() == ["Succeeded"] * 2

    reader, writer = os.pipe()
    os.close(reader)
    for output in "json", "table":
        command = [BIN / "nasop", "trials", "demo", "--store", laptop.store, "-o", output]
        done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (0, b"")
    os.close(writer)
