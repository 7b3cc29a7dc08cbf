"""A finished estimate as a `Fit`: its covariance, its diagnostics, and the doubts about its error."""

from dataclasses import replace

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.noise import root_mean_square
from geomsindy.fitting.outcome import Diagnostics, Fit
from geomsindy.fitting.shooting.account import Account
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.free_run import FreeRun
from geomsindy.fitting.shooting.linking import with_forcing
from geomsindy.fitting.shooting.review import check_promise

# A forced model's residual is that of its own runs over so many time scales, since the forcing would hide its error.
_RESIDUAL_SPAN = 4


def describe(estimate: Estimate, doubts: Doubts | None = None, run: FreeRun | None = None) -> Fit:
    """The fit that `estimate` stands for. The doubts about its error and its convergence are added to `doubts`.

    Its free `run` may be known already.
    """
    estimate = replace(estimate, noise=estimate.measure_noise())
    account, run = Account(with_forcing(estimate)), run or FreeRun(estimate)
    noise, point = estimate.noise, estimate.point
    record, family = estimate.shooting.record, estimate.shooting.flow.family
    if doubts is not None:
        if not estimate.is_large_and_exact:
            check_promise(account, run, doubts)
        if not (estimate.converged or doubts.unconverged):
            doubts.add_unconverged("Try a smaller basis, finer sampling or shorter runs.")
    residuals = _residuals(estimate) if estimate.forcing and account.shares.any() else noise.level
    diagnostics = Diagnostics(
        converged=estimate.converged and not (doubts and doubts.unconverged),
        error=float(np.sqrt(np.mean((residuals / record.spread) ** 2))),
        residuals=dict(zip(family.output_names, residuals.tolist(), strict=True)),
        noise=dict(zip(family.output_names, np.fmin(record.white_noise, noise.level).tolist(), strict=True)),
        samples_used=int(estimate.used.any(axis=1).sum()),
        outliers=int(noise.outliers.sum()),
        unidentifiable=doubts.unidentifiable if doubts else (),
        warnings=doubts.warnings if doubts else (),
        model_error=float(account.sizes.max()),
        horizon=run.horizon,
    )
    root = _covariance_root(estimate, account.hidden_misfit if estimate.forcing else 0.0)
    if account.estimate is not estimate and account.shares.any():
        # A fit that ignored the forcing is no more certain than one that allows for it.
        sizes = [
            np.linalg.norm(each, axis=1) for each in (root, _covariance_root(account.estimate, account.hidden_misfit))
        ]
        root = root * np.fmax(sizes[1] / np.where(sizes[0], sizes[0], np.inf), 1)[:, None]
    first = record.runs.searchsorted(np.arange(len(estimate.shooting.starts.known)))
    return replace(
        Fit.at(point, root, diagnostics),
        starts=None if estimate.shooting.pinned else point.states[first],
        holds=dict(zip(family.drive_names, record.holds, strict=True)),
    )


def _covariance_root(estimate: Estimate, hidden_misfit: float) -> Floats:
    """Of the constants and the members' coefficients, in which an error of `hidden_misfit` may hide."""
    noise, joint = estimate.noise, estimate.point.joint
    # The weights were set before the last steps, or for other terms.
    scaled = noise.effective * noise.profile * estimate.shooting.weights * estimate.used
    variances = (scaled**2).sum(axis=0) / np.maximum(estimate.used.sum(axis=0), 1)
    scale = np.sqrt(variances.mean() + hidden_misfit / max(joint.size, 1))
    return scale * joint.covariance_root(np.ones(joint.size, dtype=bool))


def _residuals(estimate: Estimate) -> Floats:
    """The size of what a forced model leaves unexplained in each measured variable."""
    shooting = estimate.shooting
    misses = estimate.run_residuals(shooting.record.cut(_RESIDUAL_SPAN * shooting.samples_per_time_scale + 1))
    kept = estimate.used & ~np.isnan(misses)
    return root_mean_square(np.where(kept, misses, 0.0)) / np.sqrt(np.maximum(kept.mean(axis=0), 1 / len(kept)))
