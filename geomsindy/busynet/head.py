"""The fit of H(I) to the actions and frequencies of the tori, and the choice among its forms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from operator import attrgetter
from typing import Self

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.busynet import forms
from geomsindy.busynet.forms import Form
from geomsindy.busynet.gauss_newton import Linearised, minimise
from geomsindy.busynet.nested import score
from geomsindy.busynet.tori import Torus

# Relative errors of frequency too small to buy a longer formula: where the units give one, and for a series.
_FORMULA_FLOOR, _SERIES_FLOOR = 3e-6, 1e-7
# Exponents that the data chooses are simple fractions, and count as this many coefficients.
_LARGEST_DENOMINATOR, _EXPONENT_COST = 7, 1.5
# Orbits whose actions differ by less than this share are the same orbit.
_SAME_ORBIT = 1e-4
# A relative misfit of the frequencies that 25 periods do not show.
_CONFIRMED = 1e-5


class Spectrum:
    """The tori's (orbits, n) unsigned actions and their frequencies, in units of `action` and `rate`."""

    def __init__(
        self, actions: Floats, action_errors: Floats, frequencies: Floats, frequency_errors: Floats, rotating: Mask
    ) -> None:
        self.measured, self.rotating = np.isfinite(frequencies), rotating
        self.signs = np.where(actions < 0, -1.0, 1.0)
        self.action = float(np.abs(actions).sum(axis=1).mean())
        self.rate = float(np.abs(frequencies[self.measured]).mean())
        self.actions, self.action_errors = np.abs(actions) / self.action, action_errors / self.action
        self.frequencies = np.nan_to_num(frequencies) * self.signs / self.rate
        self.frequency_errors = np.nan_to_num(frequency_errors) / self.rate
        self.sizes = np.abs(self.frequencies).max(axis=1, keepdims=True)
        # What Euler's theorem makes of a homogeneous H: its degree times its value.
        self.work = np.sum(self.actions * self.frequencies, axis=1)
        margins = 5 * self.action_errors + _SAME_ORBIT * self.actions.sum(axis=1, keepdims=True)
        repeats = [(np.abs(self.actions[:i] - x) < margins[i]).all(axis=1).any() for i, x in enumerate(self.actions)]
        self.equations = int(self.measured[~np.array(repeats)].sum())

    @classmethod
    def of(cls, tori: Sequence[Torus]) -> Self:
        names = "actions", "action_errors", "frequencies", "frequency_errors"
        actions, action_errors, rates, rate_errors = (np.array(list(map(attrgetter(name), tori))) for name in names)
        return cls(actions, action_errors, rates, rate_errors, tori[0].orbit.rotating)

    def whitening(self, curvatures: np.ndarray, floor: float) -> np.ndarray:
        """(orbits, n, n) matrices that give errors of frequency unit variance, those due to the actions included."""
        carried = curvatures * self.action_errors[:, None] * self.measured[:, :, None]
        variances = self.frequency_errors**2 + (floor * self.sizes) ** 2 + 1e-12 * np.sum(carried**2, axis=2)
        covariances = carried @ carried.transpose(0, 2, 1) + variances[:, None] * np.eye(variances.shape[1])
        return np.linalg.inv(np.linalg.cholesky(covariances)) * self.measured[:, None]

    def rank(self, design: np.ndarray, margin: float = 0.3) -> int:
        """How many independent columns `design` has, beyond what errors of the actions could feign, times `margin`."""
        values = np.linalg.svd(design, compute_uv=False)
        share = np.max(self.action_errors.sum(axis=1) / self.actions.sum(axis=1))
        return int(np.sum(values > values[0] * min(1e-7 + margin * share, 0.5)))


@dataclass(frozen=True, eq=False)
class HeadFit:
    """A form with its coefficients, in the units of `spectrum`."""

    spectrum: Spectrum
    form: Form
    coefficients: np.ndarray
    errors: np.ndarray
    sign: float
    score: float

    def frequencies(self, actions: np.ndarray) -> np.ndarray:
        """∂H/∂I at (orbits, n) unsigned `actions`."""
        return np.array(self.form.frequencies(self.coefficients, self.sign, list(actions.T))).T

    @property
    def energies(self) -> np.ndarray:
        """H on each of the tori."""
        inner = self.coefficients @ np.array(self.form.monomials(list(self.spectrum.actions.T)))
        return self.sign * inner ** float(self.form.outer)

    @property
    def curvatures(self) -> np.ndarray:
        """(orbits, n, n) ∂²H/∂I² at the tori. It only sets weights, so differences will do."""
        actions = self.spectrum.actions
        step = 1e-5 * actions.sum(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            moved = [self.frequencies(actions + step * unit) for unit in np.eye(actions.shape[1])]
            slopes = np.stack(moved - self.frequencies(actions), axis=-1) / step[:, None]
        return np.nan_to_num(slopes, posinf=0, neginf=0)

    @property
    def misfit(self) -> float:
        """The rms relative error of the frequencies."""
        spectrum = self.spectrum
        errors = (self.frequencies(spectrum.actions) - spectrum.frequencies) / spectrum.sizes
        return float(np.sqrt(np.mean(errors[spectrum.measured] ** 2)))

    @property
    def expected_misfit(self) -> float:
        """The `misfit` that the errors of the tori alone would cause."""
        spectrum = self.spectrum
        carried = np.sum((self.curvatures * spectrum.action_errors[:, None]) ** 2, axis=2)
        variances = (carried + spectrum.frequency_errors**2) / spectrum.sizes**2
        return float(np.sqrt(np.mean(variances[spectrum.measured])))


def fit_head(spectrum: Spectrum, degree: Fraction | None, choice: str) -> HeadFit:
    """The best of the forms that `choice` allows. `degree` is that of H in the actions, if the units fix it."""
    candidates, degrees = _candidates(spectrum, degree, choice), spectrum.actions.shape[1]
    floor = _SERIES_FLOOR if degree is None else _FORMULA_FLOOR
    # The first pass gives the curvature, by which errors of the actions weigh in the second.
    curvatures = np.eye(degrees) * (spectrum.sizes / spectrum.actions.sum(axis=1, keepdims=True))[:, None]
    # Eq. 8 has one coefficient, which any orbit determines.
    simplest = forms.sum_form(degrees, degree or Fraction(1))
    for _ in range(2):
        whitening = spectrum.whitening(curvatures, floor)
        fits = [fit for form in candidates if (fit := _fit_form(spectrum, form, whitening, degree is None))]
        fits = fits or [fit for fit in [_fit_form(spectrum, simplest, whitening, False)] if fit]
        best = min(fits, key=attrgetter("score"))
        # A form that a spare frequency confirms is worth more than one that passes through them all.
        confirmed = [fit for fit in fits if len(fit.coefficients) < spectrum.equations and fit.misfit < _CONFIRMED]
        best = min(confirmed, key=attrgetter("score"), default=best) if len(best.errors) >= spectrum.equations else best
        curvatures = best.curvatures
    # Terms at the level of round-off, such as those that would couple two independent oscillators.
    effects = np.abs(best.coefficients * np.array(best.form.slopes(list(spectrum.actions.T))).transpose(2, 0, 1))
    kept = effects.max(axis=(0, 1)) > 10 * floor * effects.max()
    if best.form.name == forms.SERIES and degrees > 1 and not kept.all():
        shorter = replace(best.form, powers=tuple(p for p, keep in zip(best.form.powers, kept, strict=True) if keep))
        best = min(best, _fit_form(spectrum, shorter, whitening, False) or best, key=attrgetter("score"))
    return best


def general_rank(spectrum: Spectrum, degree: Fraction) -> tuple[int, int]:
    """How many of the coefficients of Eq. 10 the orbits determine, and how many it has."""
    form = forms.general_form(spectrum.actions.shape[1], degree)
    shares = spectrum.actions / spectrum.actions.sum(axis=1, keepdims=True)
    return spectrum.rank(np.array(form.slopes(list(shares.T))).transpose(2, 0, 1)[spectrum.measured]), len(form.powers)


def _candidates(spectrum: Spectrum, degree: Fraction | None, choice: str) -> list[Form]:
    degrees = spectrum.actions.shape[1]
    if degree is None:
        found = [forms.sum_form(degrees, Fraction(1)), *forms.power_series(degrees)]
        if degrees == 1 and spectrum.rotating.all():
            found += forms.rotation_series()
        if apparent := _apparent_degree(spectrum):
            found += forms.closed_forms(degrees, apparent)
        return found
    if choice == "auto":
        return [*forms.closed_forms(degrees, degree), *forms.homogeneous_series(degrees, degree)]
    rank, count = general_rank(spectrum, degree)
    return [forms.general_form(degrees, degree)] if choice == "general" and rank == count else []


def _apparent_degree(spectrum: Spectrum) -> Fraction | None:
    """The simple fraction nearest to the power with which H grows as all the actions do."""
    totals = spectrum.actions.sum(axis=1)
    if not (spectrum.work > 0).all() or np.ptp(totals) < 100 * _SAME_ORBIT:
        return None
    design = np.column_stack([np.log(totals), spectrum.actions / totals[:, None]])
    slope = np.linalg.lstsq(design, np.log(spectrum.work), rcond=1e-6)[0][0]
    return Fraction(slope).limit_denominator(_LARGEST_DENOMINATOR) if abs(slope) < 10 else None


def _fit_form(spectrum: Spectrum, form: Form, whitening: np.ndarray, free_degree: bool) -> HeadFit | None:
    """Weighted least squares on the frequencies, or None if the orbits do not determine the form."""
    actions, outer, count = list(spectrum.actions.T), float(form.outer), len(form.powers)
    if count > spectrum.equations:
        return None

    def whiten(values: np.ndarray) -> np.ndarray:
        return np.einsum("oij,oj...->oi...", whitening, values)[spectrum.measured]

    with np.errstate(all="ignore"):
        monomials, slopes = np.array(form.monomials(actions)).T, np.array(form.slopes(actions)).transpose(2, 0, 1)
        # H = I·ω/degree is known on each orbit, which makes the first step linear.
        energies = spectrum.work / float(form.degree or 1)
        sign = 1.0 if outer == 1 else float(np.sign(energies.sum()))
        design = slopes * (sign * outer * np.abs(energies) ** (1 - 1 / outer))[:, None, None]
        columns = whiten(design)
        norms = np.linalg.norm(columns, axis=0)
        if not (np.isfinite(norms).all() and norms.all()):
            return None

        def linearise(coefficients: Floats) -> Linearised:
            residual = whiten(spectrum.frequencies - np.array(form.frequencies(coefficients, sign, actions)).T)
            inner = (monomials @ coefficients)[:, None, None]
            bend = (outer - 1) * (slopes @ coefficients)[:, :, None] * monomials[:, None] / inner
            columns = whiten(sign * outer * inner ** (outer - 1) * (slopes + bend))
            return columns, residual, (coefficients, columns, residual)

        target = whiten(spectrum.frequencies)
        start = np.linalg.lstsq(columns / norms, target, rcond=1e-14)[0] / norms
        found = (start, columns, target - columns @ start) if outer == 1 else minimise(linearise, start, 1e-6, 6)
    if not found:
        return None
    coefficients, columns, residual = found
    _, values, right = np.linalg.svd(columns / norms, full_matrices=False)
    if values[-1] < 1e-12 * values[0]:
        return None
    inverse, chi_square, rows = right.T / values / norms[:, None], float(residual @ residual), len(residual)
    cost = count + _EXPONENT_COST * (free_degree and form.degree not in (None, 1))
    cost += form.name == forms.SERIES  # A formula is worth more than a series of the same length.
    errors = np.linalg.norm(inverse, axis=1) * np.sqrt(max(1.0, chi_square / max(rows - count, 1)))
    return HeadFit(spectrum, form, coefficients, errors, sign, score(chi_square, rows, cost))
