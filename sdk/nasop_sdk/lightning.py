"""Reports and checkpoints for a Lightning `Trainer`: add `NasopCallback()` to its callbacks."""

from __future__ import annotations

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import torch

from nasop_sdk._torch import OptimizerSettings, report_together
from nasop_sdk._training import Training, announce

try:
    from lightning.pytorch import Callback
except ImportError:
    from pytorch_lightning import Callback

__all__ = ["NasopCallback"]

MODEL_FILE, TRAINER_FILE = "model.ckpt", "trainer.ckpt"


class NasopCallback(Callback):  # type: ignore[misc]
    """Makes each validation in `trainer.fit()` a step. Outside nasop it does nothing.

    The weights are saved while they are validated, since weight averaging and pruning change them
    right afterwards. What resuming needs is saved once the epoch's other hooks have run.
    """

    def __init__(self) -> None:
        self._is_on = announce()
        self._training: Training | None = None
        self._wrapped: list[tuple[Any, str]] = []
        self._has_trained = False  # since the last report; a sanity check comes before that
        self._has_saved_model = False
        self._metrics: dict[str, Any] | None = None

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if not self._is_on or stage != "fit" or _is_tuning(trainer):
            return
        self._training = training = Training.begin(trainer.is_global_zero)
        if not training:
            return
        if training.weights:
            saved = trainer.strategy.load_checkpoint(str(training.weights / TRAINER_FILE))
            pl_module.load_state_dict(saved["state_dict"])
        if restored := training.resumed:
            # The path that fit() was given is fixed by now, and no hook can change it.
            def resume(start: Callable[..., None], _: Any = None, *args: Any, **named: Any) -> None:
                start(str(restored / TRAINER_FILE), *args, **named)

            self._wrap(trainer._checkpoint_connector, "resume_start", resume)

        # No hook follows early stopping and the step of ReduceLROnPlateau.
        def end_batch(end: Callable[..., None], *args: Any, **named: Any) -> None:
            end(*args, **named)
            if not trainer.fit_loop.epoch_loop.done:
                self._report(trainer, is_last=False)
                training.safe_point()

        def end_epoch(end: Callable[[], None]) -> None:
            end()
            if not trainer.enable_validation and self._has_trained:
                self._save_model(trainer)
                self._metrics = dict(trainer.callback_metrics)
            if self._metrics is not None:
                self._report(trainer, is_last=trainer.fit_loop.done)
            training.safe_point()

        self._wrap(trainer.fit_loop.epoch_loop, "on_advance_end", end_batch)
        self._wrap(trainer.fit_loop, "on_advance_end", end_epoch)

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        if not self._training:
            return
        self._settings = OptimizerSettings(trainer.optimizers)
        if restored := self._training.resumed:  # before the first batches are drawn
            _load_random_state(restored / f"rng_state_{trainer.global_rank}.pt")

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if not self._training:
            return
        if restored := self._training.resumed:
            schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
            self._settings.apply(restored, trainer.optimizers, schedulers)
            _forget_lost_checkpoints(trainer)
            _skip_finished_epoch(trainer.fit_loop)
        self._training.hold_stops()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._has_trained = self._training is not None

    def on_validation_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if self._training and self._has_trained:
            self._save_model(trainer)
            self._training.safe_point()

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if self._training and self._has_saved_model:
            self._metrics = dict(trainer.callback_metrics)

    def on_exception(self, *_: Any, **__: Any) -> None:
        self._end()

    def teardown(self, *_: Any, **__: Any) -> None:
        self._end()

    def _save_model(self, trainer: Any) -> None:
        assert self._training
        if self._training.draft and not self._has_saved_model:
            trainer.save_checkpoint(self._training.draft / MODEL_FILE, weights_only=True)
        self._has_saved_model = True

    def _report(self, trainer: Any, is_last: bool) -> None:
        metrics, self._metrics = self._metrics, None
        if metrics is None or not self._training:
            return
        self._has_trained = self._has_saved_model = False
        if draft := self._training.draft:
            trainer.save_checkpoint(draft / TRAINER_FILE, weights_only=False)
            _save_random_state(draft / f"rng_state_{trainer.global_rank}.pt")
            if trainer.is_global_zero:
                self._settings.save(draft)
        if not report_together(self._training, metrics, is_last) and not is_last:
            trainer.should_stop = True

    def _wrap(self, owner: Any, name: str, wrapper: Callable[..., None]) -> None:
        method = getattr(owner, name)
        setattr(owner, name, lambda *args, **named: wrapper(method, *args, **named))
        self._wrapped.append((owner, name))

    def _end(self) -> None:
        while self._wrapped:
            delattr(*self._wrapped.pop())
        training, self._training = self._training, None
        if training:
            training.allow_stops()


def _is_tuning(trainer: Any) -> bool:
    """`Tuner` calls fit() with a callback of its own, which ends it before any training."""
    return any(getattr(each, "_early_exit", False) for each in trainer.callbacks)


def _skip_finished_epoch(loop: Any) -> None:
    """With `max_steps`, Lightning would end that epoch again, as one without any batch."""
    if loop.epoch_progress.current.ready == loop.epoch_progress.current.completed:
        loop._restarting = loop.epoch_loop.restarting = False


def _forget_lost_checkpoints(trainer: Any) -> None:
    """ModelCheckpoint's files went with the last attempt, so `ckpt_path="best"` would fail."""
    for each in trainer.checkpoint_callbacks:
        best = getattr(each, "best_model_path", "")
        if best and "://" not in best and not Path(best).exists():
            each.best_model_path = each.kth_best_model_path = ""
            each.best_k_models, each.best_model_score = {}, None


def _save_random_state(path: Path) -> None:
    """Lightning keeps none, so each attempt would repeat the first epochs' order of batches."""
    kind, keys, *rest = numpy.random.get_state()
    state = {
        "python": random.getstate(),
        "numpy": (kind, numpy.asarray(keys).tolist(), *rest),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,  # type: ignore[no-untyped-call]
    }
    torch.save(state, path)


def _load_random_state(path: Path) -> None:
    if not path.exists():  # there are more ranks than before
        return
    state = torch.load(path, weights_only=True)
    random.setstate(state["python"])
    numpy.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if state["cuda"] is not None and torch.cuda.is_available():
        torch.cuda.set_rng_state(state["cuda"])
