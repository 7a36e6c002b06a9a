"""Measures networks of a module's space, until their sizes can be foretold."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor, nn

from nasop.api.datasets import DatasetInfo
from nasop.api.spec import Spec
from nasop.cost.polynomials import Fitter, total
from nasop.network.modules import SIZES, Term, Values, evaluate, values_in
from nasop.space import DrawError, Space
from nasop.space.values import canonical
from nasop_trial.inspection.building import Builder
from nasop_trial.log import say
from nasop_trial.model import Factory, build_model, counting_flops, factory_of, try_out

ROUND, LEAST_ROUND, MAX_ROUNDS, MAX_SECONDS = 60, 15, 10, 120.0
REPEATS = 500  # of networks that were seen, in a row; the space then has no others
SAFETY = 1.5  # times the largest error on networks that a fit had not seen
_BATCH = 2  # of `try_out`

Part = tuple[str, str]  # an amount, and the name of the layer or the weights that have it
Measured = tuple[Values, Counter[Part]]


def fit_sizes(spec: Spec, data: DatasetInfo) -> tuple[dict[str, list[Term]], dict[str, float]]:
    """The amounts and margins of a ModuleInfo. Each round tests the fit before, and adds to it."""
    networks, end = _measure_drawn(spec, data), time.monotonic() + MAX_SECONDS
    known: list[Measured] = []
    fits: dict[Part, list[Term]] = {}
    for round_ in range(MAX_ROUNDS):
        new, due = [], time.monotonic() + MAX_SECONDS / 2
        for each in islice(networks, ROUND):
            new.append(each)
            if is_late := len(new) >= LEAST_ROUND and time.monotonic() > due:
                break
        known += new
        has_seen_all = not new or (len(new) < ROUND and not is_late)
        margins = _errors(fits, new)
        missed = [
            part for part in {p for _, parts in known for p in parts} if _misses(fits, part, new)
        ]
        fitter = Fitter([values for values, _ in known])
        for part in missed:
            fits[part] = fitter.fit(np.array([parts[part] for _, parts in known], float))
        if has_seen_all:
            margins = _errors(fits, known)
        if has_seen_all or not missed or (round_ and time.monotonic() > end):
            break
    say(f"Measured the sizes of {len(known)} networks.")
    return _totals(fits), {name: SAFETY * error for name, error in margins.items() if error > 1e-9}


def _misses(fits: dict[Part, list[Term]], part: Part, networks: list[Measured]) -> bool:
    terms = fits.get(part, [])
    return any(abs(evaluate(terms, values) - parts[part]) > 0.5 for values, parts in networks)


def _errors(fits: dict[Part, list[Term]], networks: list[Measured]) -> dict[str, float]:
    """The most by which each size is above its prediction, as a share of that."""
    totals = _totals(fits)

    def error(name: str, values: Values, parts: Counter[Part]) -> float:
        size = sum(n for (amount, _), n in parts.items() if amount.partition(" of ")[0] == name)
        return size / max(round(evaluate(totals[name], values)), size / 2, 1) - 1

    return {name: max((error(name, *each) for each in networks), default=0) for name in SIZES}


def _totals(fits: dict[Part, list[Term]]) -> dict[str, list[Term]]:
    groups: dict[str, list[list[Term]]] = defaultdict(list, {name: [] for name in SIZES})
    for (amount, _), terms in sorted(fits.items()):
        groups[amount].append(terms)
        if amount.startswith("flops of "):
            groups["flops"].append(terms)
    return {amount: total(polynomials) for amount, polynomials in groups.items()}


def _measure_drawn(spec: Spec, data: DatasetInfo) -> Iterator[Measured]:
    """Those that cannot be built are left to fail as trials. Raises the first error, if all do."""
    space, rng, builder = Space(spec), random.Random(0), Builder()
    seen: set[str] = set()
    errors: list[Exception] = []
    repeats = 0
    while repeats < REPEATS and not len(errors) == len(seen) >= ROUND:
        repeats += 1
        with suppress(DrawError):
            model = space.draw(rng).config["model"]
            if (key := canonical(model)) not in seen:
                seen, repeats = seen | {key}, 0
                try:
                    parts = builder.run(partial(_measure, model, factory_of(model), data, spec))
                except Exception as error:
                    errors.append(error)
                else:
                    yield values_in(model), parts
    if len(errors) == len(seen):
        raise errors[0]


def _measure(
    settings: dict[str, Any], factory: Factory | None, data: DatasetInfo, spec: Spec
) -> Counter[Part]:
    network = build_model(settings, data, factory).network
    trainable = ((name, p) for name, p in network.named_parameters() if p.requires_grad)
    parts = Counter({("parameters", name): weights.numel() for name, weights in trainable})
    names = {layer: name for name, layer in network.named_modules()}
    running: list[nn.Module] = []
    counted = 0

    def charge() -> None:
        """What was computed since the last call, to the innermost layer that runs."""
        nonlocal counted
        before, counted = counted, counter.get_total_flops()
        for layer in running[-1:]:
            parts[f"flops of {type(layer).__name__}", names[layer]] += (counted - before) // _BATCH

    def enter(layer: nn.Module, inputs: Any) -> None:
        charge()
        running.append(layer)

    def leave(layer: nn.Module, inputs: Any, outputs: Any) -> None:
        charge()
        running.pop()
        if spec.hardware and isinstance(outputs, Tensor):
            parts[f"nodes of {type(layer).__name__}", names[layer]] += 1
            parts[f"values of {type(layer).__name__}", names[layer]] += outputs.numel() // _BATCH

    for layer in names:
        layer.register_forward_pre_hook(enter)
        layer.register_forward_hook(leave)
    with counting_flops() as counter:
        try_out(network, data)
    return +parts
