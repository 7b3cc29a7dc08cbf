"""The steps of a fit: reduce the runs, then find the coordinates of what is left in the cheapest way that holds."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet import coverage, diagnostics
from geomsindy.busynet.conservation import Reduced, without_rotation, without_translation
from geomsindy.busynet.coordinates import Coordinates
from geomsindy.busynet.coupling import Coupling, fit_coupling
from geomsindy.busynet.coverage import Coverage
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.formula import write_formula
from geomsindy.busynet.head import HeadFit, Spectrum, fit_head
from geomsindy.busynet.network import Network
from geomsindy.busynet.orbits import read_orbits, require_one_side
from geomsindy.busynet.potential import Potential, fit_potential, moving_pair
from geomsindy.busynet.reduction import SphereRotation
from geomsindy.busynet.refinement import ROUGH, refined_wells
from geomsindy.busynet.runs import Run
from geomsindy.busynet.similarity import Similarity
from geomsindy.busynet.summary import summarise, with_energy_origin
from geomsindy.busynet.tori import Torus, fit_tori
from geomsindy.busynet.trial import Trial, try_normal_form
from geomsindy.busynet.wells import ALL_BARRIERS, Wells
from geomsindy.errors import IntegrationError

if TYPE_CHECKING:
    from geomsindy.busynet.method import BuSyNet

# The linear map is the whole encoder if it leaves less than this MSE/variance, or little more than the noise does.
_LINEAR_ERROR, _NEAR_FLOOR = 1e-9, 3.0


class Outcome(NamedTuple):
    """The coordinates of a `study`, with a formula and a coverage for each chart, and the (runs, n) `actions`.

    `error` is the MSE/variance that the map adds to a forecast, and `rate_error` the relative error of its frequencies.
    """

    study: "Study"
    core: Coordinates
    heads: list[HeadFit]
    coverages: list[Coverage]
    actions: Floats
    doubts: list[str]
    error: float
    rate_error: float
    notes: tuple[str, ...] = ()
    iterations: int = 0
    converged: bool = True


@dataclass(frozen=True, eq=False)
class Study:
    """The `runs` at the reference constants, as the `reduced` steps have left them, with the (runs, g) `groups`.

    `stretches` tells, for each position, as which power of an action it grows if the units allow a scaling.
    """

    method: "BuSyNet"
    runs: list[Run]
    names: tuple[str, ...]
    angles: tuple[int, ...]
    stretches: tuple[Fraction, ...]
    groups: Floats
    verbose: bool | None
    reduced: tuple[Reduced, ...] = ()

    @cached_property
    def units(self) -> UnitConstraint:
        return UnitConstraint(self.method.parameters)

    @property
    def degree(self) -> Fraction | None:
        return self.units.exponents["I"]

    @cached_property
    def tori(self) -> list[Torus]:
        return fit_tori(read_orbits(self.runs, self.angles, self.names), self.names)

    @cached_property
    def relative(self) -> "Study":
        """Without a free centre of mass, if there is one."""
        if self.angles or not (step := without_translation(self.runs)):
            return self
        count = step.runs[0].states.shape[1] // 2
        names = [f"{kind} {number}" for kind in ("relative position", "relative momentum") for number in range(count)]
        return self._after(step, tuple(names), (), self.stretches[:1] * count)

    @cached_property
    def polar(self) -> "Study":
        """In polar coordinates of the orbits' planes, if the force is central and not linear."""
        if self.degree == 1 or not (step := without_rotation(self.runs, self.angles)):
            return self
        radius = step.reduction.columns[0] if isinstance(step.reduction, SphereRotation) else 0
        names = "the radius", "the angle along the orbit", "the radial momentum", "the angular momentum"
        return self._after(step, names, (1,), (self.stretches[radius], Fraction(0)))

    @cached_property
    def _moving_pair(self) -> int | None:
        # Several positions that are no angles can only be coupled oscillators, whose tori take long to fit.
        return None if len(self.stretches) > 1 + min(len(self.angles), 1) else moving_pair(self.tori)

    @cached_property
    def potential(self) -> Potential | None:
        if (pair := self._moving_pair) is None:
            return None
        return fit_potential(self.tori, pair, pair in self.angles, self.groups, self.degree, self.stretches[pair])

    def absorbing(self, similarity: Similarity) -> Similarity | None:
        """A `similarity` that also takes up the groups, if the runs show them to change only scales."""
        study = self.relative.polar
        if self.degree is None or (pair := study._moving_pair) is None:
            return None
        runs = [run for run, torus in enumerate(study.tori) if pair in torus.orbit.guesses]
        inertias, strengths = [], []
        for torus in (study.tori[run] for run in runs):
            times, degrees = torus.orbit.times, len(torus.actions)
            inertias.append(
                np.linalg.norm(torus(times)[:, degrees + pair]) / np.linalg.norm(torus.velocity(times)[:, pair])
            )
            total = np.abs(torus.actions).sum() / np.abs(study.tori[0].actions).sum()
            strengths.append(torus.actions @ torus.frequencies / total ** float(self.degree))
        return similarity.absorbing(runs, np.array(inertias), np.array(strengths), self.degree)

    def solve(self) -> Outcome:
        """The first of the linear map, a potential, a normal form and the network that holds for the runs."""
        if self.method.training == "paper":
            return self._network()
        relative, polar = self.relative, self.relative.polar
        if self.method.training == "network":
            return polar._network()
        try:
            if found := polar._wells():
                return found
        except ValueError:
            # The radius of a nearly straight orbit may be too sharp to follow, where x and y are not.
            if polar is relative or not (found := relative._oscillators()):
                raise
            return found
        if polar is not relative and not diagnostics.data_doubt(polar.tori, polar.names, None):
            return polar._network()
        return relative._oscillators() or polar._network()

    def _after(
        self, step: Reduced, names: tuple[str, ...], angles: tuple[int, ...], stretches: tuple[Fraction, ...]
    ) -> "Study":
        return replace(
            self, runs=step.runs, names=names, angles=angles, stretches=stretches, reduced=(*self.reduced, step)
        )

    def _wells(self) -> Outcome | None:
        if not (potential := self.potential):
            return None
        tori, (pair, profiles, extent, scalable, rate_error) = self.tori, potential
        irregular = diagnostics.data_doubt(tori, self.names, None)
        if irregular or (len(profiles) == 2 and not self.groups.size and self._linear):
            return None
        core = Wells(pair, pair in self.angles, profiles, extent, scalable, groups=tuple(self.groups[0].tolist()))
        starts, actions = np.array([torus(np.zeros(1))[0] for torus in tori]).T, np.array([t.actions for t in tori])
        by_groups = {tuple(row): np.flatnonzero((self.groups == row).all(axis=1)) for row in self.groups.tolist()}
        charts = np.zeros(len(tori), int)
        for own, runs in by_groups.items():
            core = core.at(own).with_basins_of(starts[:, runs])
        for own, runs in by_groups.items():
            charts[runs] = core.at(own).encode(starts[:, runs]).charts
        if set(charts) != set(range(len(core.basins))):
            return None
        core, members = core.at(next(iter(by_groups))), [np.flatnonzero(charts == c) for c in range(len(core.basins))]
        if rate_error > ROUGH and not self.groups.size:
            core, rate_error = refined_wells(core, tori) or (core, rate_error)
        coverages = []
        for chart, (basin, runs) in enumerate(zip(core.basins, members, strict=True)):
            librating = (np.arange(actions.shape[1]) == pair) & (basin.barriers != ALL_BARRIERS)
            covered = Coverage.of(actions[runs], librating, coverage.RATIOS if scalable else coverage.BOX)
            coverages.append(
                covered if self.groups.size else covered.with_scatter(core, [self.runs[run] for run in runs], chart)
            )
        if self.degree is None or self.groups.size:
            heads = summarise(core, coverages, rate_error, self.degree, self.method.form)
        else:
            heads = [
                fit_head(Spectrum.of([tori[run] for run in runs]), self.degree, self.method.form) for runs in members
            ]
        doubts = [doubt for head in heads for doubt in diagnostics.formula_doubts(head, self.units, scalable, False)]
        return Outcome(self, with_energy_origin(core, heads[0]), heads, coverages, actions, doubts, 0.0, rate_error)

    @cached_property
    def _coupling(self) -> Coupling | None:
        angles = (run.states[:, column] for run in self.runs for column in self.angles)
        turning = any(np.nanmax(angle) - np.nanmin(angle) > 2 * np.pi for angle in angles)
        return None if turning or len(self.stretches) == 1 else fit_coupling(self.runs, self.groups)

    def _oscillators(self) -> Outcome | None:
        if not (coupling := self._coupling) or coupling.friction:
            return None
        # Tori give the frequencies of a linear system more finely, and the network serves separate oscillators.
        if coupling.oscillators.linear and not self.groups.size and self._linear:
            return None
        try:
            trial = try_normal_form(coupling, self.groups)
        except IntegrationError:
            return None  # The polynomial lets an orbit escape.
        if not trial or (coupling.separable and not trial.oscillators.uniform and not self.groups.size):
            return None
        return self._described(coupling, trial)

    def _described(self, coupling: Coupling, trial: Trial) -> Outcome:
        core, degrees = trial.oscillators, len(self.stretches)
        actions = core.encode(coupling.starts).actions.T
        actions = np.where(np.isfinite(actions), actions, core.truncated(2, False).encode(coupling.starts).actions.T)
        linear = self.degree == 1 and core.linear
        coverages = [Coverage.of(actions, np.ones(degrees, bool), coverage.ALL if linear else coverage.TOTAL)]
        heads = summarise(core, coverages, coupling.error, self.degree, self.method.form)
        doubts = [*diagnostics.normal_form_doubts(trial)] or [
            *diagnostics.formula_doubts(heads[0], self.units, True, False)
        ]
        notes = tuple(diagnostics.normal_form_notes(trial))
        return Outcome(self, core, heads, coverages, actions, doubts, trial.error * core.uniform, coupling.error, notes)

    @cached_property
    def _linear(self) -> bool:
        """Whether the linear map is enough, which needs no training and is exact."""
        from geomsindy.busynet.training import assess_linear_map

        if not all(torus.harmonic and not torus.orbit.rotating.any() for torus in self.tori):
            return False
        fit = assess_linear_map(self.tori)
        return fit.error < max(_LINEAR_ERROR, _NEAR_FLOOR * fit.floor)

    def _network(self) -> Outcome:
        from geomsindy.busynet.training import train_network

        tori, units, method = self.tori, self.units, self.method
        require_one_side([torus.orbit for torus in tori], self.names)
        if self.groups.size:
            raise ValueError(
                "The runs differ in a dimensionless group of the parameters, and their motion is neither that of a "
                "potential in one dimension nor that of coupled oscillators. Fit each value of the group on its own."
            )
        irregular = diagnostics.data_doubt(tori, self.names, self._coupling.friction if self._coupling else None)
        head, training = train_network(method, tori, units, irregular is None, self.verbose)
        core = Network(training.encoder, write_formula(head, units), self.angles)
        harmonic, actions = all(torus.harmonic for torus in tori), np.array([torus.actions for torus in tori])
        doubts = [*diagnostics.formula_doubts(head, units, harmonic and self.degree == 1, True)]
        doubts += diagnostics.encoder_doubts(training)
        if method.training == "paper":
            doubts = [f"{doubt} The default training is more accurate than the paper's recipe." for doubt in doubts]
        frame, trained = training.encoder.frame, len(training.encoder.weights)
        linear = harmonic and self.degree == 1 and frame.librating.all() and not (doubts or irregular)
        region = coverage.NEAR if trained else coverage.ALL if linear else coverage.BOX
        covered = Coverage.of_network(actions, frame, region).with_scatter(core, self.runs, 0)
        return Outcome(
            self,
            core,
            [head],
            [covered],
            actions,
            [irregular] if irregular else doubts,
            max(training.error, training.floor),
            max(head.misfit, head.expected_misfit),
            iterations=training.iterations,
            converged=training.error < max(method.tolerance, 10 * training.floor),
        )
