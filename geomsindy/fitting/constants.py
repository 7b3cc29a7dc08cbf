"""The constants inside a model's terms: which are sought, within what bounds, and in which runs."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.checks import call_text, finite_number, set_field
from geomsindy.console import Printable


@dataclass(frozen=True, repr=False, init=False)
class Unknown(Printable):
    """A constant to be fitted.

    Parameters
    ----------
    guess
        Where the fit begins. Left out, it is the system's own value, or else the fit scans a range that the data sets.
    low, high
        Bounds on the value.
    per_run
        Each run has its own value, and the result holds an array of them.
    """

    guess: float | None = None
    low: float | None = None
    high: float | None = None
    per_run: bool = False

    def __init__(
        self, guess: float | None = None, *, low: float | None = None, high: float | None = None, per_run: bool = False
    ) -> None:
        low, high = None if low == -np.inf else low, None if high == np.inf else high
        for name, value in (("guess", guess), ("low", low), ("high", high)):
            set_field(self, name, None if value is None else finite_number(value, f"Unknown's {name}"))
        set_field(self, "per_run", bool(per_run))
        least, most = self.bounds
        if least >= most:
            raise ValueError(
                f"The bounds are crossed: low={low} is not below high={high}. Swap them, or, to fix the value, "
                "leave the constant out of unknowns."
            )
        if self.guess is not None and not least <= self.guess <= most:
            raise ValueError(f"The guess {guess} is outside the bounds [{least:g}, {most:g}]. Move it between them.")

    @property
    def bounds(self) -> tuple[float, float]:
        """`low` and `high`, infinite where there is none."""
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

    def __repr__(self) -> str:
        return call_text(self)


class Parameters(NamedTuple):
    """A model of a family: the free candidates' `coefficients`, those that are in it, and the sought `constants`."""

    coefficients: Floats
    support: Mask
    constants: Floats

    def with_terms(self, coefficients: Floats, support: Mask | None = None) -> "Parameters":
        """The same constants in other terms: those of `support`, or else the nonzero `coefficients`."""
        support = coefficients != 0 if support is None else support
        return Parameters(coefficients * support, support, self.constants)


class Constants:
    """The values of the constants `names` in each of `runs` runs: some `known`, and the others `unknowns`.

    Attributes
    ----------
    owner, run
        For each number that is sought, its constant's place in `names`, and its run or −1 if all runs share it.
    guess, low, high
        Its first value, which is NaN if there is none, and its bounds.
    """

    def __init__(
        self, names: Sequence[str], unknowns: Mapping[str, Unknown], known: Mapping[str, float], runs: int = 1
    ) -> None:
        self.names = tuple(names)
        sought = [
            (place, run, np.nan if unknown.guess is None else unknown.guess, *unknown.bounds)
            for place, name in enumerate(names)
            if (unknown := unknowns.get(name))
            for run in (range(runs) if unknown.per_run else [-1])
        ]
        owner, run, self.guess, self.low, self.high = np.array(sought, dtype=float).reshape(-1, 5).T.copy()
        self.owner: Indices = owner.astype(np.intp)
        self.run: Indices = run.astype(np.intp)
        self.size, self.varying = len(sought), np.array(sorted({each[0] for each in sought}), dtype=np.intp)
        self._known = np.array([[0.0 if name in unknowns else known[name] for name in names]] * runs, dtype=float)
        self.applies: Mask = (self.run < 0) | (self.run == np.arange(runs)[:, None])
        self._cells = np.nonzero(self.applies)

    def by_run(self, values: Floats) -> Floats:
        """The (runs, names) values of all constants, given those of the numbers that are sought."""
        table, (runs, numbers) = self._known.copy(), self._cells
        table[runs, self.owner[numbers]] = values[numbers]
        return table

    def of_signs(self, values: Floats) -> "Constants":
        """The same constants, bounded further so that they keep the signs of `values`."""
        signed = copy.copy(self)
        signed.low = np.where(values > 0, np.maximum(self.low, 0.0), self.low)
        signed.high = np.where(values < 0, np.minimum(self.high, 0.0), self.high)
        return signed

    def named(self, values: Floats) -> dict[str, float | Floats]:
        """`values` by the name of each constant that is sought, as an array if each run has its own."""
        parts = {self.names[place]: self.owner == place for place in self.varying}
        return {name: float(values[own][0]) if self.run[own][0] < 0 else values[own] for name, own in parts.items()}

    def label(self, number: int) -> str:
        """A number that is sought, in words."""
        return self.names[self.owner[number]] + f" of run {self.run[number]}" * bool(self.run[number] >= 0)
