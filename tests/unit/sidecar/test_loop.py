"""The one loop of a sidecar, in a container and under `nasop run`."""

import errno
import subprocess
import sys

import pytest

from nasop.protocol import SidecarConfig, StoreAddress
from nasop.sidecar import loop
from nasop.store import FolderStore, StoreError
from nasop.store.checkpoints import list_checkpoints


@pytest.mark.parametrize(
    ("error", "failures", "is_lost"),
    [
        (StoreError("down"), loop.LAST_TRIES - 1, False),
        (StoreError("down"), loop.LAST_TRIES, True),
        (OSError(errno.ENOSPC, "full"), 100, False),
    ],
)
def test_the_last_lines_are_read_and_the_last_upload_is_tried_again(
    tmp_path, monkeypatch, error, failures, is_lost
):
    folder, log, store = tmp_path / "folder", tmp_path / "log", FolderStore(tmp_path / "store")
    folder.mkdir()
    where = {"checkpoint_dir": str(folder), "metrics_file": str(log)}
    sidecar = loop.Sidecar(
        SidecarConfig(store=StoreAddress(url="", run=""), trial=0, worker=0, **where)
    )
    assert not sidecar.prepare(lambda: store, tmp_path)
    (folder / "model").write_text("weights")
    log.write_text("loss=1\nloss=0.")
    errors, upload = [error] * failures, FolderStore.upload

    def flaky(*call):
        if errors:
            raise errors.pop()
        upload(*call)

    monkeypatch.setattr(FolderStore, "upload", flaky)
    monkeypatch.setattr(loop.time, "sleep", lambda seconds: None)
    lines = []
    problem = sidecar.run(lambda seconds: True, lambda: False, lines.extend, print)
    assert (lines, sidecar.last_line()) == ([b"loss=1"], [b"loss=0."])
    assert ("not uploaded at the end: down" in problem) == is_lost
    assert len(list_checkpoints(store, 0)) == (not is_lost)


def test_a_job_from_before_an_upgrade_still_reaches_the_sidecar():
    command = [sys.executable, "-m", "nasop.helper", "attend"]
    done = subprocess.run(command, capture_output=True, text=True, env={})
    assert "KeyError: 'NASOP_HELPER'" in done.stderr
