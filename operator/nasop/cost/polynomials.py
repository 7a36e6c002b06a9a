"""Finds the polynomial that gives a layer's size, from the sizes in some networks.

Sizes have no noise, and a layer's has few terms, such as inputs times outputs where it is chosen.
So terms are grown a factor at a time, as in MARS (Friedman 1991), until nothing is left over.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from nasop.network.modules import Factor, Term, Values, value_of
from nasop.search.axis import Floats

MAX_TERMS = 40
MAX_LEVELS = 16  # a number with more values only counts as a multiplier
EXACT = 1e-9  # of the largest size

Product = tuple[int, ...]  # of factors, by their numbers


class Fitter:
    def __init__(self, networks: Sequence[Values]) -> None:
        self._factors = _factors_for(networks)
        rows = [[value_of(factor, values) for factor in self._factors] for values in networks]
        self._columns = np.array(rows, float).reshape(len(networks), len(self._factors))
        self._known: dict[bytes, list[tuple[float, Product]]] = {}

    def fit(self, sizes: Floats) -> list[Term]:
        """`sizes` has one for each network."""
        scale = float(sizes.max()) or 1.0
        key = (sizes / scale).round(12).tobytes()  # a layer's FLOPs are a multiple of its weights
        if key not in self._known:
            self._known[key] = self._grow(sizes / scale)
        return [(c * scale, [self._factors[i] for i in product]) for c, product in self._known[key]]

    def _grow(self, wanted: Floats) -> list[tuple[float, Product]]:
        products: list[Product] = [()]
        while True:
            table = np.column_stack([self._column(product) for product in products])
            basis = np.linalg.qr(table)[0]
            rest = wanted - basis @ (basis.T @ wanted)
            if np.abs(rest).max() < EXACT or len(products) == MAX_TERMS:
                break
            if not (best := self._best_addition(products, basis, rest)):
                break
            products.append(best)
        norms = np.abs(table).max(axis=0)
        weights = np.linalg.lstsq(table / norms, wanted)[0]
        return [
            (float(weight / norm), product)
            for weight, norm, product in zip(weights, norms, products, strict=True)
            if abs(weight) > EXACT
        ]

    def _best_addition(self, products: list[Product], basis: Floats, rest: Floats) -> Product:
        """A term that there is with a factor more, or with one exchanged. Empty if none helps."""
        shorter = (p[:i] + p[i + 1 :] for p in products for i in range(len(p)))
        best: Product = ()
        most = EXACT**2
        for stem in sorted({*products, *shorter}, key=lambda stem: (len(stem), stem)):
            tried = self._columns * self._column(stem)[:, None]
            whole = (tried**2).sum(axis=0)
            novel = whole - ((basis.T @ tried) ** 2).sum(axis=0)
            gains = (rest @ tried) ** 2 / np.where(novel > 1e-10 * whole, novel, np.inf)
            if gains.max(initial=0) > most * (1 + 1e-6):
                # Of equals the first, as multipliers come first and hold for unseen values too.
                factor = int(np.argmax(gains > gains.max() * (1 - 1e-6)))
                best, most = tuple(sorted((*stem, factor))), gains.max()
        return best

    def _column(self, product: Product) -> Floats:
        return np.asarray(self._columns[:, list(product)].prod(axis=1))


def total(polynomials: Sequence[list[Term]]) -> list[Term]:
    sums: dict[tuple[Factor, ...], float] = defaultdict(float)
    for coefficient, factors in (term for terms in polynomials for term in terms):
        sums[tuple(sorted(factors, key=repr))] += coefficient
    return [(coefficient, list(factors)) for factors, coefficient in sums.items()]


def _factors_for(networks: Sequence[Values]) -> list[Factor]:
    multipliers: list[Factor] = []
    tests: list[Factor] = []
    for path in sorted({path for values in networks for path in values}):
        seen: list[Any] = list(dict.fromkeys(v[path] for v in networks if path in v))
        if len(seen) == 1 and all(path in values for values in networks):
            continue
        numbers = sorted(value for value in seen if isinstance(value, int | float))
        multipliers += [(path, "times", None)] if numbers else []
        is_few = len(numbers) <= MAX_LEVELS
        tests += [(path, "from", number) for number in (numbers if is_few else numbers[:1])]
        tests += [(path, "is", value) for value in seen if is_few or value not in numbers]
    return multipliers + tests
