"""Changes of scale that carry the system at some constants into the same system at others.

A change of units leaves the motion as it is. So constants with equal dimensionless groups give one motion, in
variables that are scaled by products of their powers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.quantities import ACTION, TIME, Dimensions, Parameter
from geomsindy.symbolic.printing import format_expression

# A group that differs by less than this share is the same, as when constants were typed to a few digits.
_SAME_GROUP = 1e-5
# A power of a group is a simple fraction that explains each run to this share.
_LARGEST_DENOMINATOR, _POWER_MISFIT = 12, 0.02


@dataclass(frozen=True, eq=False)
class Similarity:
    """The model is fitted at the `reference` constants, which are those of the first of the (runs, P) `runs`.

    Attributes
    ----------
    powers : (n + 2, P)
        The exponents of the constants in the scale of each position, of an action and of the time.
        None if the constants cannot form the unit of some position.
    """

    reference: tuple[Parameter, ...]
    runs: Floats
    powers: Floats | None

    @classmethod
    def of(cls, reference: tuple[Parameter, ...], runs: Floats, positions: Sequence[Dimensions]) -> Self:
        units = UnitConstraint(reference)
        stretches = [units.stretch(dimensions) for dimensions in positions]
        if None in stretches or units.stretch(TIME) is None:
            return cls(reference, runs, None)
        # Where the units leave a scale open, lengths are left as they are, and with them any offset of the origin.
        kept = next((each for each, stretch in zip(positions, stretches, strict=True) if stretch), ACTION)
        return cls(reference, runs, np.array([units.powers(each, kept) for each in (*positions, ACTION, TIME)], float))

    def scales(self, values: Floats, degrees: int) -> tuple[Floats, float, float]:
        """The (2n,) states, an action and a time at the constants `values`, in units of those at the reference."""
        if (ratios := values / self.runs[0]).min() <= 0:
            name = self.reference[int(ratios.argmin())].name
            raise ValueError(f"{name} changes its sign, which makes another system. Fit each sign on its own.")
        if self.powers is None and (ratios != 1).any():
            raise ValueError(
                "The parameters and an action cannot form the unit of each position, so they do not tell how the "
                "motion changes with them. Give every constant of H, and in units= any position that is not in metres."
            )
        sizes = np.ones(degrees + 2) if self.powers is None else np.exp(self.powers @ np.log(ratios))
        return np.concatenate([sizes[:-2], sizes[-2] / sizes[:-2]]), float(sizes[-2]), float(sizes[-1])

    def groups(self, values: Floats) -> Floats:
        """The groups that differ between the runs, at (…, P) `values`, scaled so that the runs span −1 to 1."""
        known = self._ratios(self.runs)[:, self._varying]
        return 2 * (self._ratios(values)[..., self._varying] - known.min(axis=0)) / np.ptp(known, axis=0) - 1

    def remarks(self) -> list[str]:
        """The range of each group that differs between the runs."""
        return [f"The runs span {self._range(group)}." for group in np.flatnonzero(self._varying).tolist()]

    def doubts(self, values: Floats) -> list[str]:
        """One for each group that lies outside its trained range at `values`."""
        known, ratios = self._ratios(self.runs), self._ratios(values)
        outside = (ratios < known.min(axis=0) * (1 - _SAME_GROUP)) | (ratios > known.max(axis=0) * (1 + _SAME_GROUP))
        return [
            f"A dimensionless group lies outside its trained range: the runs have {self._range(group)}, and these "
            f"constants give {self._sizes[group] * ratios[group]:.4g}. The units do not tell how the motion depends on "
            "it, so the model may be far off. Add runs with such constants to the data."
            for group in np.flatnonzero(outside).tolist()
        ]

    def absorbing(self, runs: Sequence[int], inertias: Floats, strengths: Floats, degree: Fraction) -> Self | None:
        """The wider similarity of H = strength × action^`degree`, if inertia and strength are powers of the groups.

        The masses of planets are so: the units allow any function of m/M, but the data shows none.
        """
        exponents = self._exponents[self._varying]
        logs = np.log(self.runs[list(runs)] / self.runs[0]) @ exponents.T
        measured = np.log(np.abs(np.column_stack([inertias, strengths])))
        logs, measured = logs - logs.mean(axis=0), measured - measured.mean(axis=0)
        simplest = np.vectorize(lambda x: float(Fraction(x).limit_denominator(_LARGEST_DENOMINATOR)))
        slopes = simplest(np.linalg.lstsq(logs, measured)[0])
        if self.powers is None or degree == 2 or np.abs(measured - logs @ slopes).max() > _POWER_MISFIT:
            return None
        action = slopes.sum(axis=1) / float(2 - degree)
        powers = self.powers.copy()
        powers[-2:] += np.array([action, slopes[:, 0] - action]) @ exponents
        return replace(self, powers=powers)

    @cached_property
    def _units(self) -> UnitConstraint:
        return UnitConstraint(self.reference)

    @cached_property
    def _exponents(self) -> Floats:
        """(groups, P). One constant of each group has the power 1, as it most likely has in H."""
        return np.array([list(group) for group in self._units.simple_groups], float).reshape(-1, len(self.reference))

    @cached_property
    def _sizes(self) -> Floats:
        return np.exp(self._exponents @ np.log(np.abs(self.runs[0])))

    @cached_property
    def _varying(self) -> np.ndarray:
        return np.ptp(np.log(self._ratios(self.runs)), axis=0) > _SAME_GROUP

    def _ratios(self, values: Floats) -> Floats:
        return np.exp(np.log(values / self.runs[0]) @ self._exponents.T)

    def _range(self, group: int) -> str:
        known = self._sizes[group] * self._ratios(self.runs)[:, group]
        ends = " to ".join(dict.fromkeys(f"{end:.4g}" for end in (known.min(), known.max())))
        return f"{format_expression(self._units.product(self._units.simple_groups[group]))} = {ends}"
