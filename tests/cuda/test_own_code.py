"""Users' scripts and functions on a GPU, where CUDA does not outlast a fork."""

import json
import sys
import textwrap
from pathlib import Path

import pytest

from tests.local.laptop import CHECKOUT, program
from tests.testbed.processes import run

ONE_GPU = {"resources": {"gpu": 1}}
# What code does before its trial begins, from harmless to initialising CUDA.
OPENINGS = pytest.mark.parametrize(
    "opening",
    [
        "data = torch.ones(4)",
        "data = torch.ones(4); device = 'cuda' if torch.cuda.is_available() else 'cpu'",
        "data = torch.ones(4); torch.manual_seed(0); torch.cuda.device_count()",
        "data = torch.ones(4).cuda()",
    ],
    ids=["plain", "asks", "seeds", "uses"],
)


def scripted(source, trials=3, parallel=1, **trial):
    files = {"train.py": textwrap.dedent(source)}
    command = [sys.executable, "${trial.filesDir}/train.py", "${trial.number}"]
    trial = ONE_GPU | {"command": command, "files": files, "reuse": True} | trial
    return program(trials=trials, parallel=parallel, trial=trial)


def losses(laptop):
    return [trial["metrics"].get("loss") or trial["cause"] for trial in laptop.trials()]


@OPENINGS
def test_a_function_has_the_gpu_whatever_its_caller_did(laptop, opening):
    source = f"""
    import nasop, torch
    {opening}
    def objective(trial):
        return float(data.cuda().sum()) + trial.number
    nasop.run({program(trials=4) | {"trial": ONE_GPU}}, objective, name="demo", store="store")
    """
    (laptop.folder / "tune.py").write_text(textwrap.dedent(source))
    run(sys.executable, "tune.py", cwd=laptop.folder, env=laptop.env)
    assert losses(laptop) == [4, 5, 6, 7]


@OPENINGS
def test_a_loop_over_trials_has_the_gpu_after_one_that_crashed(laptop, opening):
    source = f"""
    import nasop_sdk, torch
    {opening}
    for trial in nasop_sdk.trials():
        assert trial.number != 1
        trial.report({{"loss": data.cuda().sum() + trial.number}})
    """
    spec = scripted(source, trials=4, sdk=True)
    spec["trial"]["command"].pop()
    laptop.run(spec)
    assert losses(laptop) == [4, "Crashed", 6, 7]


def test_each_trial_of_a_warm_script_draws_its_own_numbers(laptop):
    source = """
    import torch
    print("loss =", torch.rand((), device="cuda" if torch.cuda.is_available() else "nowhere"))
    """
    laptop.run(scripted(source))
    assert len({float(loss) for loss in losses(laptop)}) == 3


@pytest.mark.parametrize("pack", [1, 4])
def test_a_script_that_misuses_the_gpu_fails_alone(laptop, pack):
    source = """
    import sys, torch
    number = int(sys.argv[1])
    data = torch.ones(1 << 42 if number == 1 else 4, device="cuda")
    print("loss =", data[torch.full((1,), 99 if number == 2 else 0, device="cuda")].item())
    """
    laptop.run(scripted(source, trials=4, parallel=pack, pack=pack))
    assert losses(laptop) == [1, "GPUOutOfMemory", "Crashed", 1]


@pytest.mark.parametrize("name", ["lightning", "huggingface"])
def test_an_example_with_a_callback_leaves_a_checkpoint(laptop, name):
    laptop.on_store("run", CHECKOUT / f"examples/{name}.yaml")
    assert {trial["state"] for trial in laptop.trials(name=name)} <= {"Succeeded", "Pruned"}
    best = json.loads(laptop.on_store("best", name, "-o", "json"))
    assert any(Path(best["checkpoint"]).iterdir())
