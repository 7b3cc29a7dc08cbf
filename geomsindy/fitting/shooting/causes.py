"""Common causes of a model's error, each tried as a few further rates on the links between its segments."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.forcing import Forcing

# Frequencies are tried this many to each that the record tells apart.
_OVERSAMPLING = 8
# An unknown that explains nothing seldom gains more than this.
_CHANCE = 3.0


class Cause(NamedTuple):
    """A cause in words, with its remedy. Its (links, d) `rates` lower the misfit by `gain` more than chance would."""

    text: str
    gain: float
    rates: Floats


def _fitted(text: str, forcing: Forcing, shapes: Floats, tries: int = 1) -> Cause:
    """The cause that adds the best sum of the (links, d, k) `shapes` to the rates, as the best of so many `tries`."""
    gain, coefficients = forcing.explained_by(shapes)
    return Cause(text, gain - _CHANCE * len(coefficients) - 2 * np.log(tries), shapes @ coefficients)


def _has_energy(family: ModelFamily) -> bool:
    return family.dimension % 2 == 0 and any(candidate.line.kind == "energy" for candidate in family.candidates)


def has_rigid_masses(family: ModelFamily) -> bool:
    """Whether the family is a Hamiltonian one of several coordinates, which cannot fit a mass to each velocity."""
    return _has_energy(family) and family.dimension > 2 and not family.mass


def mechanical_causes(estimate: Estimate, forcing: Forcing, rows: Indices) -> Iterator[Cause]:
    """What a model that is built on an energy cannot express. `rows` are the samples at the links."""
    shooting, states = estimate.shooting, estimate.point.states
    family, steps = shooting.flow.family, shooting.record.steps
    variables, half = family.structure.variables, family.dimension // 2
    if not _has_energy(family):
        return
    # The rates on either side of each link, without its jump.
    rates = states[rows - 1] - states[rows - 2] + states[np.minimum(rows + 1, len(steps) - 1)] - states[rows]
    rates /= (steps[rows - 2] + steps[rows])[:, None] * shooting.scale
    on_momenta = np.eye(2 * half)[:, half:]
    damping = _fitted(
        "damping, which no energy can hold. Offer friction terms with forces=, or use SINDy.",
        forcing,
        on_momenta * rates[:, None, :half],
    )
    if np.vdot(damping.rates[:, half:], rates[:, :half]) < 0:
        yield damping
    if has_rigid_masses(family):
        why = "Positions alone are fitted with unit masses" if variables.velocities else "Velocities are not momenta"
        yield _fitted(f"unequal masses. {why}, so use LagrangianSINDy.", forcing, on_momenta * rates[:, None, half:])


def periodic_drive(estimate: Estimate, forcing: Forcing, rows: Indices) -> Cause:
    """A sinusoid on one state, at the peak of the spectrum that the jumps have in the longest stretch."""
    times, labels = estimate.shooting.record.times[rows], estimate.shooting.record.labels[rows]
    own = labels == np.bincount(labels).argmax()
    even, step = np.linspace(times[own][0], times[own][-1], max(own.sum(), 2), retstep=True)
    jumps = np.array([np.interp(even, times[own], column) for column in forcing.whitened_jumps[own].T])
    power = np.abs(np.fft.rfft(jumps, _OVERSAMPLING * len(even))[:, 1:]) ** 2
    peak = int(power.sum(axis=0).argmax())
    period = _OVERSAMPLING * len(even) * (step or 1.0) / (1 + peak)
    waves = np.column_stack([wave(2 * np.pi * times / period) for wave in (np.sin, np.cos)])
    text = (
        f"a drive, or a variable that was not measured, with a period of about {period:.3g}. "
        "Give it as an input, or offer terms in t."
    )
    strongest = np.argsort(-np.where(forcing.links.forced, power[:, peak], -1.0))[:3]
    states = np.eye(len(power))[strongest[forcing.links.forced[strongest]], None, :, None]
    causes = [_fitted(text, forcing, state * waves[:, None], jumps.size) for state in states]
    return max(causes, key=lambda cause: cause.gain, default=Cause(text, 0.0, 0 * forcing.pulls))
