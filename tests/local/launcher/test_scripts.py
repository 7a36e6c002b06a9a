"""Unchanged Python scripts, whose libraries are loaded once."""

import gzip
import os
import subprocess
import sys

import pytest

from tests.local.launcher.driver import write

PYTHON = sys.executable


@pytest.fixture
def library(tmp_path):
    """Writes one that notes each of its imports. Returns a function that counts them."""

    def library(name, code="", folder="site-packages"):
        notes = tmp_path / f"{name}.imports"
        notes.touch()
        noting = f"with open({str(notes)!r}, 'a') as notes: notes.write('x')"
        write(tmp_path / folder / f"{name}.py", f"import os, random, sys\n{noting}\n{code}")
        return lambda: len(notes.read_text())

    return library


@pytest.fixture
def env(tmp_path):
    return {"PYTHONPATH": f"{tmp_path}/site-packages:{tmp_path}/linked", "PYTHONUNBUFFERED": "1"}


@pytest.fixture
def start(launch, tmp_path, env):
    def start(script, *command):
        write(tmp_path / "train.py", script).chmod(0o755)
        command = command or (PYTHON, "train.py")
        slot = launch("--", *command, env=env).slot()
        return lambda *arguments, **variables: slot.run([*command, *arguments], variables)

    return start


@pytest.mark.parametrize(
    "command", [(PYTHON, "-u", "train.py"), (PYTHON, "-m", "train"), ("./train.py",)]
)
def test_a_fork_is_like_a_cold_start(start, library, tmp_path, env, command):
    imports, own_imports = library("heavy", "calls = []"), library("own", "import heavy", ".")
    run = start(
        f"""
        #!{PYTHON}
        import os, signal, sys, threading
        import own
        own.heavy.calls.append(1)
        print(sorted(globals()), __file__, sys.argv, sys.path, own.heavy.calls, sys.stdin.read())
        print([signal.getsignal(n) for n in signal.Signals], threading.current_thread().name)
        print(sorted(set(os.environ) - {{"NASOP_LAUNCHER"}}))
        def fail(): raise KeyError(sys.argv[1])
        fail()
        """,
        *command,
    )
    outcomes = [run("a"), run("b")]
    assert (imports(), own_imports()) == (1, 2)
    for argument, outcome in zip("ab", outcomes, strict=True):
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "input": "",
            "text": True,
        }
        cold = subprocess.run([*command, argument], cwd=tmp_path, env=os.environ | env, **options)
        assert outcome == (cold.returncode, cold.stdout)


def test_a_fork_ends_as_the_interpreter_does(start, tmp_path):
    run = start("""
        import atexit, ctypes, gzip, multiprocessing, sys, tempfile, threading, time
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(abs, [-1]))
            plain, packed = open("plain", "w"), gzip.open("packed", "wt")
            plain.write("plain"), packed.write("packed")
            scratch = tempfile.NamedTemporaryFile(prefix="scratch", dir=".")
            threading.Thread(target=lambda: [time.sleep(0.05), print("thread")]).start()
            atexit.register(print, "atexit")
            atexit.register(ctypes.CDLL(None).printf, b"C")
            sys.exit(3)
    """)
    status, output = run()
    assert (status, output.replace("C", "", 1)) == (3, "[1]\nthread\natexit\n")
    assert "C" in output
    assert (tmp_path / "plain").read_text() == "plain"
    assert gzip.decompress((tmp_path / "packed").read_bytes()) == b"packed"
    assert not list(tmp_path.glob("scratch*"))


def test_a_request_that_a_fork_cannot_serve_starts_cold(start, library):
    imports = library("heavy", "mode = os.environ.get('MODE'); dict(os.environ)")
    run = start("import heavy, os; print(heavy.mode, os.environ.get('RANK'))")
    assert run(RANK="1", CUDA_VISIBLE_DEVICES="1", OTHER="x").output == "None 1\n"
    assert imports() == 1
    assert run(MODE="fast").output == "fast None\n"
    assert run(OMP_NUM_THREADS="77").status == run().status == 0
    assert imports() == 3


def test_variables_act_on_imports_in_the_order_of_the_script(start, library):
    imports = [library(name, "mode = os.environ.get('MODE')") for name in "abc"]
    run = start("""
        import os, sys
        print(os.environ.get("MODE"))
        import a
        os.environ["MODE"] = "constant"
        import b
        def configure(): os.environ["MODE"] = sys.argv[1]
        configure()
        import c
        print(a.mode, b.mode, c.mode)
    """)
    for mode in "xyz":
        assert run(mode).output == f"None\nNone constant {mode}\n"
    assert [count() for count in imports[:2]] == [1, 1]


@pytest.mark.parametrize(
    ("code", "values"),
    [
        ("value = 1", "11"),
        ("value = sys.argv[1]", "ab"),
        ("value = os.environ.get('NASOP_PARAMS')", "ab"),
        ("random.seed(0); value = 1", "11"),
    ],
)
def test_a_module_on_the_path_is_preloaded_unless_it_could_tell(start, library, code, values):
    imports, linked = library("heavy"), library("project", f"import heavy; {code}", "linked")
    run = start("import project, random; print(project.value, random.random())")
    first, second = (run(each, NASOP_PARAMS=each).output.split() for each in "ab")
    assert first[0] + second[0] == values
    assert (first[1] == second[1]) == ("seed" in code)
    counts = imports(), linked()
    run("c")
    assert (imports(), linked()) == (counts[0], counts[1] + (code != "value = 1"))


def test_late_imports_are_learnt_from_a_trial(start, library):
    imports = library("late", "random.random()")
    run = start("def main():\n    import late\nmain()")
    assert [run().status for _ in range(4)] == [0] * 4
    assert imports() == 2


def test_a_late_import_that_draws_after_a_seed_is_not_learnt(start, library):
    library("late", "random.random()")
    run = start("import random\nrandom.seed(0)\nimport late\nprint(random.random())")
    assert run() == run() == run()


@pytest.mark.parametrize("script", ["import busy", "def main():\n    import busy\nmain()"])
def test_a_library_that_starts_a_thread_is_imported_by_each_trial(start, library, script):
    thread = "threading.Thread(target=threading.Event().wait, daemon=True).start()"
    library("busy", f"import threading; {thread}")
    run = start(f"{script}\nimport threading; print(threading.active_count())")
    assert run() == run() == run() == (0, "2\n")


def test_a_module_of_the_script_may_have_a_standard_name(start, tmp_path):
    write(tmp_path / "socket.py", "own = True")
    assert start("import socket; print(socket.own)")() == (0, "True\n")


def test_an_interpreter_that_cannot_run_the_launcher_runs_each_trial(start, tmp_path):
    old = write(tmp_path / "bin/python3.6", '#!/bin/sh\n[ "$1" = train.py ] && echo ran')
    old.chmod(0o755)
    assert start("", old, "train.py")() == (0, "ran\n")


@pytest.mark.thorough
def test_a_pytorch_script_gives_the_results_of_a_cold_start(start, tmp_path, library):
    imports = library("heavy")
    run = start("""
        import random, sys
        import heavy, numpy, torch
        print("torch._dynamo" in sys.modules, torch.rand(1).item(), numpy.random.rand())
        random.seed(1), numpy.random.seed(1), torch.manual_seed(1)
        model = torch.nn.Linear(300, 1)
        optimizer = torch.optim.Adam(model.parameters())
        data = torch.rand(600, 300)
        for x in torch.utils.data.DataLoader(data, 300, shuffle=True, num_workers=1):
            (loss := model(x).square().mean()).backward()
            optimizer.step()
        print(loss.item(), random.random(), numpy.random.rand())
    """)
    outputs = [run(), run(), run(PYTHONUNBUFFERED="cold")]
    assert imports() == 2
    fresh, seeded = zip(*(outcome.output.splitlines() for outcome in outputs), strict=True)
    assert len(set(seeded)) == 1
    assert [line.split()[0] for line in fresh] == ["True", "True", "False"]
    assert len({word for line in fresh for word in line.split()[1:]}) == 6
