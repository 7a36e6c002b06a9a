"""What a supernet's controller has learnt, as a distribution over networks. It needs no torch."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nasop.api.errors import SpecError
from nasop.space.cells import CellSpace
from nasop.space.choices import CHOICES, MODULE, ChoiceSpace, read_points
from nasop.space.shared import Path, SharedSpace

CONTROLLER_FILE = "controller.json"  # in a supernet's checkpoint
VERSION = 1
HIDDEN = 64  # the LSTM's units

Array = NDArray[Any]


class Draw(NamedTuple):
    path: Path
    log_chance: float


class Policy(ABC):
    """Fills the slots in turn."""

    algorithm: ClassVar[str]

    def __init__(self, space: SharedSpace, arrays: Mapping[str, Array]) -> None:
        self.space, self.arrays = space, arrays
        self.allowed = np.array(space.allowed)

    def draw(self, random: Callable[[], float]) -> Draw:
        path: Path = ()
        memory, log_chance = None, 0.0
        while len(path) < len(self.allowed):
            strengths, memory = self._next(path, memory)
            logs = _log_softmax(strengths)
            reach = np.cumsum(np.exp(logs))
            option = int(np.searchsorted(reach, random() * reach[-1], side="right"))
            path, log_chance = self._with(path, option), log_chance + float(logs[option])
        return Draw(path, log_chance)

    def strongest(self, count: int) -> list[Draw]:
        """Different networks by a beam search, the strongest first."""
        beam: list[tuple[float, Draw, Any]] = [(0.0, Draw((), 0.0), None)]
        for _ in self.allowed:
            grown = []
            for total, (path, log_chance), memory in beam:
                strengths, memory = self._next(path, memory)
                logs = _log_softmax(strengths)
                for option in np.flatnonzero(strengths > -np.inf).tolist():
                    draw = Draw(self._with(path, option), log_chance + float(logs[option]))
                    grown.append((total + float(strengths[option]), draw, memory))
            distinct: dict[Any, tuple[float, Draw, Any]] = {}
            for entry in sorted(grown, key=lambda entry: -entry[0]):
                distinct.setdefault(self.space.identity(entry[1].path), entry)
                if len(distinct) == count:
                    break
            beam = list(distinct.values())
        return [draw for _, draw, _ in beam]

    def to_bytes(self) -> bytes:
        cells = {"kind": self.space.kind, **self.space.to_json()}
        arrays = {name: array.tolist() for name, array in self.arrays.items()}
        content = {"version": VERSION, "algorithm": self.algorithm, "cells": cells}
        return json.dumps(content | {"arrays": arrays}).encode()

    @abstractmethod
    def _next(self, path: Path, memory: Any) -> tuple[Array, Any]:
        """The logarithm of each option's strength in the next slot, and what to remember."""

    def _with(self, path: Path, option: int) -> Path:
        return (*path, self.space.filling(len(path), option))


class Uniform(Policy):
    algorithm = "singlePath"

    def _next(self, path: Path, memory: Any) -> tuple[Array, Any]:
        return np.where(self.allowed[len(path)], 0.0, -np.inf), None


class Mixture(Policy):
    """`logits` has a row for each set of rivals. Its strongest is what DARTS derives."""

    algorithm = "darts"

    def _next(self, path: Path, memory: Any) -> tuple[Array, Any]:
        space, slot = self.space, len(path)
        logs = np.where(rival_mask(space), self.arrays["logits"].astype(float), -np.inf)
        logs -= np.logaddexp.reduce(logs, axis=1, keepdims=True)
        strengths = np.full(self.allowed.shape[1], -np.inf)
        for option in space.derivable(path):
            row, column = space.places[space.gate(slot, space.filling(slot, option))]
            strengths[option] = logs[row, column]
        return strengths, None


class Recurrent(Policy):
    """An LSTM that reads each option that it has chosen. Its arrays have torch's names."""

    algorithm = "enas"

    def _next(self, path: Path, memory: Any) -> tuple[Array, Any]:
        arrays = self.arrays
        hidden, state = memory or (np.zeros(HIDDEN), np.zeros(HIDDEN))
        last = self.space.option_of(len(path) - 1, path[-1]) if path else -1
        read = arrays["embedding.weight"][last + 1]
        gates = arrays["lstm.weight_ih_l0"] @ read + arrays["lstm.weight_hh_l0"] @ hidden
        gates = (gates + arrays["lstm.bias_ih_l0"] + arrays["lstm.bias_hh_l0"]).reshape(4, -1)
        admit, keep, _, emit = (1 + np.tanh(gates / 2)) / 2
        state = keep * state + admit * np.tanh(gates[2])
        hidden = emit * np.tanh(state)
        logits = arrays["head.weight"] @ hidden + arrays["head.bias"]
        return _log_softmax(np.where(self.allowed[len(path)], logits, -np.inf)), (hidden, state)


def rival_mask(space: SharedSpace) -> Array:
    """Which places hold a gate, when the rows of rivals are made equally long."""
    counts = np.array([len(row) for row in space.rivals])
    return np.asarray(np.arange(counts.max()) < counts[:, None])


def read_policy(data: bytes) -> Policy:
    """Raises ValueError."""
    try:
        content = json.loads(data)
        if content["version"] != VERSION:
            raise ValueError(f"it has format {content['version']}, and this nasop reads {VERSION}")
        kinds: dict[str, type[Policy]] = {k.algorithm: k for k in (Uniform, Mixture, Recurrent)}
        cells = content["cells"]
        arrays = {name: np.array(rows, np.float32) for name, rows in content["arrays"].items()}
        space = (
            ChoiceSpace(read_points(cells[CHOICES]))
            if cells["kind"] == MODULE
            else CellSpace(cells["kind"], tuple(cells["ops"]), cells["nodes"])
        )
        policy = kinds[content["algorithm"]](space, arrays)
        policy.draw(lambda: 0.5)
    except (LookupError, TypeError, AttributeError, SpecError) as error:
        raise ValueError(f"it is malformed ({error!r})") from None
    return policy


def _log_softmax(values: Array) -> Array:
    logs: Array = values - np.logaddexp.reduce(values)
    return logs
