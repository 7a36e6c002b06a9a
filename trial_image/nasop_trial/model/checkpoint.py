"""A checkpoint's files: JSON for its structure and safetensors for its tensors. No pickle."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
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

    def to_files(self) -> dict[str, bytes]:
        tensors: dict[str, Tensor] = {}
        description = {
            "version": VERSION,
            "config": self.config,
            "inputShape": self.info.shape,
            "outputs": self.info.outputs,
            "task": self.info.task,
            "names": self.names,
            "state": _take_tensors(self.state, "state", tensors),
        }
        return {
            DESCRIPTION: json.dumps(description, indent=1).encode(),
            MODEL: safetensors.torch.save({k: _own(v) for k, v in self.weights.items()}),
            TRAINING: safetensors.torch.save(tensors),
        } | ({CONTROLLER_FILE: self.controller} if self.controller else {})

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Checkpoint":
        if missing := {DESCRIPTION, MODEL, TRAINING} - files.keys():
            raise Invalid(f"the checkpoint is not the built-in trainer's: it lacks {min(missing)}")
        description = json.loads(files[DESCRIPTION])
        if (version := description.get("version")) != VERSION:
            raise Invalid(f"the checkpoint has format {version}, and this nasop reads {VERSION}")
        return cls(
            config=description["config"],
            info=DatasetInfo(
                shape=tuple(description["inputShape"]),
                outputs=description["outputs"],
                task=description["task"],
                has_test=False,
            ),
            names=description["names"],
            weights=safetensors.torch.load(files[MODEL]),
            state=_put_tensors(description["state"], safetensors.torch.load(files[TRAINING])),
            controller=files.get(CONTROLLER_FILE),
        )


def _own(tensor: Tensor) -> Tensor:
    """safetensors refuses memory that is shared, as that of tied weights is, or out of order."""
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


def _take_tensors(value: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, Tensor):
        tensors[path] = _own(value)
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
