"""A program's checkpoint folder, from one machine to the next."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from nasop.engine.runtime import Exited
from nasop.engine.workers.uploads import find_uploads
from nasop.protocol import SidecarConfig, StoreAddress
from nasop.sidecar import saver, watch
from nasop.store import FolderStore, StoreError
from nasop.store.checkpoints import CheckpointWriter, prune_checkpoints


class Machine:
    def __init__(self, home, store, trial=0, worker=0, **config):
        self.folder = home / "checkpoint"
        self.folder.mkdir(parents=True, exist_ok=True)
        address = StoreAddress(url="", run="")
        config |= {"trial": trial, "worker": worker, "checkpoint_dir": str(self.folder)}
        self.config = SidecarConfig(store=address, **config)
        self.saver = saver.Saver(store, self.config, home)
        self.was_restored = self.saver.restore()

    def write(self, **texts):
        for name, text in texts.items():
            (self.folder / name).write_text(text)

    def look(self, is_running=True):
        self.saver.look(lambda: is_running)

    def save(self, **texts):
        self.write(**texts)
        self.look()

    @property
    def texts(self):
        return {path.name: path.read_text() for path in self.folder.iterdir()}


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path / "store")


@pytest.fixture
def machine(tmp_path, store, monkeypatch):
    monkeypatch.setattr(saver, "REST", 0)
    monkeypatch.setattr(saver, "SPACING", 0)
    homes = (tmp_path / str(number) for number in range(99))
    return lambda home=None, **config: Machine(home or next(homes), store, **config)


@contextmanager
def held_open(path, mode="w"):
    source = "import sys; f = open(*sys.argv[1:]); f.write('half'); f.flush(); print(); input()"
    command = [sys.executable, "-Suc", source, path, mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        yield
        program.kill()


def down(*call):
    raise StoreError("down")


def collect(store, code=None):
    """The checkpoints that the engine finds, oldest first."""
    exited = Exited(instance="pod", started=0, ended=1, how="exited", code=code)
    return [checkpoint for checkpoint, _ in find_uploads(store, 0, (-1, -1), exited)]


def stored_files(store):
    keys = store.keys("trials/0/checkpoints")
    return {key: store.get(key) for key in keys if not key.endswith("manifest.json")}


def keep_only(store, *checkpoints):
    prune_checkpoints(store, 0, checkpoints.__contains__)
    return sorted(stored_files(store).values())


def test_a_folder_comes_back_as_it_was_less_what_is_temporary(machine):
    first, odd = machine(), os.fsdecode(b"caf\xe9 $1\n")
    assert not first.was_restored
    for name in "step-1/empty", "tmp-step-2":
        (first.folder / name).mkdir(parents=True)
    first.write(**{"step-1/run": "a", odd: "b", "next.tmp": "c", "tmp-step-2/d": "d"})
    (first.folder / "step-1/run").chmod(0o755)
    (first.folder / "latest").symlink_to("step-1")
    first.look()
    second = machine()
    assert second.was_restored
    found = {str(path.relative_to(second.folder)) for path in second.folder.rglob("*")}
    assert found == {"step-1", "step-1/empty", "step-1/run", "latest", odd}
    assert (second.folder / "latest/run").read_text() == "a"
    assert os.access(second.folder / "step-1/run", os.X_OK)


def test_a_folder_that_has_just_changed_is_not_uploaded_until_the_end(machine, store, monkeypatch):
    monkeypatch.setattr(saver, "REST", 3600)
    first = machine()
    first.save(model="1")
    assert machine().texts == {}
    first.saver.finish()
    collect(store, 0)
    assert machine().texts == {"model": "1"}


def test_a_program_that_never_rests_is_saved_all_the_same(machine, monkeypatch):
    monkeypatch.setattr(saver, "REST", 3600)
    monkeypatch.setattr(saver, "RESTLESS", 0)
    machine().save(model="1")
    assert machine().texts == {"model": "1"}


@pytest.mark.parametrize(("code", "restored"), [(137, "whole"), (1, "whole"), (0, "half")])
def test_a_file_that_was_open_at_the_end_counts_only_after_a_success(
    machine, store, code, restored
):
    first = machine()
    first.save(model="whole")
    with held_open(first.folder / "model"):
        first.look()
        assert machine().texts == {"model": "whole"}
    first.look(is_running=False)
    first.saver.finish()
    collect(store, code)
    assert machine().texts == machine(first.folder.parent).texts == {"model": restored}


@pytest.mark.parametrize(
    ("name", "mode"), [("events.out.tfevents.1", "w"), ("history", "a"), ("history.csv", "w")]
)
def test_a_log_that_stays_open_holds_nothing_up(machine, name, mode):
    first = machine()
    with held_open(first.folder / name, mode):
        first.save(model="1")
    assert machine().texts == {"model": "1", name: "half"}


def test_a_change_during_the_copy_spoils_no_save(machine, monkeypatch):
    first, digest_of = machine(), saver.digest_of
    first.save(a="1", b="1")

    def meanwhile(path):
        first.write(a="33", b="33")
        return digest_of(path)

    with monkeypatch.context() as patched:
        patched.setattr(saver, "digest_of", meanwhile)
        first.save(a="2", b="2")
    assert machine().texts == {"a": "1", "b": "1"}


def test_only_what_changed_is_uploaded_and_it_outlasts_its_checkpoint(machine, store, monkeypatch):
    monkeypatch.setattr(watch, "GAP", 0)
    first, uploads, upload = machine(), [], FolderStore.upload
    first.save(base="large", step="0")
    monkeypatch.setattr(
        FolderStore, "upload", lambda *call: (uploads.append(call[2].read_text()), upload(*call))
    )
    for step in "123":
        first.save(step=step)
    assert uploads == ["1", "2", "3"]
    assert keep_only(store, *collect(store)[-2:]) == [b"2", b"3", b"large"]
    assert machine().texts == {"base": "large", "step": "3"}


def test_a_damaged_save_gives_way_to_the_one_before(machine, store):
    first = machine()
    first.save(step="1")
    first.save(step="2", extra="x")
    [key] = (key for key, data in stored_files(store).items() if data == b"2")
    store.put(key, b"rot")
    second = machine()
    assert second.texts == {"step": "1"}
    assert "fails its checksum" in second.saver.warnings[0]


@pytest.mark.parametrize("entries", [{"../out": {}}, {"a": {"link": ".."}, "a/out": {}}])
@pytest.mark.parametrize(
    "key", ["checkpoints/000-000001/manifest.json", "saves/states/000000-000001.json"]
)
def test_a_save_cannot_write_outside_its_folder(machine, store, tmp_path, entries, key):
    state = json.dumps({"entries": entries}).encode()
    store.put(f"trials/0/{key}", state)
    refusing = machine()
    assert not refusing.was_restored
    assert "damaged" in refusing.saver.warnings[0]
    assert not list(tmp_path.glob("*/out"))


def test_a_folder_that_is_ahead_of_the_store_stays_and_one_behind_does_not(machine):
    first = machine()
    first.save(step="1")
    first.write(step="2")
    assert machine(first.folder.parent).texts == {"step": "2"}
    machine().save(step="3")
    assert machine(first.folder.parent).texts == {"step": "3"}


def test_a_pod_that_was_given_up_cannot_outrank_its_successor(machine, store):
    cut_off = machine(worker=9)
    cut_off.save(step="1")
    successor = machine(worker=10)
    successor.save(step="2 of the successor")
    for step in "234":
        cut_off.save(step=step)
    assert machine(worker=11).texts == {"step": "2 of the successor"}
    assert keep_only(store, collect(store)[-1]) == [b"2 of the successor"]


def test_a_child_gets_the_save_of_its_birth_however_far_the_parent_goes(machine, store):
    parent = machine()
    parent.save(step="1")
    [inherits] = collect(store)
    for step in "234":
        parent.save(step=step)
    keep_only(store, inherits, collect(store)[-1])
    assert machine(trial=7, inherits=inherits).texts == {"step": "1"}
    assert keep_only(store, collect(store)[-1]) == [b"4"]


def killed(machine, store, code=137):
    machine.look(is_running=False)
    machine.saver.finish()
    collect(store, code)


def test_a_later_success_does_not_vouch_for_what_a_kill_left(machine, store):
    first = machine()
    first.save(model="whole")
    with held_open(first.folder / "model"):
        first.look()
    killed(first, store)
    machine().saver.finish()
    collect(store, 0)
    assert machine().texts == {"model": "whole"}


def test_a_success_does_not_turn_an_unreadable_save_into_an_empty_one(machine, store):
    machine().save(model="whole")
    store.put("trials/0/checkpoints/000-000002/manifest.json", b"rot")
    collect(store, 0)
    assert machine().texts == {"model": "whole"}


def test_a_killed_writer_is_noticed_though_its_wrapper_is_still_there(machine, store, monkeypatch):
    monkeypatch.setattr(watch, "OUTLIVED", 3600)
    first = machine()
    first.save(model="whole")
    with held_open(first.folder / "model"):
        first.look()
    first.look()
    killed(first, store)
    assert machine().texts == {"model": "whole"}


def test_a_writer_that_the_program_outlives_has_finished(machine, monkeypatch):
    monkeypatch.setattr(watch, "OUTLIVED", 0)
    first = machine()
    with held_open(first.folder / "model"):
        first.look()
    first.look()
    assert machine().texts == {"model": "half"}


def test_a_kill_is_noticed_while_the_save_before_is_uploaded(machine, store, monkeypatch):
    first, add, looked = machine(), CheckpointWriter.save, threading.Semaphore(0)

    def is_running():
        looked.release()
        return True

    def slow(*call):
        with held_open(first.folder / "model"):
            while looked.acquire(blocking=False):
                pass
            assert all(looked.acquire(timeout=10) for _ in range(3))
        return add(*call)

    first.write(model="whole")
    with monkeypatch.context() as patched:
        patched.setattr(watch, "OUTLIVED", 3600)
        patched.setattr(CheckpointWriter, "save", slow)
        first.saver.look(is_running)
    killed(first, store)
    assert machine().texts == {"model": "whole"}


@pytest.mark.parametrize(("old", "new", "kept"), [(3, 0, 3), (50_000, 8192, 50_000), (9, 1, 1)])
def test_a_file_that_is_cut_short_between_two_looks_is_not_restored(machine, store, old, new, kept):
    first = machine()
    first.save(model="x" * old)
    first.write(model="x" * new)
    killed(first, store)
    assert len(machine().texts["model"]) == kept


def test_a_half_written_folder_that_the_store_never_got_is_not_used(machine, store, monkeypatch):
    first = machine()
    first.save(model="whole")
    with held_open(first.folder / "model"):
        first.look()
    with monkeypatch.context() as patched:
        patched.setattr(FolderStore, "upload", down)
        with pytest.raises(StoreError):
            killed(first, store)
    assert machine(first.folder.parent).texts == {"model": "whole"}


def test_a_restore_that_breaks_off_is_begun_again(machine, store, tmp_path, monkeypatch):
    machine().save(a="1", b="2")
    child = {"trial": 7, "inherits": collect(store)[-1]}
    downloads = iter([FolderStore.download, down])
    with monkeypatch.context() as patched:
        patched.setattr(FolderStore, "download", lambda *call: next(downloads)(*call))
        with pytest.raises(StoreError):
            machine(tmp_path / "child", **child)
    assert machine(tmp_path / "child", **child).texts == {"a": "1", "b": "2"}


def test_a_file_that_grows_during_every_copy_holds_nothing_up(machine, monkeypatch):
    first, digest_of = machine(), saver.digest_of

    def meanwhile(path):
        with (first.folder / "history").open("a") as file:
            file.write("more")
        return digest_of(path)

    with held_open(first.folder / "history", "a"), monkeypatch.context() as patched:
        patched.setattr(saver, "digest_of", meanwhile)
        first.save(model="1")
    assert machine().texts["model"] == "1"


def test_a_file_that_holds_up_every_upload_is_named(machine, store, monkeypatch):
    monkeypatch.setattr(saver, "OVERDUE", 0)
    first = machine()
    with held_open(first.folder / "study.db"):
        first.save(model="1")
    killed(first, store)
    assert "'study.db' was open for writing" in first.saver.warnings[0]


def test_uploads_slow_down_while_no_engine_removes_them(machine, store, monkeypatch):
    first, now = machine(), [saver.time.monotonic()]
    monkeypatch.setattr(saver, "SPACING", 5)
    monkeypatch.setattr(saver.time, "monotonic", lambda: now[0])
    for step in range(240):
        now[0] += 5
        first.save(step="x" * step)
    assert saver.PLENTY < len(collect(store)) < saver.PLENTY + 12


@pytest.mark.parametrize("names", ["model optimizer", "model-{}.pt optimizer-{}.pt"])
def test_a_save_of_several_files_counts_only_when_all_are_written(machine, store, names):
    def save(on, step, count=2):
        for name in names.format(step, step).split()[:count]:
            on.save(**{name: str(step)})

    first = machine()
    save(first, 1)
    save(first, 2, count=1)
    killed(first, store)
    second = machine()
    assert list(second.texts.values()) == ["1", "1"]
    save(second, 2, count=1)  # what belongs together is known from the checkpoint
    killed(second, store)
    third = machine()
    assert list(third.texts.values()) == ["1", "1"]
    save(third, 2)
    assert list(machine().texts.values()).count("2") == 2


def test_a_file_that_is_not_in_every_save_is_not_waited_for_again(machine):
    first = machine()
    first.save(config="c", model="1")
    first.save(model="22")
    first.save(model="333")
    assert machine().texts == {"config": "c", "model": "333"}
    second = machine()
    second.save(model="4444")
    assert machine().texts["model"] == "4444"


def test_a_save_that_never_gets_its_other_files_counts_in_the_end(machine, monkeypatch):
    first = machine()
    first.save(config="c", model="1")
    first.save(model="22")
    assert machine().texts["model"] == "1"
    monkeypatch.setattr(watch, "GAP", 0)
    first.look()
    assert machine().texts["model"] == "22"


@pytest.mark.parametrize(("is_warned", "restored"), [(False, {}), (True, {"model": "1"})])
def test_a_first_save_just_before_a_sudden_death_is_doubted(
    machine, store, monkeypatch, is_warned, restored
):
    monkeypatch.setattr(saver, "REST", 3600)
    first = machine()
    if is_warned:
        first.saver.expect_stop()
    first.save(model="1")
    killed(first, store)
    assert machine().texts == restored


def test_a_stop_waits_for_the_save_that_is_under_way(machine):
    first = machine()
    first.save(model="1", optimizer="1")
    first.save(model="22")
    first.saver.expect_stop()
    first.look()
    assert not first.saver.may_stop.is_set()
    first.save(optimizer="22")
    assert first.saver.may_stop.is_set()
    assert machine().texts == {"model": "22", "optimizer": "22"}


def test_a_link_within_the_folder_leads_to_the_same_file_wherever_it_is_restored(machine):
    first = machine(program_dir="/nasop/checkpoint")
    (first.folder / "links").mkdir()
    (first.folder / "links/here").symlink_to(first.folder / "model")
    (first.folder / "in-a-pod").symlink_to("/nasop/checkpoint/model")
    (first.folder / "outside").symlink_to("/data/base")
    first.save(model="1")
    links = {path.name: str(path.readlink()) for path in machine().folder.rglob("[hio]*")}
    assert links == {"here": "../model", "in-a-pod": "model", "outside": "/data/base"}


@pytest.mark.parametrize(("written", "step"), [("model", "1"), ("model optimizer", "22")])
def test_one_that_takes_over_knows_which_files_belong_together(machine, store, written, step):
    first = machine()
    first.save(model="1", optimizer="1")
    time.sleep(0.02)  # a file's clock is coarse
    first.write(**dict.fromkeys(written.split(), "22"))
    successor = saver.Saver(store, first.config, first.folder.parent)
    assert successor.take_over()
    successor.finish()
    assert machine().texts == {"model": step, "optimizer": step}
