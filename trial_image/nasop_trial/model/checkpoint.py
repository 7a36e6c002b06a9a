"""A checkpoint's files: JSON for its structure and safetensors for its tensors. No pickle."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from nasop.api.datasets import DatasetInfo
from nasop.search.policy import CONTROLLER_FILE
from nasop_trial.errors import Invalid

VERSION = 1
DESCRIPTION = "checkpoint.json"
MODEL = "model.safetensors"
TRAINING = "training.safetensors"

_TENSOR = "$tensor"


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    config: dict[str, Any]
    info: DatasetInfo
    names: dict[str, Any]  # of the features, and of the classes or targets
    weights: Mapping[str, Tensor]
    state: dict[str, Any]  # all else that resuming needs: JSON values and tensors, nested
    controller: bytes | None = None  # a supernet's

    def write(self, folder: Path) -> None:
        """Raises OSError."""
        tensors: dict[str, Tensor] = {}
        description = {
            "version": VERSION,
            "config": self.config,
            "inputShape": self.info.shape,
            "outputs": self.info.outputs,
            "task": self.info.task,
            **({"vocabulary": self.info.vocabulary} if self.info.vocabulary else {}),
            **({"embeddings": self.info.embeddings} if self.info.embeddings else {}),
            "names": self.names,
            "state": _take_tensors(self.state, "state", tensors),
        }
        (folder / DESCRIPTION).write_text(json.dumps(description, indent=1))
        _save(self.weights, folder / MODEL)
        _save(tensors, folder / TRAINING)
        if self.controller:
            (folder / CONTROLLER_FILE).write_bytes(self.controller)

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        """The weights are mapped into memory, and outlast the folder."""
        files = {path.name: path for path in folder.iterdir()}
        if missing := {DESCRIPTION, MODEL, TRAINING} - files.keys():
            raise Invalid(f"the checkpoint is not the built-in trainer's: it lacks {min(missing)}")
        description = json.loads(files[DESCRIPTION].read_bytes())
        if (version := description.get("version")) != VERSION:
            raise Invalid(f"the checkpoint has format {version}, and this nasop reads {VERSION}")
        return cls(
            config=description["config"],
            info=DatasetInfo(
                shape=tuple(description["inputShape"]),
                outputs=description["outputs"],
                task=description["task"],
                has_test=False,
                vocabulary=description.get("vocabulary", 0),
                embeddings=tuple(description.get("embeddings", ())),
            ),
            names=description["names"],
            weights=safetensors.torch.load_file(files[MODEL]),
            state=_put_tensors(description["state"], safetensors.torch.load_file(files[TRAINING])),
            controller=files[CONTROLLER_FILE].read_bytes() if CONTROLLER_FILE in files else None,
        )


def _save(tensors: Mapping[str, Tensor], path: Path) -> None:
    """safetensors refuses memory that is shared, as that of tied weights is, or out of order."""
    own, seen = {}, set()
    for name, tensor in tensors.items():
        memory = tensor.untyped_storage().data_ptr()
        own[name] = tensor.detach().to("cpu", copy=memory in seen).contiguous()
        seen.add(memory)
    try:
        safetensors.torch.save_file(own, path)
    except safetensors.SafetensorError as error:  # a full disk, which is not the trial's fault
        raise OSError(str(error)) from error


def _take_tensors(value: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, Tensor):
        tensors[path] = value
        return {_TENSOR: path}
    if isinstance(value, dict):
        return {key: _take_tensors(item, f"{path}.{key}", tensors) for key, item in value.items()}
    if isinstance(value, list):
        return [_take_tensors(item, f"{path}.{i}", tensors) for i, item in enumerate(value)]
    return value


def _put_tensors(value: Any, tensors: Mapping[str, Tensor]) -> Any:
    if isinstance(value, dict) and _TENSOR in value:
        # A copy is aligned as the original was, on which the rounding of some kernels depends.
        return tensors[value[_TENSOR]].clone()
    if isinstance(value, dict):
        return {key: _put_tensors(item, tensors) for key, item in value.items()}
    if isinstance(value, list):
        return [_put_tensors(item, tensors) for item in value]
    return value
