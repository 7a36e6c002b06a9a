"""Restores a program's checkpoint folder, and uploads it whenever it is complete."""

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from nasop.sidecar.config import SidecarConfig
from nasop.sidecar.folder import Mark, Survey, survey, without_logs
from nasop.sidecar.watch import Watch, is_cut_short
from nasop.store import Store, layout
from nasop.store.checkpoints import (
    CheckpointWriter,
    checkpoint_of,
    digest_of,
    fetch_checkpoint,
    newest_manifests,
    position_of,
    trial_keys,
)
from nasop.store.manifests import DamagedCheckpoint, Entry, Manifest, manifest_key

# The folder counts as complete once no file is open for writing, and nothing has changed for REST
# seconds. A program that never rests that long gets by with BRIEF_REST after RESTLESS seconds.
REST, BRIEF_REST, RESTLESS = 2.0, 0.05, 15.0
SPACING = 5.0  # between uploads
# Only an engine removes them. Once so many lie in the store, each doubles the spacing.
PLENTY, MAX_SPACING = 12, 600.0
WATCH_EVERY = 0.1  # during one
OVERDUE = 60.0  # an open file that holds them up for this long is worth a warning
_UNSOUND = "unsound"  # in place of a checkpoint: the folder is not to be used as it is


class Saver:
    """Its calls raise StoreError or OSError, and can be repeated."""

    def __init__(self, run: Store, config: SidecarConfig, scratch: Path) -> None:
        """`scratch` lasts as long as the folder. Copies are made there, as the program goes on."""
        assert config.checkpoint_dir
        self._run, self._config, self._folder = run, config, Path(config.checkpoint_dir)
        self._writer, self._scratch = CheckpointWriter(run), scratch
        self._note = scratch / "save"  # the checkpoint that the folder goes on from
        self._saved: Survey = {}
        self._digests: dict[tuple[str, Mark], str] = {}
        self._watch = Watch(self._folder)
        self._clean, self._next_upload = time.monotonic(), 0.0
        self._surplus = 0
        self.warnings: list[str] = []

    def restore(self) -> bool:
        """Whether the program will find anything. A folder that is still there may be ahead."""
        config, found = self._config, dict(newest_manifests(self._run, self._config.trial))
        own = [checkpoint for checkpoint, manifest in found.items() if not manifest.doubtful]
        for checkpoint, manifest in list(found.items())[:1]:
            if manifest.doubtful and manifest.entries:  # our success must not vouch for it
                self._run.put(manifest_key(checkpoint), Manifest(doubtful=True).to_bytes())
        noted = self._note.read_text() if self._note.exists() else None
        noted = noted and layout.full_name(config.trial, noted)
        if not (survey(self._folder) and noted == next(iter(own), None)):
            inherited = config.inherits and layout.full_name(config.parent or 0, config.inherits)
            self._note.write_text(_UNSOUND)
            self._fetch(own, inherited)
            if own:
                self._note.write_text(own[0])
            else:
                self._note.unlink()
        elif own:
            self._writer.follow(own[0], found[own[0]])
        return bool(survey(self._folder))

    def look(self, is_running: Callable[[], bool]) -> None:
        """For several times a second. What a dead program has left waits for `finish`."""
        watch = self._watch
        found, now = watch.look(self._saved, is_running), time.monotonic()
        if found is None and not watch.unfinished:
            self._clean = now
        if found is None or watch.unfinished or now < self._next_upload:
            return
        if now < watch.changed + REST:
            if now < self._clean + RESTLESS:
                return
            time.sleep(BRIEF_REST)
        self._next_upload = now + min(SPACING * 2 ** min(self._surplus, 10), MAX_SPACING)
        with ThreadPoolExecutor(1) as thread:
            upload = thread.submit(self._upload, found, doubtful=False)
            while not wait([upload], WATCH_EVERY).done:  # it may be killed in its next save
                watch.look(self._saved, is_running)
        if not upload.result():
            self._next_upload = now

    def finish(self) -> None:
        """Once the program has ended."""
        unfinished, waited = self._watch.unfinished, time.monotonic() - self._clean
        while (found := survey(self._folder)) != self._saved:
            if doubtful := bool(unfinished) or is_cut_short(found, self._saved):
                self._note.write_text(_UNSOUND)
            if self._upload(found, doubtful):
                break
        if unfinished and waited > OVERDUE:
            self.warnings.append(
                f"Its checkpoint folder was not uploaded for {waited:.0f} seconds, as "
                f"{unfinished[0]!r:.200} was open for writing. Keep such a file elsewhere."
            )

    def _fetch(self, own: list[str], inherited: str | None) -> None:
        """The first that is whole."""
        for checkpoint in filter(None, [*own, inherited]):
            self._clear()
            try:
                manifest = fetch_checkpoint(self._run, checkpoint, self._folder)
            except DamagedCheckpoint as error:
                self.warnings.append(f"A damaged checkpoint was passed over: {error}.")
                continue
            if os.geteuid() == 0:  # then the program may be any user
                for path in (self._folder / p for p, e in manifest.entries.items() if not e.link):
                    path.chmod(path.stat().st_mode | 0o666)
            if checkpoint in own[:1]:  # only the newest is sure to be kept
                self._writer.follow(checkpoint, manifest)
            self._saved = survey(self._folder)
            return
        self._clear()

    def _clear(self) -> None:
        for path in self._folder.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

    def _upload(self, found: Survey, doubtful: bool) -> bool:
        """False if the folder changed while it was copied."""
        checkpoint, stored = self._next_checkpoint(), self._writer.stored
        known = {
            key: digest
            for key, digest in self._digests.items()
            if found.get(key[0]) == key[1] and digest in stored
        }
        with tempfile.TemporaryDirectory(dir=self._scratch) as copies:
            entries, files = {}, dict[str, Path]()
            with suppress(FileNotFoundError):
                for index, (path, mark) in enumerate(found.items()):
                    if stat.S_ISREG(mark.mode) and (path, mark) not in known:
                        copy = shutil.copyfile(self._folder / path, Path(copies, str(index)))
                        known[path, mark] = digest_of(copy)
                        files[known[path, mark]] = copy
                    entries[path] = self._entry(path, mark, known.get((path, mark)))
            if len(entries) < len(found) or self._vital(survey(self._folder)) != self._vital(found):
                return False
            self._writer.save(checkpoint, Manifest(entries=entries, doubtful=doubtful), files)
            self._note.write_text(checkpoint)
        self._saved, self._digests, self._clean = found, known, time.monotonic()
        return True

    def _next_checkpoint(self) -> str:
        """Also forgets stored files that have gone, as they do once a pod is given up."""
        trial, writer = self._config.trial, self._writer
        keys = set(trial_keys(self._run, trial))
        writer.stored = {digest: key for digest, key in writer.stored.items() if key in keys}
        whole = {each for each in map(checkpoint_of, keys) if manifest_key(each) in keys}
        self._surplus = max(0, len(whole) - PLENTY)
        last = max((position_of(each)[1] for each in whole), default=0)
        return layout.checkpoint_folder(trial, self._config.worker, last + 1)

    def _vital(self, found: Survey) -> Survey:
        """Less the files of which any beginning is whole."""
        return {k: mark for k, mark in without_logs(found).items() if k not in self._watch.appended}

    def _entry(self, path: str, mark: Mark, digest: str | None) -> Entry:
        if stat.S_ISLNK(mark.mode):
            return Entry(link=str((self._folder / path).readlink()))
        return Entry(sha256=digest, executable=bool(mark.mode & stat.S_IXUSR))
