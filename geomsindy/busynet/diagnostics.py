"""How good a fit is, and every reason to doubt it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from sympy import Symbol

from geomsindy.busynet import forms
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.head import HeadFit, general_rank
from geomsindy.busynet.series import Series
from geomsindy.busynet.tori import HORIZON_PERIODS, ModeGroup, Torus
from geomsindy.console import Printable
from geomsindy.symbolic.printing import format_expression

if TYPE_CHECKING:
    from geomsindy.busynet.training import Training
    from geomsindy.busynet.trial import Trial

# Shares of an orbit's size that count as leaving its torus. The planets disturb one another by less.
_IRREGULAR, _DECAYING, _ROUGH = 0.02, 0.005, 0.25
_CAUSES = (
    "the data does not show why. Check that the run spans many periods, that it is sampled finely enough, and that "
    "angles= names every angle. Do not trust the formula. HamiltonianSINDy does not need regular motion."
)
_DAMPED = (
    "the motion is damped or driven, so no Hamiltonian governs it and the formula is at best an average. "
    "Use SINDy, or HamiltonianSINDy with forces=."
)
# An oscillation about a circular orbit is judged as if it had at least this share of that orbit's action.
_CYCLIC_SHARE = 0.01
# Shares by which the actions of a normal form may vary along an orbit and still mean something.
_STEADY = 0.05
# Over 25 periods these errors are plain to see: a relative one of frequency, and a forecast's MSE/variance.
_FREQUENCY_MISFIT, _FORECAST_ERROR = 1e-4, 2e-3
# A coefficient that is less certain than this is not a result.
_LOOSE = 0.05


@dataclass(frozen=True)
class BuSyNetDiagnostics(Printable):
    """The quality of a BuSyNet fit.

    Attributes
    ----------
    warnings
        The reasons to doubt it.
    notes
        The limits within which the formula holds.
    form
        ``"sum"`` (Eq. 8), ``"general"`` (Eq. 10), ``"weighted sum"``, ``"separate"`` or ``"series"``.
    rank, unknowns
        How many coefficients the orbits determine, and of how many. These are those of Eq. 10 unless the units leave
        the degree of H open.
    frequency_error
        The rms relative error of ∂H/∂I against the measured frequencies.
    forecast_error
        The MSE/variance that the errors of the encoder and of H would cause in a forecast of 25 periods.
    noise
        The noise of each variable, in the data's units.
    samples, iterations
        The samples used, and the training steps taken: none unless a network was needed.
    converged
        Whether the encoder is as good as the tolerance asks or the noise allows.
    encoder
        How the actions and angles are found: by ``"quadrature"``, a ``"normal form"``, or the ``"network"``.
    outliers
        How many readings were left out.
    """

    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    form: str
    rank: int
    unknowns: int
    frequency_error: float
    forecast_error: float
    noise: tuple[float, ...]
    samples: int
    iterations: int
    converged: bool
    encoder: str = "network"
    outliers: int = 0


def determined(head: HeadFit, units: UnitConstraint) -> tuple[int, int]:
    """The `rank` and `unknowns` of the diagnostics."""
    degree, count = units.exponents["I"], len(head.coefficients)
    return (count, count) if degree is None else general_rank(head.spectrum, degree)


def forecast_error(error: float, rate_error: float) -> float:
    """The `forecast_error` of the diagnostics, from that of the map and the relative error of the frequencies."""
    return error + (2 * np.pi * HORIZON_PERIODS * rate_error) ** 2 / 3


def data_doubt(tori: Sequence[Torus], names: Sequence[str], friction: float | None) -> str | None:
    """Why the runs are not those of an integrable Hamiltonian system, if they are not.

    `friction` is the rate of decay that a fit of the equations of several oscillators has found.
    """
    longest = max(range(len(tori)), key=lambda run: np.ptp(tori[run].orbit.times))
    if friction and abs(growth := np.expm1(-friction * np.ptp(tori[longest].orbit.times) / 2)) > _DECAYING:
        return _damping(longest, growth)
    for run, torus in enumerate(tori):
        for part in torus.parts:
            series = part.series
            if not part.modes and not series.drift.any():
                continue
            # A cyclic angle may have no oscillation to compare with, so its misfit counts in radians.
            share = series.misfit / (_sizes(torus, part) if part.modes else 1.0)
            if len(part.modes) > 1:
                # Combination lines can imitate chaos.
                share = np.maximum(share, np.minimum(series.extrapolation_error / series.spread, 1))
            # With several modes, an amplitude that changes may only be beating.
            growth = _growth(series) if part.modes and len(torus.orbit.guesses) == 1 else 0.0
            if growth and abs(growth) * np.max(series.spread / _sizes(torus, part)) > _DECAYING:
                return _damping(run, growth)
            if share.max() > _IRREGULAR:
                name = names[part.columns[np.argmax(share)]]
                return f"In run {run}, {share.max():.0%} of the motion of {name} is not quasi-periodic, and {_CAUSES}"
    # Coarsely sampled chaos looks like noise.
    rough = [max((max(b.series.noise / _sizes(t, b)) for b in t.parts if b.modes), default=0) for t in tori]
    if np.median(rough) > _ROUGH:
        return (
            f"{np.median(rough):.0%} of the motion looks like noise. If the measurement is better than that, {_CAUSES}"
        )
    for run, torus in enumerate(tori):
        for pair in np.flatnonzero((torus.frequencies < 0) & ~torus.orbit.rotating).tolist():
            return (
                f"In run {run}, {names[pair]} falls while {names[len(names) // 2 + pair]} is positive, as if the mass "
                "were negative. Check that the state lists the positions first and then their momenta. "
                f"If it does, {_CAUSES}"
            )
    return None


def normal_form_doubts(trial: "Trial") -> Iterator[str]:
    """Why the actions of a normal form mean little."""
    consequence = "so the actions and the formula are only rough. Forecasts integrate the fitted polynomial H instead."
    if trial.chaotic:
        yield (
            f"The motion of run {trial.chaotic[0]} is chaotic: in the fitted equations, orbits next to it part from it "
            f"exponentially. It has no invariant torus, {consequence} Leave out the runs of the highest energy."
        )
    elif not trial.oscillators.uniform and trial.leak > _STEADY:
        yield (
            "The orbits reach too far from the equilibrium for its normal form to converge, though none is seen to be "
            f"chaotic, {consequence} Leave out the largest orbits."
        )


def normal_form_notes(trial: "Trial") -> Iterator[str]:
    """What a resonance does to a normal form that converges."""
    if not trial.oscillators.uniform and trial.leak <= _STEADY:
        yield (
            f"The modes exchange up to {min(trial.exchange, 1):.2%} of their action, as they do near a resonance, and "
            "H is the average over their angles. Forecasts integrate the fitted polynomial H."
        )


def formula_doubts(head: HeadFit, units: UnitConstraint, confirmed: bool, forecasts: bool) -> Iterator[str]:
    """Why the formula may be wrong although the motion is regular.

    The shape of the orbits may have `confirmed` the degree that the units give. A series that no `forecasts` use
    is only a summary, whose misfit is printed.
    """
    spectrum, count = head.spectrum, len(head.coefficients)
    rank, unknowns = determined(head, units)
    more = "Add orbits of other sizes and shapes."
    if _misses(head) and (forecasts or units.exponents["I"] is not None):
        yield (
            f"The formula misses the measured frequencies by {head.misfit:.2%}, so it is wrong. A parameter may be "
            "missing. Check also that the runs are of one system, with the constants given, and that there are enough."
        )
    elif rank < unknowns or not spectrum.measured.any(axis=0).all():
        resting = [f"I{pair}" for pair in np.flatnonzero(~spectrum.measured.any(axis=0))]
        cause = f"no orbit excites {' or '.join(resting)}" if resting else "their actions are too much alike"
        yield (
            f"The orbits do not determine every coefficient of H (rank {rank} of {unknowns}): {cause}. "
            f"The formula is the simplest that fits them, and may not hold for other orbits. {more}"
        )
    elif spectrum.equations <= count and not confirmed:
        basis = "rests on the units alone" if units.exponents["I"] and count == 1 else "is not determined beyond them"
        yield (
            f"The orbits give no more frequencies than H has coefficients, so nothing tests the formula, and it "
            f"{basis}. {more}"
        )
    elif _may_be_one_mode(head):
        yield (
            "The orbits do not determine the modes: several pairs move at one frequency, with actions in a fixed "
            f"ratio, as when only one normal mode is excited. {more}"
        )
    elif (forecasts or head.form.name != forms.SERIES) and (
        spread := abs(head.errors[0] / head.coefficients[0])
    ) > _LOOSE:
        yield f"The orbits determine the leading coefficient only to {spread:.0%}. {more}"


def encoder_doubts(training: "Training") -> Iterator[str]:
    """Why forecasts may be wrong."""
    if training.error > max(_FORECAST_ERROR, 10 * training.floor):
        yield (
            f"The encoder does not map the orbits to uniform rotation: expect an MSE/variance of {training.error:.1g} "
            "in a forecast of 25 periods, and doubt the separate actions. Fit a narrower range of orbits, raise "
            "iterations= or layers=, or use coordinates in which the motion separates, such as polar ones for a "
            "central force."
        )


def formula_notes(head: HeadFit, units: UnitConstraint, one_value: bool) -> Iterator[str]:
    """The limits of a formula that is right. The runs may all have had `one_value` of each group."""
    if head.form.name == forms.SERIES:
        yield "H is a fitted series, which holds within the trained actions and up to a constant."
    elif units.exponents["I"] is None:
        yield "The units leave the exponents open, so the data chose them."
    values = {Symbol(parameter.name): parameter.value for parameter in units.parameters}
    groups = [f"{format_expression(g)} = {float(g.xreplace(values)):.4g}" for g in map(units.product, units.groups)]
    if groups and one_value:
        yield f"The coefficients hold for {', '.join(groups)} only; units do not tell how they depend on that."


def _misses(head: HeadFit) -> bool:
    return head.misfit > _FREQUENCY_MISFIT and head.misfit > 5 * head.expected_misfit


def _damping(run: int, growth: float) -> str:
    return f"In run {run} the amplitude {'grows' if growth > 0 else 'decays'} by about {abs(growth):.1%}: {_DAMPED}"


def _sizes(torus: Torus, part: ModeGroup) -> np.ndarray:
    """The size of the motion in each column of `part`. A nearly circular orbit is as large as its cyclic action."""
    own = np.abs(torus.actions[part.modes]).sum()
    cyclic = sum(abs(action) for pair, action in enumerate(torus.actions) if pair not in torus.orbit.guesses)
    return part.series.spread * np.sqrt(1 + _CYCLIC_SHARE * cyclic / own if own else 1.0)


def _growth(series: Series) -> float:
    """The relative change of the oscillation's amplitude over the run, or 0 if that is not what the series lacks."""
    swelling = series.oscillation(series.times) * series.times[:, None] / np.ptp(series.times) / series.spread
    residual = series.residual / series.spread
    norm = np.sum(swelling**2) + np.finfo(float).tiny
    growth = np.sum(swelling * residual) / norm
    significant = growth**2 * norm > 25 * np.mean(residual**2)
    return float(growth) if significant and abs(growth) > 2 * np.max(series.misfit / series.spread) else 0.0


def _may_be_one_mode(head: HeadFit) -> bool:
    spectrum = head.spectrum
    swinging = np.flatnonzero(~spectrum.rotating)
    for pair in swinging:
        gaps = np.abs(spectrum.frequencies[:, swinging] - spectrum.frequencies[:, [pair]])
        alike = swinging[(gaps <= 1e-6 + 10 * spectrum.frequency_errors[:, swinging]).all(axis=0)]
        if len(alike) > 1 and spectrum.rank(spectrum.actions[:, alike], 10) < len(alike):
            return True
    return False
