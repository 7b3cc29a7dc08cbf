"""Fit a library to the steps of a map."""

from dataclasses import replace
from functools import partial

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.data import TrajectoryData
from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.identifiability import check_constants
from geomsindy.fitting.maps.estimate import RATIOS, Estimate, settle
from geomsindy.fitting.maps.forced import likeliest
from geomsindy.fitting.maps.review import Account, review
from geomsindy.fitting.maps.series import Series, prepare
from geomsindy.fitting.outcome import Diagnostics, Fit
from geomsindy.fitting.settings import ALTERNATIVE_REACH, Prior, Settings
from geomsindy.fitting.shooting.flow_map import flow_map_of
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Segments
from geomsindy.fitting.shooting.stepping import Stepping
from geomsindy.fitting.within_bounds import check_bounds
from geomsindy.integrators import ExplicitEuler
from geomsindy.progress import progress
from geomsindy.regression.selection import column_costs, neighbouring_supports, proposals
from geomsindy.regression.thresholding import sequential_threshold

_STEP = Stepping(ExplicitEuler().tableau)
# Terms are first chosen with links no tighter than this ratio, at which a wrong model can still be followed.
_LOOSE_RATIO = 0.1
_ROUNDS, _FINAL_TOLERANCE = 12, 1e-3


def fit_map(family: ModelFamily, data: TrajectoryData, settings: Settings, prior: Prior) -> Fit:
    """The sparse coefficients whose map best follows `data`."""
    doubts = Doubts(family)
    with progress("Fitting the map", 3, settings.verbose) as advance:
        series = prepare(family, data, prior)
        advance(1)
        estimate = _first_choice(family, series, prior)
        advance(1)
        estimate = _reselect(settle(estimate), 0)
        forced = Account(estimate).forced
        estimate = _finish(estimate, forced)
        review(estimate, _prices(estimate), settings.threshold is None and not forced, doubts)
        check_constants(family, prior.constants, estimate.point, float((estimate.levels / series.sizes).min()), doubts)
        if not estimate.converged:
            doubts.add_unconverged("Try a smaller basis, or more lags.")
        if settings.threshold is not None:
            estimate = _finish(_threshold(estimate, settings, doubts), forced)
        if family.bounds and (regression := estimate.linear_model):
            check_bounds(
                family, np.arange(family.size), regression, _prices(estimate), estimate.point.coefficients, doubts
            )
    describe = partial(_describe, outliers=series.outliers, step=data.timestep or 1.0)
    return replace(describe(estimate, doubts), alternatives=lambda: list(map(describe, _alternatives(estimate))))


def _first_choice(family: ModelFamily, series: Series, prior: Prior) -> Estimate:
    """The best terms under loose links, from the first start if that leaves only noise, or else from any."""
    record = series.record
    first = np.flatnonzero(np.bincount(record.labels)[record.labels] > 1)
    segments, flow = Segments(first, np.ones_like(first)), flow_map_of(family)
    shooting = Shooting(
        flow, record, series.sizes, segments, record.values, _STEP, 1, 1, 1, prior.constants, prior.starts
    )
    found, lowest = [], int(np.abs(RATIOS - _LOOSE_RATIO).argmin())
    for model in series.models:
        if begun := Estimate.of(shooting, model, series.states, series.misses, len(RATIOS) - 1, series.sizes):
            found.append(estimate := _reselect(settle(begun, lowest), lowest))
            if estimate.converged and not Account(estimate).shares.any():
                break
    if not found:
        raise ValueError("The map that the data suggests is singular at some of its samples. Remove such terms.")
    costs = column_costs(found[0].steps, family.operations)
    return min(found, key=lambda e: e.deviance + 2 * e.steps * np.log(e.levels).mean() + costs[e.support].sum())


def _prices(estimate: Estimate) -> Floats:
    """Where the model has an error that is not random, a term must explain as much, or it only soaks that up."""
    return column_costs(estimate.steps, estimate.shooting.flow.family.operations) + Account(estimate).systematic_misfit


def _reselect(estimate: Estimate, lowest: int) -> Estimate:
    """Change the terms for as long as the linearised problem proposes a set that is better when refitted."""
    tried = {estimate.support.tobytes()}
    for _ in range(_ROUNDS):
        regression, prices = estimate.linear_model, _prices(estimate)
        if regression is None:
            break
        for support in proposals(regression, prices, estimate.support):
            if support.tobytes() not in tried:
                tried.add(support.tobytes())
                rival = estimate.refit(regression.solve(support), support)
                if rival and rival.cost + prices[support].sum() < estimate.cost + prices[estimate.support].sum():
                    estimate = settle(rival, lowest)
                    break
        else:
            return estimate
    return replace(estimate, converged=False)


def _finish(estimate: Estimate, forced: bool) -> Estimate:
    """Converge fully. A `forced` map loses its bias."""
    estimate = replace(estimate.minimised(estimate.point, _FINAL_TOLERANCE), converged=estimate.converged)
    return likeliest(estimate) if forced else estimate


def _threshold(automatic: Estimate, settings: Settings, doubts: Doubts) -> Estimate:
    """Sequential thresholding. Each refit starts from the automatic model, which is in the right basin."""
    assert settings.threshold is not None
    latest = automatic

    def refit(support: Mask) -> Floats:
        nonlocal latest
        latest = automatic.refit(automatic.point.coefficients, support) or latest
        return latest.point.coefficients

    everything = np.ones_like(automatic.support)
    coefficients, settled = sequential_threshold(
        refit, everything, settings.threshold, settings.nloops, automatic.point.bounds
    )
    doubts.check_threshold(
        np.flatnonzero(everything), automatic.point.coefficients, coefficients, settled, settings.nloops
    )
    return settle(latest)


def _describe(estimate: Estimate, doubts: Doubts | None = None, *, outliers: int, step: float) -> Fit:
    point, shooting, account = estimate.point, estimate.shooting, Account(estimate)
    family, spare = shooting.flow.family, max(estimate.steps - point.joint.size, 1)
    # Exact data was weighed as if it had some noise.
    variance = (point.misfit + account.systematic_misfit**2 / max(point.misfit, 1)) / spare
    root = np.sqrt(variance) * point.joint.covariance_root(np.ones(point.joint.size, dtype=bool))
    levels = estimate.levels * min(np.sqrt(variance), 1.0)
    diagnostics = Diagnostics(
        converged=estimate.converged,
        error=float(np.sqrt(np.mean((levels / estimate.sizes) ** 2))),
        residuals=dict(zip(family.output_names, levels.tolist(), strict=True)),
        noise=dict(zip(family.output_names, (levels * estimate.noise / estimate.levels).tolist(), strict=True)),
        samples_used=int(shooting.record.observed[shooting.covered].any(axis=1).sum()),
        outliers=outliers,
        unidentifiable=doubts.unidentifiable if doubts else (),
        warnings=doubts.warnings if doubts else (),
        model_error=float(account.shares.max()),
        horizon=step * account.horizon,
    )
    return Fit.at(point, root, diagnostics)


def _alternatives(estimate: Estimate) -> list[Estimate]:
    if (regression := estimate.linear_model) is None:
        return []
    supports = neighbouring_supports(regression, _prices(estimate), estimate.support, ALTERNATIVE_REACH)
    rivals = (estimate.refit(regression.solve(support), support) for support in supports)
    return [settle(rival) for rival in rivals if rival]
