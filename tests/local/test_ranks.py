"""A user's script on several ranks of one machine, however it is launched."""

import sys

import pytest

from tests.local.laptop import BIN, CHECKOUT, program

SCRIPT = str(CHECKOUT / "tests/scripts/data_parallel.py")
ACCELERATED = """
from accelerate import Accelerator
import torch
accelerator = Accelerator()
total = accelerator.reduce(torch.tensor(accelerator.process_index + 1.0), "sum")
accelerator.print(f"loss={total.item()}")
"""


def two_ranks(*command, **settings):
    trial = {"command": [*map(str, command)], "workers": 2} | settings
    return program(trials=1, parallel=1) | {"trial": trial}


@pytest.mark.parametrize(
    "launcher",
    [
        [sys.executable],
        pytest.param(
            [BIN / "torchrun", "--standalone", "--nproc_per_node", 8], marks=pytest.mark.thorough
        ),
    ],
    ids=["python", "torchrun"],
)
def test_an_unchanged_script_trains_on_all_ranks(laptop, launcher):
    laptop.run(two_ranks(*launcher, SCRIPT, "${trial.checkpointDir}", 0.5, 3))
    assert laptop.trials()[0]["metrics"] == {"epoch": 3, "loss": 0.125, "ranks": 2}


@pytest.mark.thorough
@pytest.mark.parametrize("launcher", [[BIN / "accelerate", "launch"], [sys.executable]])
def test_an_accelerate_script_trains_on_all_ranks(laptop, launcher):
    command = *launcher, "${trial.filesDir}/train.py"
    laptop.run(two_ranks(*command, files={"train.py": ACCELERATED}))
    assert laptop.trials()[0]["metrics"] == {"loss": 3}


def test_a_rank_that_keeps_failing_ends_the_others_and_fails_the_trial_with_its_words(laptop):
    source = """
    if os.environ["RANK"] == "1":
        sys.exit("the second rank's bug")
    time.sleep(600)
    """
    laptop.run(program(source, trials=1, trial={"workers": 2}), status=1)
    [trial] = laptop.trials()
    assert (trial["state"], trial["attempts"]) == ("Failed", 3)
    assert "the second rank's bug" in trial["message"]
