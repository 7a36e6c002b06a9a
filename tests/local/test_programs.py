"""Programs that need a sidecar: their metrics are in files, or they keep a checkpoint folder."""

import json
import shutil
import signal

from tests.local.laptop import digits, program, wait_until_gone

LOG = "${trial.outputDir}/train.log"


def test_a_metrics_file_is_read_live_in_place_of_the_output(laptop):
    source = """
    print("loss: -9")
    print("loss: 0.5", file=open(sys.argv[2], "a"), flush=True)
    mark("pid-0")
    wait_for("never")
    """
    metrics = {"file": LOG, "patterns": [r"(\w+): (\S+)"]}
    trial = {"args": [LOG], "metrics": metrics, "stopWhen": [{"metric": "loss", "max": 1}]}
    laptop.run(program(source, trials=1, trial=trial))
    assert [(t["state"], t["metrics"]) for t in laptop.trials()] == [("Succeeded", {"loss": 0.5})]


def test_trials_that_write_to_one_path_take_turns(laptop):
    source = "open(sys.argv[2], 'w').write(f'loss={number}')"
    path = str(laptop.folder / "logs/train.log")
    laptop.run(program(source, trials=3, trial={"args": [path], "metrics": {"file": path}}))
    assert [trial["metrics"]["loss"] for trial in laptop.trials()] == [0, 1, 2]


def test_tensorboards_own_writer_is_read(laptop):
    script = """
import sys
from tensorboard.summary import Writer
writer = Writer(sys.argv[1])
for step, loss in (10, 0.3), (20, 0.1):
    writer.add_scalar("loss", loss, step)
writer.close()
"""
    spec, folder = program(trials=1), "${trial.outputDir}"
    spec["trial"] |= {
        "command": [spec["trial"]["command"][0], "${trial.filesDir}/train.py", folder],
        "files": {"train.py": script},
        "metrics": {"tensorBoard": folder, "step": "step"},
    }
    laptop.run(spec)
    assert [(t["step"], t["metrics"]["loss"]) for t in laptop.trials()] == [(20, 0.1)]


def test_a_folder_follows_its_run_to_another_machine_and_can_be_downloaded(laptop, s3):
    laptop.use(s3)
    source = """
    saved = Path(sys.argv[2], "step")
    step = int(saved.read_text()) + 1 if saved.exists() else 1
    saved.write_text(str(step))
    print(f"loss={-step}")
    if step == 1:
        mark("pid-0")
        wait_for("never")
    """
    spec = program(source, trials=1, trial={"args": ["${trial.checkpointDir}"]})
    running = laptop.start(spec)
    pids = laptop.pids(running, 1)
    running.process.send_signal(signal.SIGINT)
    running.finish()
    wait_until_gone(*pids)
    shutil.rmtree(laptop.env["NASOP_CACHE"])
    laptop.run(spec)
    [trial] = laptop.trials()
    assert (trial["step"], trial["metrics"]) == (2, {"loss": -2})
    assert trial["checkpoint"].endswith("trials/0/checkpoints/001-000002")
    laptop.on_store("checkpoint", "demo", "--to", "got")
    assert (laptop.folder / "got/step").read_text() == "2"


def test_keep_top_removes_the_checkpoints_of_the_others(laptop):
    source = "Path(sys.argv[2], 'model').write_text(str(number)); print(f'loss={-number}')"
    trial = {"args": ["${trial.checkpointDir}"]}
    laptop.run(program(source, trials=3, trial=trial, checkpoints={"keepTop": 1}))
    assert [bool(trial["checkpoint"]) for trial in laptop.trials()] == [False, False, True]
    stored = laptop.run_folder.glob("trials/*/checkpoints/*/*")
    assert [path.read_text() for path in stored if path.name != "manifest.json"] == ["2"]


def test_the_built_in_trainer_imports_from_the_experiments_files(laptop):
    lab = "from torch import nn\nmake = lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 10))"
    spec = digits(model={"factory": "lab:make"}, training={"epochs": 1})
    laptop.run(spec | {"trial": {"files": {"lab.py": lab}}})
    assert json.loads(laptop.on_store("best", "demo", "-ojson"))["metrics"]["parameters"] == 650
