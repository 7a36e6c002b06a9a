"""A program's checkpoint folder, and the sidecar's uploads of it."""

from contextlib import suppress

from nasop.store import StoreError, layout
from nasop.store.checkpoints import newest_manifests, position_of
from nasop.store.manifests import DamagedCheckpoint
from tests.simulation.checkpoints import load_checkpoint, save_checkpoint


class Saver:
    """Follows nasop.sidecar.saver, for a program whose saves are never cut short."""

    def __init__(self, sim, store, config):
        self._sim, self._store, self._config = sim, store, config
        self._written = None  # when the program made a save that is yet to be uploaded
        self.step = self.uploads = 0

    def restore(self):
        """Raises StoreError."""
        config = self._config
        own = [folder for folder, _ in newest_manifests(self._store, config.trial)]
        for folder in filter(None, [*own, config.inherits]):
            with suppress(DamagedCheckpoint):
                self.step = int(load_checkpoint(self._store, folder)["step"])
                return

    def save(self, step):
        self.step, self._written = step, self._sim.now()
        if self._sim.rng.random() < 0.5:  # uploads are spaced, so the store may be behind
            self.upload()

    def upload(self):
        """Whether the store has the latest save."""
        trial = self._config.trial
        with suppress(StoreError):
            if self._written:
                stored = (position_of(each)[1] for each, _ in newest_manifests(self._store, trial))
                writer = self._config.writer or self._config.worker
                folder = layout.checkpoint_folder(trial, writer, max(stored, default=0) + 1)
                files = {"step": b"%d" % self.step}
                save_checkpoint(self._store, folder, files, written=self._written)
                self._written, self.uploads = None, self.uploads + 1
        return not self._written
