import errno
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from nasop.store import Credentials, FolderStore, StoreError, lock_run, open_store
from nasop.store.layout import run_folder


def test_reading_does_not_make_the_folder(tmp_path):
    store = FolderStore(tmp_path / "absent")
    assert (store.get("a"), store.keys(""), store.folders("")) == (None, [], [])
    store.delete(["a/b"])
    assert not store.path.exists()


def test_a_file_in_place_of_the_store_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    for store in (FolderStore(tmp_path / "file"), FolderStore(tmp_path / "file" / "run")):
        for call, *arguments in [(store.get, "a"), (store.keys, ""), (store.put, "a", b"")]:
            with pytest.raises(StoreError, match="a file stands where a folder should be"):
                call(*arguments)


@pytest.mark.parametrize("write", [FolderStore.put, FolderStore.create])
def test_a_full_disk_leaves_no_file(tmp_path, monkeypatch, write):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StoreError, match="the disk is full"):
        write(FolderStore(tmp_path), "key", b"data")
    assert list(tmp_path.iterdir()) == []


def test_a_write_is_synced_before_it_shows_and_its_name_after(tmp_path, monkeypatch):
    store, seen = FolderStore(tmp_path), []
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append((os.fstat(fd).st_ino, store.keys(""))))
    store.put("a/b", b"data")
    top, folder, file = ((tmp_path / name).stat().st_ino for name in ("", "a", "a/b"))
    assert seen == [(top, []), (file, []), (folder, ["a/b"])]


def test_delete_removes_emptied_folders_but_not_the_store(tmp_path):
    store = FolderStore(tmp_path)
    store.put("a/b/c", b"")
    store.delete(["a/b/c"])
    assert list(tmp_path.iterdir()) == []


def test_a_write_survives_a_neighbour_removing_its_folder(tmp_path):
    store = FolderStore(tmp_path)

    def churn(key):
        for _ in range(100):
            store.put(key, b"x")
            assert store.get(key) == b"x"
            store.delete([key])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, ["a/b/1", "a/b/2", "a/c/3"]))


def test_the_lock_is_an_flock_on_the_file_that_earlier_versions_lock(tmp_path):
    store = FolderStore(tmp_path)
    with (tmp_path / ".nasop-lock").open("ab") as file:
        with lock_run(store), pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(StoreError, match="another `nasop run`"), lock_run(store):
            pass


def test_the_lock_is_released_and_passes_errors_on(tmp_path):
    store = FolderStore(tmp_path)
    for _ in range(2):
        with pytest.raises(PermissionError), lock_run(store):
            raise PermissionError


def test_urls_are_absolute_with_no_trailing_slash(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert open_store("./runs/").url == open_store("~/runs").url == f"{tmp_path}/runs"
    assert open_store("s3://bucket/").url == "s3://bucket"
    assert open_store("s3://bucket/a/b/").child("c").url == "s3://bucket/a/b/c"


@pytest.mark.parametrize(
    "url", ["", "gs://bucket", "s3:/bucket", "s3://", "s3://id:hunter2@bucket", "s3://b/../c"]
)
def test_a_bad_url_is_refused_without_echoing_a_secret(url):
    with pytest.raises(StoreError) as error:
        open_store(url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("endpoint", ["127.0.0.1:9000", "http://id:hunter2@127.0.0.1"])
def test_a_bad_endpoint_is_refused_without_echoing_a_secret(endpoint):
    with pytest.raises(StoreError, match="endpoint is written") as error:
        open_store("s3://bucket", endpoint=endpoint)
    assert "hunter2" not in str(error.value)


def test_credentials_do_not_print():
    assert "hunter2" not in repr(Credentials("hunter2", "hunter2", "hunter2"))


@pytest.mark.parametrize("run", ["..", "a/b", ""])
def test_a_run_stays_in_its_experiment(run):
    with pytest.raises(StoreError):
        run_folder("default", "search", run)
