"""Reports and checkpoints for a Hugging Face `Trainer`: call `attach(trainer)` before `train`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerState
from transformers.trainer_callback import ExportableState

from nasop_sdk._torch import OptimizerSettings, report_together
from nasop_sdk._training import Training, announce

__all__ = ["attach"]


def attach(trainer: Any) -> None:
    """Makes each evaluation in `trainer.train()` a step. Outside nasop it does nothing."""
    if announce():
        trainer.add_callback(NasopCallback(trainer))


class NasopCallback(TrainerCallback):  # type: ignore[misc]
    """Hooks can neither resume nor see the end of an evaluation, so it also wraps three methods."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._training: Training | None = None
        self._settings: OptimizerSettings | None = None
        self._metrics: dict[str, Any] = {}
        self._reported_at = 0
        self._train, trainer.train = trainer.train, self._train_or_resume
        self._load, trainer._load_optimizer_and_scheduler = (
            trainer._load_optimizer_and_scheduler,
            self._load_optimizer,
        )
        self._evaluate, trainer._maybe_log_save_evaluate = (
            trainer._maybe_log_save_evaluate,
            self._evaluate_and_report,
        )

    def _train_or_resume(self, resume_from_checkpoint: Any = None, *args: Any, **named: Any) -> Any:
        trainer = self._trainer
        training = Training.begin(trainer.is_world_process_zero())
        if training is None:
            return self._train(resume_from_checkpoint, *args, **named)
        if trainer.eval_dataset is None:
            raise ValueError("nasop's callback reports evaluations: give Trainer an eval_dataset")
        if training.weights:
            trainer._load_from_checkpoint(str(training.weights))
        if training.resumed:
            resume_from_checkpoint = str(training.resumed)
            trainer.args.restore_callback_states_from_checkpoint = True  # early stopping's count
        self._training = training
        training.hold_stops()
        try:
            return self._train(resume_from_checkpoint, *args, **named)
        finally:
            self._training = None
            training.allow_stops()

    def _load_optimizer(self, checkpoint: str | None) -> None:
        self._settings = OptimizerSettings([self._trainer.optimizer])
        self._load(checkpoint)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self._training:
            return
        optimizers = [self._trainer.optimizer]
        self._settings = self._settings or OptimizerSettings(optimizers)
        self._reported_at = state.global_step
        if restored := self._training.resumed:
            self._settings.apply(restored, optimizers, [self._trainer.lr_scheduler])
            if state.best_model_checkpoint and not Path(state.best_model_checkpoint).is_dir():
                state.best_model_checkpoint = None  # it went with the last attempt's output_dir

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._training and control.should_training_stop:
            # Whatever the eval_strategy, the finished model is scored.
            control.should_evaluate |= state.global_step > self._reported_at

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **_: Any) -> None:
        self._metrics.update(metrics)  # once for each of several datasets

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        if self._training:
            self._training.safe_point()

    def _evaluate_and_report(self, *args: Any, **named: Any) -> None:
        """Runs after each optimizer step and each epoch. Other evaluations are not steps."""
        self._metrics = {}
        self._evaluate(*args, **named)
        trainer, training = self._trainer, self._training
        if not training:
            return
        if self._metrics and trainer.state.global_step > self._reported_at:
            self._reported_at = trainer.state.global_step
            if training.draft:
                self._save(training.draft)
            if not report_together(training, self._metrics, trainer.control.should_training_stop):
                trainer.control.should_training_stop = True
        training.safe_point()

    def _save(self, folder: Path) -> None:
        """As the Trainer's own checkpoint, but whole even under `save_only_model`."""
        trainer = self._trainer
        trainer.store_flos()
        trainer.save_model(str(folder), _internal_call=True)
        trainer._save_optimizer_and_scheduler(str(folder))
        if hasattr(trainer, "_save_scaler"):
            trainer._save_scaler(str(folder))
        trainer._save_rng_state(str(folder))
        if trainer.is_world_process_zero():
            callbacks = [*trainer.callback_handler.callbacks, trainer.control]
            stateful = [each for each in callbacks if isinstance(each, ExportableState)]
            states = TrainerState(stateful_callbacks=stateful).stateful_callbacks
            state = dataclasses.replace(trainer.state, stateful_callbacks=states)
            state.save_to_json(str(folder / "trainer_state.json"))
            assert self._settings
            self._settings.save(folder)
