"""What a fit's forcing says about its model: how much of the rates it misses, and what that does to its errors."""

from functools import cached_property

import numpy as np
import sympy

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.noise import is_white, root_mean_square, systematic_share
from geomsindy.fitting.shooting.causes import Cause, has_rigid_masses, mechanical_causes, periodic_drive
from geomsindy.fitting.shooting.estimate import Estimate

# Chance alone seldom gives a forcing more evidence than the first number, plus the second for each state that has one.
_EVIDENT, _EVIDENT_BY_STATE = 10.0, 2.0
# No noise has so small a white part.
_SMOOTH = 0.05
# A cause is named if it explains this share of the error.
_EXPLAINS = 0.5
_EXAMINED = 2000
_TINY = np.finfo(float).tiny


class Account:
    """The error of `estimate`'s model, apart from the noise.

    Attributes
    ----------
    names
        The variables that `shares` and `bounds` refer to.
    shares
        The share of each one's rate that the model misses, as far as the noise shows it; zero if no error is evident.
    bounds
        The same, with what the noise is expected to hide.
    """

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, forcing, family = estimate, estimate.forcing, estimate.shooting.flow.family
        self.names = family.output_names if forcing is None else family.names
        if forcing is None:
            self.shares = self.bounds = self._recurring_shares()
            return
        # Rounding to a resolution repeats with the motion, and so has lines in its spectrum.
        rounded = (2 * estimate.shooting.record.rounding > estimate.noise.level).any()
        seen = bound = np.zeros(family.dimension)
        if forcing.evidence > _EVIDENT + _EVIDENT_BY_STATE * forcing.excess.sum():
            seen = root_mean_square(forcing.rates)
            bound = np.sqrt(forcing.variance * forcing.excess / forcing.links.duration.mean())
        elif (forcing.evidence or estimate.imperfect.any()) and not rounded and self._causes[0].gain > _EVIDENT:
            # A cause of a known shape shows through more noise than a random forcing does.
            seen = root_mean_square(self._causes[0].rates)
        true_rates = np.maximum(np.hypot(state_rates(estimate), seen), _TINY) if seen.any() else 1.0
        self.shares = np.maximum(seen / true_rates, self._unresolved_shares())
        self.bounds = np.maximum(bound / true_rates, self.shares)

    @property
    def sizes(self) -> Floats:
        """The best guess between `shares` and `bounds`."""
        return np.sqrt(self.shares * np.minimum(self.bounds, 1))

    @property
    def likeliest_cause(self) -> str:
        """A sentence that names it, and one on what to try."""
        family, forcing = self.estimate.shooting.flow.family, self.estimate.forcing
        if unused := family.unused_inputs:
            return f"No term uses the inputs {unused}, which a basis reaches by name: CustomBasis({unused})."
        recurs, owner = self.recurrence > _EXPLAINS, "library" if family.size else "model"
        if forcing is not None:
            # On a periodic orbit a missing term looks like a drive.
            causes = [cause for cause in self._causes if not (recurs and cause is self._drive)]
            if causes and causes[0].gain > _EXPLAINS * forcing.error:
                return f"The likeliest cause is {causes[0].text}"
        if family.structure.variables.velocities and has_rigid_masses(family):
            hint = " If the masses are unequal, use LagrangianSINDy, since positions alone are fitted with unit masses."
        elif family.mass and not any(candidate.term.has(sympy.sin, sympy.cos) for candidate in family.candidates):
            hint = " The basis has no sines. If a coordinate is an angle, name it in the data's angles=."
        else:
            hint = ""
        if recurs:
            return (
                f"The likeliest cause is a term that the {owner} lacks, since the error comes back whenever the state "
                f"does. Add other terms.{hint}"
            )
        return (
            f"The cause may be a variable that was not measured, a term that the {owner} lacks, or random forcing. "
            f"Add the terms, inputs or variables that may be missing, and check the times and any filter.{hint}"
        )

    @cached_property
    def _link_rows(self) -> Indices:
        assert self.estimate.forcing is not None
        return self.estimate.shooting.segments.first[self.estimate.forcing.links.before + 1]

    @cached_property
    def recurrence(self) -> float:
        """The share of the error that comes back when the motion returns to the same state."""
        forcing, shooting = self.estimate.forcing, self.estimate.shooting
        if forcing is None or not self.shares.any():
            return float(self.shares.any())
        some = _some(np.arange(len(self._link_rows)))
        rows = self._link_rows[some]
        apart = min(2 * shooting.samples_per_time_scale * len(rows) / len(shooting.record.times) + 1, len(rows) // 4)
        states = self.estimate.point.states[rows]
        return float(systematic_share(states, forcing.rates[some], int(apart))[self.shares.argmax()])

    @cached_property
    def hidden_misfit(self) -> float:
        """The misfit of an error that is not random. As much of it may hide in the coefficients as is left to see."""
        forcing = self.estimate.forcing
        if forcing is None or not self.shares.any():
            return 0.0
        # The whitened jumps of a random forcing are white.
        correlated = self.estimate.noise.correlated_misfit(self.estimate.used.sum(axis=0)).sum()
        return correlated + float(
            forcing.freedom * forcing.excess @ (~is_white(forcing.whitened_jumps) | bool(correlated))
        )

    @cached_property
    def _drive(self) -> Cause:
        assert self.estimate.forcing is not None
        return periodic_drive(self.estimate, self.estimate.forcing, self._link_rows)

    @cached_property
    def _causes(self) -> list[Cause]:
        """The best first."""
        assert self.estimate.forcing is not None
        causes = [*mechanical_causes(self.estimate, self.estimate.forcing, self._link_rows), self._drive]
        return sorted(causes, key=lambda cause: -cause.gain)

    def _unresolved_shares(self) -> Floats:
        """A model that pulls a state back faster than the links resolve leaves its error in the residual."""
        estimate, family = self.estimate, self.estimate.shooting.flow.family
        smooth = estimate.imperfect & (estimate.roughness < _SMOOTH) & (family.outputs < family.dimension)
        shares = np.zeros(family.dimension)
        shares[family.outputs[smooth]] = estimate.shares[smooth]
        return shares

    def _recurring_shares(self) -> Floats:
        """With no links, as between separate pairs of states, an error shows only as a function of the state."""
        estimate, (first, length) = self.estimate, self.estimate.shooting.segments
        some = _some(np.arange(len(first)))
        first, last = first[some], (first + length - 1)[some]
        residuals = np.where(estimate.used, estimate.residuals, 0.0)
        missed, states = residuals[last] - residuals[first], estimate.point.states[first]
        if len(first) < 2 or (estimate.noise.level <= estimate.noise.floor).all():
            return np.zeros(missed.shape[1])
        sizes, moves = root_mean_square(missed), root_mean_square(estimate.readings[last] - estimate.readings[first])
        return np.sqrt(systematic_share(states, missed)) * sizes / np.maximum(np.hypot(moves, sizes), _TINY)


def state_rates(estimate: Estimate) -> Floats:
    """(d,) the root-mean-square rate of each of the model's states, in units of its scale."""
    shooting, states = estimate.shooting, estimate.point.states
    inner = shooting.covered & (shooting.record.steps > 0)
    inner[shooting.segments.first + shooting.segments.length - 1] = False
    rows = _some(np.flatnonzero(inner))
    return root_mean_square((states[rows + 1] - states[rows]) / shooting.record.steps[rows, None]) / shooting.scale


def _some(rows: Indices) -> Indices:
    return rows[:: 1 + len(rows) // _EXAMINED]
