"""The atlas carried to given constants, with the formulas that hold there."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np
import sympy
from sympy import Expr, Float, Matrix

from geomsindy.arrays import Floats
from geomsindy.busynet.atlas import Atlas
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.formula import Formula, action_symbols, write_formula
from geomsindy.busynet.quantities import Parameter
from geomsindy.busynet.reduction import Translation
from geomsindy.busynet.similarity import Similarity
from geomsindy.busynet.summary import summarise, with_energy_origin


@dataclass(frozen=True, eq=False)
class ScaledModel:
    """The `formulas`, one for each chart and in the core's actions, hold the constants.

    Each scale is the size of a quantity at those constants, in units of its size in the `atlas`. `rate_error` is the
    relative error of the frequencies. `chosen` tells that the constants were asked for, not just the first run's.
    """

    atlas: Atlas
    similarity: Similarity
    formulas: tuple[Formula, ...]
    rate_error: float
    chosen: bool = False

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.formulas[0].parameters

    @property
    def by_run(self) -> bool:
        """Whether each run had constants of its own, and none have been chosen."""
        return len(self.similarity.runs) > 1 and not self.chosen

    @property
    def state_scales(self) -> Floats:
        return self._scales[0]

    @property
    def action(self) -> float:
        return self._scales[1]

    @property
    def time(self) -> float:
        return self._scales[2]

    @property
    def energy(self) -> float:
        return self.action / self.time

    @cached_property
    def angle_scales(self) -> Floats:
        """(n, 1). That of a centre of mass is a length's."""
        bound = self.atlas.degrees - self.atlas.free
        return np.where(np.arange(self.atlas.degrees) < bound, 1.0, self.state_scales[0])[:, None]

    @property
    def action_scales(self) -> Floats:
        return self.action / self.angle_scales

    @property
    def doubts(self) -> list[str]:
        return self.similarity.doubts(self._values)

    @cached_property
    def written(self) -> list[Formula]:
        """The formulas in the actions of the whole system."""
        return [formula.written_in(self.atlas.core_actions, self._free_energy()) for formula in self.formulas]

    def at(self, values: Floats) -> Self:
        """The model at the constants `values`."""
        parameters = tuple(p._replace(value=value) for p, value in zip(self.parameters, values.tolist(), strict=True))
        _, action, time = self.similarity.scales(values, self.atlas.degrees)
        core, groups = self.atlas.core, tuple(self.similarity.groups(values).tolist())
        if not core.groups or np.allclose(groups, core.groups, rtol=0, atol=1e-12):
            formulas = (
                each.at(parameters, action / self.action, action / time / self.energy) for each in self.formulas
            )
            return replace(self, formulas=tuple(formulas), chosen=True)
        core, units = core.at(groups), UnitConstraint(parameters)
        heads = summarise(core, self.atlas.coverages, self.rate_error, units.exponents["I"], "auto")
        atlas = replace(self.atlas, core=with_energy_origin(core, heads[0]))
        return replace(
            self, atlas=atlas, formulas=tuple(write_formula(h, units, action, time) for h in heads), chosen=True
        )

    @cached_property
    def _values(self) -> Floats:
        return np.array([parameter.value for parameter in self.parameters])

    @cached_property
    def _scales(self) -> tuple[Floats, float, float]:
        return self.similarity.scales(self._values, self.atlas.degrees)

    def _free_energy(self) -> Expr:
        """Σ P²/2M, with the mass as a multiple of the product of parameters that has its units."""
        translation, powers = next(iter(self.atlas.reductions), None), self.similarity.powers
        if not isinstance(translation, Translation):
            return sympy.S.Zero
        exponents = np.zeros(len(self.parameters)) if powers is None else powers[-2] + powers[-1] - 2 * powers[0]
        mass = UnitConstraint(self.parameters).product(Matrix([Fraction(x).limit_denominator(1000) for x in exponents]))
        shares = np.exp(exponents @ np.log(np.abs(self.similarity.runs[0]))) / translation.masses / 2
        momenta = action_symbols(self.atlas.degrees)[-translation.free :]
        return sympy.Add(*(Float(share) * p**2 / mass for share, p in zip(shares, momenta, strict=True)))
