"""The model that a plain program's trial delivers is the one that was scored, or nasop says so."""

import json
import signal

from tests.local.laptop import program

SAVING = {"args": ["${trial.checkpointDir}"], "metrics": {"step": "epoch"}}


def download(laptop):
    said = laptop.on_store("checkpoint", "demo", "--to", "got")
    return said, {path.name: path.read_text() for path in (laptop.folder / "got").iterdir()}


def test_a_save_beside_its_steps_line_is_that_steps(laptop):
    source = """
    uploaded = "store/default/demo/1/trials/0/checkpoints/000-000001/manifest.json"
    time.sleep(3)
    for epoch, loss in (1, 0.2), (2, 0.5):
        print(f"epoch={epoch} loss={loss}")
        Path(sys.argv[2], "model").write_text(f"epoch {epoch}")
        wait_for(uploaded)
    """
    laptop.run(program(source, trials=1, trial=SAVING))
    assert download(laptop) == ("got\n", {"model": "epoch 1"})
    assert laptop.trials()[0]["checkpointNote"] is None


def test_a_checkpoint_that_is_not_the_scored_steps_is_shown_with_a_note(laptop):
    source = """
    for epoch, loss in enumerate([0.6, 0.2, 0.5], 1):
        Path(sys.argv[2], "model").write_text(f"epoch {epoch}")
        print(f"epoch={epoch} loss={loss}")
    """
    output = laptop.run(program(source, trials=1, trial=SAVING))
    said, files = download(laptop)
    assert files == {"model": "epoch 3"}
    laptop.on_store("report", "demo")
    shown = [
        output,
        said,
        laptop.on_store("best", "demo"),
        (laptop.folder / "demo.html").read_text(),
    ]
    shown.append(json.loads(laptop.on_store("best", "demo", "-ojson"))["checkpointNote"])
    assert all("that of the scored step, 2." in " ".join(text.split()) for text in shown)


def test_a_program_may_save_after_its_last_step(laptop):
    source = """
    print("epoch=1 loss=0.4\\nepoch=2 loss=0.2\\ndone, best loss=0.2")
    time.sleep(3)
    Path(sys.argv[2], "model").write_text("weights")
    """
    laptop.run(program(source, trials=1, trial=SAVING, scheduler={"maxSteps": 2}))
    assert download(laptop)[1] == {"model": "weights"}


def test_a_stop_does_not_meet_a_save_of_several_files(laptop):
    source = """
    for epoch in 1, 2:
        print(f"epoch={epoch} loss={-epoch}")
        Path(sys.argv[2], "model").write_text(str(epoch))
        if epoch == 2:
            mark("halfway")
            wait_for("stopping")
        time.sleep(0.5 * epoch**2)
        Path(sys.argv[2], "optimizer").write_text(str(epoch))
        time.sleep(0.5)
    wait_for("never")
    """
    running = laptop.start(program(source, trials=1, trial=SAVING))
    laptop.marked(running, "halfway")
    running.process.send_signal(signal.SIGINT)
    (laptop.folder / "stopping").touch()
    running.finish()
    assert download(laptop)[1] == {"model": "2", "optimizer": "2"}


STARTS_FROM = """
import nasop_sdk
trial = nasop_sdk.Trial()
print("found", trial.restored and (trial.restored / "model").read_text(), "at", trial.step)
for step, loss in enumerate([0.6, 0.2, 0.5], 1):
    text = f"trial {number} step {step}"
    trial.report({"loss": loss + params["x"]}, lambda to: (to / "model").write_text(text))
"""


def test_a_warm_start_gives_a_program_the_save_of_the_scored_step(laptop):
    settings = {"sdk": True, "env": [{"name": "PYTHONPATH", "value": "${trial.filesDir}"}]}
    laptop.run(program(STARTS_FROM, trials=1, trial=settings))
    earlier = {"name": "demo", "run": "1"}
    laptop.run(program(STARTS_FROM, trials=1, trial=settings, run="loads", load=earlier))
    search = {"algorithm": "evolution", "warmStart": [earlier]}
    search["settings"] = {"population": 1, "tournament": 1, "inherit": True}
    laptop.run(program(STARTS_FROM, trials=1, trial=settings, run="inherits", search=search))
    for run in "loads", "inherits":
        assert "found trial 0 step 2 at 0" in laptop.on_store("logs", "demo", "0", "--run", run)


def test_load_warns_if_the_save_may_not_be_the_scored_steps(laptop):
    source = """
    model = Path(sys.argv[2], "model")
    print("found", model.exists() and model.read_text())
    for epoch, loss in enumerate([0.6, 0.2, 0.5], 1):
        model.write_text(f"number {epoch}")
        print(f"epoch={epoch} loss={loss}")
    """
    laptop.run(program(source, trials=1, trial=SAVING))
    output = laptop.run(program(source, trials=1, trial=SAVING, run="2", load={"name": "demo"}))
    assert "spec.load names trial 0 of demo. The newest checkpoint stands in" in output
    assert "found number 3" in laptop.on_store("logs", "demo", "0")
