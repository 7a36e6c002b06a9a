"""Programs that share a worker: one after another, or several at once."""

import json

import pytest

from tests.local.laptop import program, wait_until_gone

SDK = {"sdk": True, "env": [{"name": "PYTHONPATH", "value": "${trial.filesDir}"}]}


def warm(source, trial=None, **fields):
    return program(source, trial={"reuse": True} | (trial or {}), **fields)


def log_of(laptop, trial):
    return (
        laptop.run_folder / f"trials/{trial['number']}/attempt-{trial['attempts']}.log"
    ).read_text()


def workers_launched(laptop):
    batches = (path.read_text() for path in (laptop.run_folder / "journal").iterdir())
    return sum(batch.count('"WorkerLaunched"') for batch in batches)


def test_each_trial_keeps_its_own_log_folders_timeout_and_exit_status(laptop):
    source = """
    assert not os.listdir(sys.argv[2]) and not os.listdir(sys.argv[3])
    assert os.environ["MINE"] == f"trial {number}"
    assert not [name for name in os.environ if name in ("NASOP_TOKEN", "NASOP_WORKER")]
    print(f"I am trial {number}")
    Path(sys.argv[3], "scratch").touch()
    if number == 1:
        sys.exit(7)
    if number == 2:
        time.sleep(600)
    Path(sys.argv[2], "model").write_text(f"of {number}")
    print(f"loss={number}", end="")
    """
    settings = {"args": ["${trial.checkpointDir}", "${trial.outputDir}"], "timeout": "4s"}
    settings["env"] = [{"name": "MINE", "value": "trial ${trial.number}"}]
    laptop.run(warm(source, settings, trials=4, parallel=1))

    trials = laptop.trials()
    assert [trial["cause"] for trial in trials] == [None, "Crashed", "TimedOut", None]
    assert "status 7" in trials[1]["message"]
    assert trials[3]["metrics"] == {"loss": 3}
    assert [log_of(laptop, t).splitlines()[0] for t in trials] == [
        f"I am trial {n}" for n in range(4)
    ]
    assert workers_launched(laptop) == 1
    laptop.on_store("checkpoint", "demo", "3", "--to", "got")
    assert (laptop.folder / "got/model").read_text() == "of 3"


def test_a_paused_trial_goes_on_in_any_worker_and_delivers_its_scored_save(laptop):
    source = """
    import nasop_sdk
    trial = nasop_sdk.Trial()
    done = int((trial.restored / "model").read_text()) if trial.restored else 0
    assert done == trial.step
    for step in range(done + 1, 5):
        save = lambda folder: (folder / "model").write_text(str(step))
        trial.report({"loss": number + abs(step - 3)}, save)
    """
    scheduler = {"algorithm": "asha", "pause": True, "maxSteps": 4, "reductionFactor": 2}
    laptop.run(warm(source, SDK, trials=6, scheduler=scheduler))
    trials = laptop.trials()
    assert {trial["state"] for trial in trials} == {"Succeeded", "Pruned"}
    assert max(trial["attempts"] for trial in trials) > 1
    assert all(trial["checkpointNote"] is None for trial in trials)
    laptop.on_store("checkpoint", "demo", "--to", "got")
    assert [path.read_text() for path in (laptop.folder / "got").rglob("model")] == ["3"]


def test_a_pack_gives_each_trial_its_gpu_and_runs_one_alone_that_is_out_of_memory(laptop):
    source = """
    is_first_try = not os.path.exists(f"gpu-{number}")
    mark(f"gpu-{number}", os.environ["CUDA_VISIBLE_DEVICES"])
    for other in range(4):
        wait_for(f"gpu-{other}")
    if number == 1 and is_first_try:
        sys.exit("torch.OutOfMemoryError: CUDA out of memory.")
    if number == 2:
        sys.exit("a plain bug")
    print(f"loss={number}")
    """
    laptop.env["CUDA_VISIBLE_DEVICES"] = "GPU-a,GPU-b"
    settings = {"pack": 4, "resources": {"gpu": 0.5}}
    laptop.run(program(source, trials=4, parallel=4, trial=settings))
    outcomes = [(trial["state"], trial["attempts"]) for trial in laptop.trials()]
    assert outcomes == [("Succeeded", 1), ("Succeeded", 2), ("Failed", 1), ("Succeeded", 1)]
    seen = [(laptop.folder / f"gpu-{number}").read_text() for number in (0, 2, 3)]
    assert seen == ["GPU-a", "GPU-a", "GPU-b"]


def test_a_metrics_file_is_each_trials_own(laptop):
    source = 'print("loss=9"); Path(sys.argv[2], "log").write_text(f"loss={number}")'
    settings = {"args": ["${trial.outputDir}"], "metrics": {"file": "${trial.outputDir}/log"}}
    laptop.run(warm(source, settings | {"pack": 2}, trials=4))
    assert [trial["metrics"]["loss"] for trial in laptop.trials()] == [0, 1, 2, 3]


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_no_step_or_save_is_lost_when_the_runner_ends(laptop, how):
    source = """
    model = Path(sys.argv[2], "model")
    if model.exists():
        print("loss=0.5")
        sys.exit()
    print("loss=0.7")
    (draft := model.with_suffix(".tmp")).write_text("weights")
    draft.rename(model)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("loss=0.6") or 1))
    mark(f"pid-{number}")
    time.sleep(600)
    """
    spec = warm(source, {"args": ["${trial.checkpointDir}"]}, trials=1)
    running = laptop.start(spec)
    [pid] = laptop.pids(running, 1)
    getattr(running.process, how)()
    running.process.wait()
    wait_until_gone(pid)

    laptop.run(spec)
    [steps] = (laptop.run_folder / "records").glob("*/metrics.jsonl")
    rows = map(json.loads, steps.read_text().splitlines())
    assert [(row["step"], row["metrics"]["loss"]) for row in rows] == [(1, 0.7), (2, 0.6), (3, 0.5)]


def test_a_function_in_a_manifest_is_scored_by_what_it_returns_and_not_by_what_it_prints(laptop):
    source = """
def objective(trial):
    print("loss=-1")
    trial.report({"loss": 2})
    return {"loss": 2, "size": 5} if trial.number else 1
"""
    spec = program() | {"trial": {"function": "tuned:objective", "files": {"tuned.py": source}}}
    laptop.run(spec)
    first, second = (trial["metrics"] for trial in laptop.trials())
    assert (first, second) == ({"step": 2, "loss": 1}, {"step": 1, "loss": 2, "size": 5})


def test_a_launcher_that_is_killed_costs_no_trial(laptop):
    source = """
    if not os.path.exists("again"):
        mark("again")
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(600)
    print("loss=1")
    """
    laptop.run(warm(source, trials=2, parallel=1))
    assert [(t["state"], t["attempts"]) for t in laptop.trials()] == [
        ("Succeeded", 2),
        ("Succeeded", 1),
    ]
