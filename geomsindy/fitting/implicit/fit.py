"""Fit a family with a mass matrix to states and their derivatives."""

from dataclasses import replace

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.data import TrainingData
from geomsindy.fitting.constants import Constants
from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.equation_error.reduction import Snapshots, require_finite_features
from geomsindy.fitting.equation_error.residual import TOLERANCE
from geomsindy.fitting.equation_error.sample import EXAMINED, examined
from geomsindy.fitting.equation_error.system import NOISE_FLOOR
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.identifiability import check_constants
from geomsindy.fitting.implicit.balance import Balance, Residual, Windows
from geomsindy.fitting.implicit.review import check_equivalents, require_velocities
from geomsindy.fitting.implicit.search import Search
from geomsindy.fitting.noise import root_mean_square, systematic_share
from geomsindy.fitting.outcome import Diagnostics, Fit
from geomsindy.fitting.settings import ALTERNATIVE_REACH, Prior, Settings
from geomsindy.regression.selection import neighbouring_supports
from geomsindy.regression.thresholding import sequential_threshold

# The search begins on so many samples, and only ends on all of them.
_SEARCHED = 3000
_FINAL_TOLERANCE, _FINAL_ITERATIONS = 1e-12, 20


def fit_accelerations(family: ModelFamily, data: TrainingData, settings: Settings, prior: Prior) -> Fit:
    """The sparse coefficients and the constants that best give the second half of `data.xdot`."""
    snapshots = Snapshots(data.x, data.xdot, [data.inputs[name] for name in family.drive_names]).take(slice(None))
    count, doubts = family.dimension // 2, Doubts(family)
    require_velocities(family, snapshots.x[count:].T, snapshots.rates[:count].T)
    if not family.constant_names:
        require_finite_features(family, snapshots)
    search = _search(family, examined(snapshots, _SEARCHED), prior.constants)
    point = search.best(np.nan)
    if snapshots.size > _SEARCHED:
        search = _search(family, snapshots, prior.constants)
        if (begun := search.balance.linearise(point.parameters)) is None:
            raise ValueError("The mass matrix that most samples suggest is singular at others. Check for outliers.")
        point = search.improved(begun)
    point = _converged(search, point, settings)
    slips = root_mean_square((snapshots.x[count:] - snapshots.rates[:count]).T)
    model_error = _review(search, point, snapshots, doubts)
    if settings.threshold is not None:
        point = _threshold(search, point, settings, doubts)

    def alternatives() -> list[Fit]:
        regression = search.linear_model(point)
        if regression is None:
            return []
        supports = neighbouring_supports(regression, search.costs, point.parameters.support, ALTERNATIVE_REACH)
        rivals = (search.fitted(point.parameters.with_terms(regression.solve(each), each)) for each in supports)
        return [_describe(search, rival, slips) for rival in rivals if rival]

    return replace(_describe(search, point, slips, doubts, model_error), alternatives=alternatives)


def _search(family: ModelFamily, snapshots: Snapshots, constants: Constants) -> Search:
    def arguments(values: Floats) -> Floats:
        return np.vstack([snapshots.arguments(slice(None)), constants.by_run(values).T * np.ones(snapshots.size)])

    accelerations = np.ascontiguousarray(snapshots.rates[family.dimension // 2 :].T)
    windows = Windows(arguments, accelerations, np.ones((snapshots.size, 1)))
    return Search(Balance(family, windows, constants), NOISE_FLOOR)


def _converged(search: Search, point: Residual, settings: Settings) -> Residual:
    return search.balance.minimise(point, _FINAL_TOLERANCE, _FINAL_ITERATIONS, settings.solver)[0]


def _review(search: Search, point: Residual, snapshots: Snapshots, doubts: Doubts) -> float:
    """Note each doubt about the automatic choice. Returns the share of the accelerations that the model misses."""
    balance, family, some = search.balance, search.balance.family, slice(None, None, -(-snapshots.size // EXAMINED))
    arguments = balance.windows.arguments(point.parameters.constants)[:, some]
    shares = search.level(point) / balance.size
    inexact = shares > NOISE_FLOOR
    missed = shares * np.sqrt(systematic_share(arguments.T, point.residuals[some])) * inexact
    if (missed > TOLERANCE).any():
        also = "use TrajectoryData.from_series(x, t) if the states are noisy"
        rows, sizes = np.pad(missed, (len(missed), 0)) > TOLERANCE, np.pad(shares, (len(shares), 0))
        doubts.add_unexplained(rows, sizes, "depends on the state, as noise does not", also)
    if balance.rows <= family.size and inexact.any():
        doubts.add_too_few(snapshots.size)
    if not search.converged:
        doubts.add_unconverged("Try a smaller basis.")
    check_equivalents(family, point.parameters, arguments, doubts)
    if inexact.any() and (regression := search.linear_model(point)):
        doubts.check_margin(np.arange(family.size), regression, search.costs, point.parameters.support)
    check_constants(family, balance.constants, point, float((balance.noise / balance.size).min()), doubts)
    return float(missed.max())


def _threshold(search: Search, automatic: Residual, settings: Settings, doubts: Doubts) -> Residual:
    """Sequential thresholding. Each refit starts from the automatic model, which is in the right basin."""
    assert settings.threshold is not None
    latest, family = automatic, search.balance.family

    def refit(support: Mask) -> Floats:
        nonlocal latest
        begun = search.balance.linearise(automatic.parameters.with_terms(automatic.coefficients, support))
        if begun is None:
            raise ValueError(
                f"The terms that threshold={settings.threshold} keeps give a singular mass matrix. "
                "Lower the threshold, or leave it out."
            )
        latest = _converged(search, begun, settings)
        return latest.coefficients

    everything = np.ones(family.size, dtype=bool)
    coefficients, settled = sequential_threshold(refit, everything, family.limits(settings.threshold), settings.nloops)
    doubts.check_threshold(np.flatnonzero(everything), automatic.coefficients, coefficients, settled, settings.nloops)
    return latest


def _describe(search: Search, point: Residual, slips: Floats, doubts: Doubts | None = None, missed: float = 0.0) -> Fit:
    """`slips` are what the velocities differ by from the rates of their coordinates."""
    balance, level = search.balance, search.level(point)
    residuals = dict(zip(balance.family.names, np.append(slips, level).tolist(), strict=True))
    diagnostics = Diagnostics(
        converged=search.converged,
        error=float(np.sqrt(np.mean((level / balance.size) ** 2))),
        residuals=residuals,
        noise=residuals,
        samples_used=len(point.residuals),
        unidentifiable=doubts.unidentifiable if doubts else (),
        warnings=doubts.warnings if doubts else (),
        model_error=missed,
    )
    root = point.joint.covariance_root(np.ones(point.joint.size, dtype=bool))
    root *= np.sqrt(np.mean((level / balance.noise) ** 2))
    return Fit.at(point, root, diagnostics)
