import hashlib
import json
import tracemalloc

import pytest

from nasop.store import StoreError
from nasop.store.checkpoints import (
    CheckpointWriter,
    fetch_checkpoint,
    list_checkpoints,
    prune_checkpoints,
    trial_keys,
)
from nasop.store.layout import checkpoint_folder
from nasop.store.manifests import DamagedCheckpoint
from tests.checkpoints import damage, load_checkpoint, save_checkpoint

FILES = {"model.safetensors": b"weights", "state/rng.json": b"{}"}
FOLDER = checkpoint_folder(1, 1, 2)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def fail_after(monkeypatch, store, methods, calls):
    left = iter(range(calls))

    def failing(real):
        def call(*arguments):
            if next(left, None) is None:
                raise StoreError("unreachable")
            return real(*arguments)

        return call

    for method in methods.split():
        monkeypatch.setattr(type(store), method, failing(getattr(type(store), method)))


def test_a_checkpoint_can_be_saved_again_but_not_changed(store):
    save_checkpoint(store, FOLDER, FILES)
    save_checkpoint(store, FOLDER, FILES)
    with pytest.raises(StoreError, match="already there"):
        save_checkpoint(store, FOLDER, FILES | {"model.safetensors": b"others"})
    assert load_checkpoint(store, FOLDER) == FILES


@pytest.mark.parametrize("writes", [1, 2, 3])
def test_an_interrupted_save_is_partial_until_repeated(store, monkeypatch, writes):
    writer = CheckpointWriter(store, named=["model.safetensors"])
    with monkeypatch.context() as patch:
        fail_after(patch, store, "upload copy put", writes)
        with pytest.raises(StoreError):
            save_checkpoint(store, FOLDER, FILES, writer)
    with pytest.raises(DamagedCheckpoint, match="never finished"):
        load_checkpoint(store, FOLDER)
    assert list_checkpoints(store, 1) == [FOLDER]
    save_checkpoint(store, FOLDER, FILES, writer)
    assert load_checkpoint(store, FOLDER) == FILES
    assert store.get(f"{FOLDER}/model.safetensors") == b"weights"


def test_a_damaged_file_is_named(store):
    save_checkpoint(store, FOLDER, FILES)
    damage(store, FOLDER, "model.safetensors", b"weighty")
    with pytest.raises(DamagedCheckpoint, match=r"model\.safetensors fails its checksum"):
        load_checkpoint(store, FOLDER)


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (b'{"version": 1, "fil', "unreadable"),
        (b'{"version": 1, "files": {}}', "unreadable"),
        (b'{"version": 1, "files": {"x": {}}}', "unreadable"),
        (b'{"version": 1, "files": {"x": {"sha256": "0"}}}', "lacks 'x'"),
        (b'{"version": 1, "files": {"../x": {"sha256": "0"}}}', "'../x', outside its folder"),
        (b'{"version": 2, "entries": {"x": {"sha256": "0", "source": ".."}}}', "unreadable"),
        (b'{"version": 3}', "format 3"),
    ],
)
def test_a_damaged_manifest_is_named(store, manifest, cause):
    save_checkpoint(store, FOLDER, FILES)
    store.put(f"{FOLDER}/manifest.json", manifest)
    with pytest.raises(DamagedCheckpoint, match=cause):
        load_checkpoint(store, FOLDER)


@pytest.mark.parametrize("calls", [0, 1])
def test_an_outage_is_not_damage(store, monkeypatch, calls):
    save_checkpoint(store, FOLDER, FILES)
    fail_after(monkeypatch, store, "get download", calls)
    with pytest.raises(StoreError):
        load_checkpoint(store, FOLDER)


def test_the_manifest_is_deleted_first(store, monkeypatch):
    save_checkpoint(store, FOLDER, FILES)
    fail_after(monkeypatch, store, "delete", 1)
    with pytest.raises(StoreError):
        prune_checkpoints(store, 1, lambda _: False)
    assert store.child(FOLDER).keys("") == sorted(map(sha256, FILES.values()))


def test_a_trial_lists_its_own_checkpoints_oldest_first(store):
    places = [(1, 9), (1, 10), (2, 1), (999, 1), (1000, 1)]
    folders = [checkpoint_folder(1, *place) for place in places]
    for folder in [*folders, checkpoint_folder(10, 1, 1)]:
        save_checkpoint(store, folder, FILES)
    prune_checkpoints(store, 1, folders.pop(2).__ne__)
    assert list_checkpoints(store, 1) == folders


def test_an_unchanged_file_is_stored_once_and_for_as_long_as_it_is_needed(store):
    writer, folders = CheckpointWriter(store), [checkpoint_folder(1, 1, n) for n in (1, 2, 3)]
    for folder, base in zip(folders, [b"old", b"old", b"new"], strict=True):
        save_checkpoint(store, folder, {"base": base, "step": folder.encode()}, writer)
    assert sum(key.endswith(sha256(b"old")) for key in trial_keys(store, 1)) == 1
    prune_checkpoints(store, 1, folders[1:].__contains__)
    assert load_checkpoint(store, folders[1])["base"] == b"old"
    prune_checkpoints(store, 1, folders[2:].__contains__)
    assert list_checkpoints(store, 1) == folders[2:]


def test_a_file_that_comes_back_is_safe_from_a_removal_under_way(store, monkeypatch):
    writer, folders = CheckpointWriter(store), [checkpoint_folder(1, 1, n) for n in (1, 2, 3)]
    save_checkpoint(store, folders[0], {"slot": b"a"}, writer)
    save_checkpoint(store, folders[1], {"slot": b"b"}, writer)
    delete = type(store).delete

    def overtaken(*arguments):
        if folders[2] not in list_checkpoints(store, 1):
            save_checkpoint(store, folders[2], {"slot": b"a"}, writer)
        delete(*arguments)

    monkeypatch.setattr(type(store), "delete", overtaken)
    prune_checkpoints(store, 1, folders[0].__ne__)
    assert load_checkpoint(store, folders[2]) == {"slot": b"a"}


def test_both_formats_of_version_1_are_read_and_pruned(store):
    saves, entry = "trials/1/saves", {"sha256": sha256(b"weights")}
    store.put(f"{FOLDER}/model", b"weights")
    store.put(f"{FOLDER}/manifest.json", b'{"version":1,"files":{"model":%b}}' % dump(entry))
    store.put(f"{saves}/files/{entry['sha256']}", b"weights")
    states = [f"{saves}/states/{name}.json" for name in ("heir-7", "000003-000001")]
    for state in states:
        store.put(state, dump({"version": 1, "entries": {"model": entry}, "doubtful": False}))
    for kept in [FOLDER, *states], states[:1]:
        prune_checkpoints(store, 1, kept.__contains__)
        assert [load_checkpoint(store, each) for each in kept] == [{"model": b"weights"}] * len(
            kept
        )
    assert len(trial_keys(store, 1)) == 2
    prune_checkpoints(store, 1, lambda _: False)
    assert trial_keys(store, 1) == []


def dump(value):
    return json.dumps(value).encode()


@pytest.mark.parametrize(
    "store", ["folder", "s3", pytest.param("minio", marks=pytest.mark.thorough)], indirect=True
)
def test_no_whole_file_is_held_in_memory(store, tmp_path, monkeypatch):
    monkeypatch.setattr("nasop.store.s3.PART_BYTES", 5 << 20)
    source, target, size = tmp_path / "source", tmp_path / "target", 160 << 20
    source.mkdir()
    with (source / "model").open("wb") as file:
        file.truncate(size)
    tracemalloc.start()
    try:
        CheckpointWriter(store, named=["model"]).save_folder(FOLDER, source)
        fetch_checkpoint(store, FOLDER, target)
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()
    assert (target / "model").stat().st_size == size
