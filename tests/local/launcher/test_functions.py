"""Functions that are imported by name."""

import pytest

from tests.local.launcher.driver import eventually, trial_env, write

WORK = """
    import ctypes, os, time

    print("imported", flush=True)
    calls = []
    data = open(__file__, "rb", buffering=0)
    log = open("log", "w")

    def objective(trial):
        calls.append(1)
        names = {**globals(), "trial": trial}
        exec(trial.params.get("do", ""), names)
        return eval(trial.params.get("give", "1"), names)
"""


@pytest.fixture
def launcher(launch, tmp_path):
    write(tmp_path / "work.py", WORK)
    return launch("--function", "work:objective")


@pytest.fixture
def call(launcher, tmp_path):
    slot = launcher.slot()
    return lambda do="", give="1": slot.run(env=trial_env(tmp_path, do=do, give=give))


def test_the_module_is_imported_once_and_no_state_passes(launcher, call, tmp_path):
    for _ in range(2):
        outcome = call("log.write('x')", "{'loss': len(calls), 'read': data.read(6).decode()}")
        assert outcome == (0, '\n{"step": 1, "loss": 1, "read": "import"}\n')
    assert launcher.log.read_text() == "imported\n"
    assert (tmp_path / "log").read_text() == "xx"


def test_what_a_function_returns_is_a_step_or_amends_the_last(call):
    report, first = "trial.report({'loss': 2, 'a': 1})", {"step": 1, "loss": 2, "a": 1}
    assert call(give="0.5").lines == [{"step": 1, "loss": 0.5}]
    assert call(give="float('nan')").lines == [{"step": 1, "loss": "nan"}]
    assert call(report, "None").lines == call(report, "2.0").lines == [first]
    assert call(report, "1").lines == [first, {"step": 2, "loss": 1}]
    for further in "{'loss': 2, 'a': 1, 'b': 3}", "{'b': 3}", "{'b': 3, 'step': 1}":
        assert call(report, further).lines == [first, {"amends": {"b": 3}}]


def test_anything_else_is_an_error(call):
    for wrong in "'0.5'", "(1, 2)", "[1]", "True":
        status, output = call(give=wrong)
        assert status == 1
        assert "must return a number, a dict of metrics, or None" in output
    for nothing in "None", "{'other': 1}":
        assert 'neither returned nor reported "loss"' in call(give=nothing).output


def test_a_trial_that_raises_or_crashes_fails_alone_with_its_traceback(call):
    status, output = call(give="1 / 0")
    assert status == 1
    assert "work.py" in output.splitlines()[1]
    assert output.endswith("ZeroDivisionError: division by zero\n")
    status, output = call("ctypes.string_at(0)")
    assert status == 139
    assert "in objective" in output
    assert call().status == 0


def test_a_trial_that_hangs_in_c_shows_where(launcher, tmp_path):
    slot = launcher.slot()
    hang = "print('up'); sum(iter(int, 1))"
    slot.start(env=trial_env(tmp_path, do=hang), grace=0.5)
    slot.line()
    slot.stop()
    assert "in objective" in slot.finish().output


def test_the_answer_stop_ends_a_function_quietly(launcher, tmp_path):
    slot = launcher.slot()
    slot.start(env=trial_env(tmp_path, answers=True, do="trial.report({'loss': 2}); print('on')"))
    eventually((tmp_path / "checkpoints/tmp-nasop/question.tmp").exists)
    (tmp_path / "checkpoints/tmp-nasop/answer.tmp").write_text("1 stop")
    assert slot.finish() == (143, '\n{"step": 1, "loss": 2}\n')


@pytest.mark.parametrize(
    ("module", "status", "words"),
    [("import absent", 1, "No module named 'absent'"), ("import os; os.abort()", 134, "work.py")],
)
def test_a_failing_import_fails_each_trial(launch, tmp_path, module, status, words):
    write(tmp_path / "files/work.py", module)
    slot = launch("--function", "work:f", env={"NASOP_FILES": str(tmp_path / "files")}).slot()
    for _ in range(2):
        outcome = slot.run(env=trial_env(tmp_path))
        assert outcome.status == status
        assert words in outcome.output


def test_a_trial_can_be_stopped_while_the_import_hangs(launch, tmp_path):
    write(tmp_path / "work.py", "import time; time.sleep(600)")
    launcher = launch("--function", "work:f")
    slot = launcher.slot()
    slot.start()
    slot.stop()
    assert slot.finish().status == 143
    launcher.process.terminate()
    assert launcher.control.receive() == ({"terminating": True}, None)
    assert launcher.exit(0) == 0


def test_the_libraries_that_a_function_imports_are_loaded_for_later_trials(launch, tmp_path):
    for name in "first", "later":
        write(tmp_path / f"site-packages/{name}.py", f"print('{name}', flush=True)")
    write(tmp_path / "work.py", "def f(trial):\n import first\n str()\n import later\n return 1")
    launcher = launch("--function", "work:f", env={"PYTHONPATH": str(tmp_path / "site-packages")})
    slot = launcher.slot()
    outputs = [slot.run(env=trial_env(tmp_path)).output for _ in range(3)]
    assert [output.splitlines()[0] for output in outputs] == ["later", "", ""]
    assert launcher.log.read_text() == "first\nlater\n"


@pytest.mark.thorough
def test_callbacks_share_the_trial_and_numpy_scalars_are_numbers(launch, tmp_path):
    work = """
        import numpy, xgboost
        from nasop_sdk.xgboost import NasopCallback

        data = xgboost.DMatrix(numpy.eye(9), numpy.arange(9))

        def f(trial):
            options = {"evals": [(data, "all")], "verbose_eval": False}
            xgboost.train({}, data, 20, callbacks=[NasopCallback()], **options)
            return numpy.float32(trial.step)
    """
    write(tmp_path / "work.py", work)
    outcome = launch("--function", "work:f").slot().run(env=trial_env(tmp_path))
    assert [line["step"] for line in outcome.lines] == [10, 20, 21]
    assert outcome.lines[-1]["loss"] == 20
    assert all(line.startswith('{"step": ') for line in outcome.output.splitlines() if line)
