"""Restores a program's checkpoint folder, and uploads it whenever it is complete."""

import os
import shutil
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from nasop.protocol import SidecarConfig
from nasop.sidecar.config import SDK_CHECKPOINT, SDK_FOLDER
from nasop.sidecar.cycle import SaveCycle
from nasop.sidecar.folder import Mark, Survey, clear, last_written, survey, without_logs
from nasop.sidecar.start import fetch_start
from nasop.sidecar.watch import Watch, is_cut_short
from nasop.store import Store, StoreError, layout
from nasop.store.checkpoints import (
    CheckpointWriter,
    checkpoint_of,
    digest_of,
    fetch_checkpoint,
    newest_manifests,
    position_of,
    trial_keys,
)
from nasop.store.manifests import DamagedCheckpoint, Entry, Manifest, manifest_key, read_manifest

# The folder counts as complete once no file is open for writing, and nothing has changed for REST
# seconds. A program that never rests that long gets by with BRIEF_REST after RESTLESS seconds.
REST, BRIEF_REST, RESTLESS = 2.0, 0.05, 15.0
SPACING = 5.0  # between uploads
# Only an engine removes them. Once so many lie in the store, each doubles the spacing.
PLENTY, MAX_SPACING = 12, 600.0
LOOK_EVERY, QUICK_LOOK_EVERY = 0.2, 0.04
# The share of a core that looking may take, as a folder can hold thousands of files.
LOOK_SHARE, QUICK_LOOK_SHARE = 0.01, 0.2
WATCH_EVERY = 0.1  # during an upload
JUST_SAVED = 1.0  # a save so shortly before a stop is taken for that of the latest step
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
        self._cycle_note, self._noted_cycle = scratch / "cycle", ""
        self._saved: Survey = {}
        self._digests: dict[tuple[str, Mark], str] = {}
        self._watch = Watch(self._folder)
        self._clean, self._next_upload = time.monotonic(), 0.0
        self._surplus = 0
        self._serial = 0  # of the SDK's newest checkpoint that is stored
        self._stop_asked: float | None = None
        self.may_stop = threading.Event()
        self.uploads = 0
        self.warnings: list[str] = []

    def restore(self) -> bool:
        """Whether the program will find its own work. A folder that is still there may be ahead."""
        config, found = self._config, dict(newest_manifests(self._run, self._config.trial))
        own = [checkpoint for checkpoint, manifest in found.items() if not manifest.doubtful]
        for checkpoint, manifest in list(found.items())[:1]:
            if manifest.doubtful and manifest.entries:  # our success must not vouch for it
                self._run.put(manifest_key(checkpoint), Manifest(doubtful=True).to_bytes())
        noted = self._note.read_text() if self._note.exists() else None
        noted = noted and layout.full_name(config.trial, noted)
        is_new = False
        if not (survey(self._folder) and noted == next(iter(own), None)):
            inherited = config.inherits and layout.full_name(config.parent or 0, config.inherits)
            self._note.write_text(_UNSOUND)
            is_new = not self._fetch(own, inherited)
            if is_new and config.start:
                fetch_start(config.store, config.start, self._folder)
                self._note_fetched()
            if own:
                self._note.write_text(own[0])
            else:
                self._note.unlink()
        elif own:
            self._writer.follow(own[0], found[own[0]])
        newest = found[own[0]] if own else Manifest()
        self._serial, present = _serial_of(newest.entries), survey(self._folder)
        self._watch.cycle = SaveCycle(present, newest.together)
        self._note_cycle()
        return bool(present) and not is_new

    @property
    def interval(self) -> float:
        """Until the next look. Looks come quickly during a save, unless they are costly."""
        watch = self._watch
        if self._is_stopping or time.monotonic() < watch.changed + REST:
            return max(QUICK_LOOK_EVERY, (watch.survey_cost + watch.search_cost) / QUICK_LOOK_SHARE)
        return max(LOOK_EVERY, watch.survey_cost / LOOK_SHARE)

    @property
    def _is_stopping(self) -> bool:
        return self._stop_asked is not None and not self.may_stop.is_set()

    def expect_stop(self) -> None:
        """`may_stop` is then set once a signal would cut no save short. Safe from any thread."""
        self._stop_asked = self._stop_asked or time.monotonic()

    def take_over(self) -> bool:
        """In place of `restore`, from one that was killed. False if it found the folder unsound."""
        noted = self._note.read_text() if self._note.exists() else ""
        if noted == _UNSOUND:
            return False
        self.expect_stop()  # its keeper has told it to stop, and knows whether a file was open
        with suppress(OSError, ValueError):
            noted_cycle = self._cycle_note.read_text()
            self._watch.cycle = SaveCycle.from_json(noted_cycle, survey(self._folder))
        with suppress(StoreError, DamagedCheckpoint):  # at worst, more is sent and kept
            if noted:
                if (manifest := read_manifest(self._run, noted)).doubtful:
                    return False
                self._writer.follow(noted, manifest)
                self._serial = _serial_of(manifest.entries)
            self._run.delete(self._run.keys(self._next_checkpoint()))  # half an upload
        return True

    def look(self, is_running: Callable[[], bool]) -> None:
        """For several times a second. What a dead program has left waits for `finish`."""
        watch = self._watch
        found, now = watch.look(self._saved, is_running), time.monotonic()
        if found is not None:
            self._note_cycle()
        is_whole = not (watch.unfinished or self._lacks_files)
        if found is None and not watch.unfinished:
            self._clean = now
        may_stop = self._is_stopping and is_whole and self._has_had_time_to_save(now)
        if self._is_stopping and ((may_stop and found is None) or not is_running()):
            self.may_stop.set()
        if found is None or not is_whole or (now < self._next_upload and not may_stop):
            return
        if now < watch.changed + REST:
            if now < self._clean + RESTLESS and not may_stop:
                return
            time.sleep(BRIEF_REST)
        self._next_upload = now + min(SPACING * 2 ** min(self._surplus, 10), MAX_SPACING)
        # The signal may yet meet the next save, so it waits until this one is copied.
        on_copied = self.may_stop.set if may_stop else lambda: None
        with ThreadPoolExecutor(1) as thread:
            upload = thread.submit(self._upload_all, found, on_copied)
            while not wait([upload], WATCH_EVERY).done:  # it may be killed in its next save
                watch.look(self._saved, is_running)
        if upload.exception():
            on_copied()  # a store that is down must not keep a GPU busy
        if not upload.result():
            self._next_upload = now

    def finish(self) -> None:
        """Once the program has ended."""
        watch, waited = self._watch, time.monotonic() - self._clean
        while (found := survey(self._folder)) != self._saved:
            if doubtful := self._may_be_half_written(found):
                self._note.write_text(_UNSOUND)
            if self._upload_all(found, None, doubtful):
                break
        if watch.unfinished and waited > OVERDUE:
            self.warnings.append(
                f"Its checkpoint folder was not uploaded for {waited:.0f} seconds, as "
                f"{watch.unfinished[0]!r:.200} was open for writing. Keep such a file elsewhere."
            )

    def _note_cycle(self) -> None:
        if (text := self._watch.cycle.to_json()) != self._noted_cycle:
            with suppress(OSError):  # it only serves after a kill
                self._cycle_note.write_text(text)
                self._noted_cycle = text

    @property
    def _lacks_files(self) -> bool:
        """The SDK's saves appear whole, by a rename."""
        return bool(self._watch.cycle.missing) and not self._config.sdk

    def _has_had_time_to_save(self, now: float) -> bool:
        """Programs commonly print a score, and only then begin to save."""
        asked, changed = self._stop_asked or now, self._watch.changed
        is_known = self._config.sdk or not self._watch.cycle.is_first
        if is_known and self._watch.has_changed and changed > asked - JUST_SAVED:
            return True
        return now >= min(max(asked, changed) + REST, asked + 3 * REST)

    def _may_be_half_written(self, found: Survey) -> bool:
        watch = self._watch
        watch.follow_saves(found)
        if watch.unfinished or is_cut_short(found, self._saved) or self._lacks_files:
            return True
        # It died without warning, in or just after its first save.
        is_fresh = time.time() < (last_written(found) or 0) + REST
        is_unknown = watch.cycle.is_first and not (self._config.sdk or self._stop_asked)
        return is_fresh and is_unknown and without_logs(found) != without_logs(self._saved)

    def _fetch(self, own: list[str], inherited: str | None) -> bool:
        """The first that is whole, if any is."""
        for checkpoint in filter(None, [*own, inherited]):
            clear(self._folder)
            try:
                manifest = fetch_checkpoint(self._run, checkpoint, self._folder)
            except DamagedCheckpoint as error:
                self.warnings.append(f"A damaged checkpoint was passed over: {error}.")
                continue
            if checkpoint in own[:1]:  # only the newest is sure to be kept
                self._writer.follow(checkpoint, manifest)
            self._note_fetched()
            return True
        clear(self._folder)
        return False

    def _note_fetched(self) -> None:
        if os.geteuid() == 0:  # then the program may be any user
            for path, mark in survey(self._folder).items():
                if not stat.S_ISLNK(mark.mode):
                    (self._folder / path).chmod((self._folder / path).stat().st_mode | 0o666)
        self._saved = survey(self._folder)

    def _upload_all(
        self, found: Survey, on_copied: Callable[[], None] | None, doubtful: bool = False
    ) -> bool:
        """First the SDK's best step, if a later one has taken its place before it was uploaded."""
        best = survey(kept := self._folder / SDK_FOLDER) if self._config.sdk else {}
        is_due = self._serial < _serial_of(best) < _serial_of(found)
        if is_due and not self._upload(kept, best, on_copied and (lambda: None), False):
            return False
        if is_done := self._upload(self._folder, found, on_copied, doubtful):
            self._saved, self._clean = found, time.monotonic()
        return is_done

    def _upload(
        self, folder: Path, found: Survey, on_copied: Callable[[], None] | None, doubtful: bool
    ) -> bool:
        """False if the folder changed meanwhile. Without `on_copied`, nothing writes to it now."""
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
                        file, copy = folder / path, Path(copies, str(index))
                        file = shutil.copyfile(file, copy) if on_copied else file
                        known[path, mark] = digest_of(file)
                        files[known[path, mark]] = file
                    entries[path] = self._entry(folder, path, mark, known.get((path, mark)))
            if len(entries) < len(found) or self._vital(survey(folder)) != self._vital(found):
                return False
            if on_copied:
                on_copied()
            manifest = Manifest(
                entries=entries,
                doubtful=doubtful,
                written=last_written(self._vital(found)),
                together=[] if self._config.sdk else self._watch.cycle.together,
            )
            self._writer.save(checkpoint, manifest, files)
            self._note.write_text(checkpoint)
        self._digests, self._serial = known, _serial_of(found)
        self.uploads += 1
        return True

    def _next_checkpoint(self) -> str:
        """Also forgets stored files that have gone, as they do once a pod is given up."""
        trial, writer = self._config.trial, self._writer
        keys = set(trial_keys(self._run, trial))
        writer.stored = {digest: key for digest, key in writer.stored.items() if key in keys}
        whole = {each for each in map(checkpoint_of, keys) if manifest_key(each) in keys}
        self._surplus = max(0, len(whole) - PLENTY)
        last = max((position_of(each)[1] for each in whole), default=0)
        return layout.checkpoint_folder(trial, self._config.writer or self._config.worker, last + 1)

    def _vital(self, found: Survey) -> Survey:
        """Less the files of which any beginning is whole."""
        return {k: mark for k, mark in without_logs(found).items() if k not in self._watch.appended}

    def _entry(self, folder: Path, path: str, mark: Mark, digest: str | None) -> Entry:
        if not stat.S_ISLNK(mark.mode):
            return Entry(sha256=digest, executable=bool(mark.mode & stat.S_IXUSR))
        # A link within the folder must lead to the same file wherever that is restored.
        target = (folder / path).readlink()
        for root in filter(None, [self._config.program_dir, self._folder, self._folder.resolve()]):
            if target.is_relative_to(root):
                return Entry(link=os.path.relpath(target, Path(root, path).parent))
        return Entry(link=str(target))


def _serial_of(paths: Iterable[str]) -> int:
    return max((int(found[2]) for p in paths if (found := SDK_CHECKPOINT.fullmatch(p))), default=0)
