"""Find runs that follow other coefficients than the rest."""

from dataclasses import replace

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.doubts import Doubts, listed
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.regression.dense import column_norms
from geomsindy.regression.selection import noise_gain

_MOST_EXAMINED = 8
# A difference matters if it changes a run's rates by this share.
_TOLERANCE = 0.01
# Combinations of the unknowns that a run fixes this much worse than all the runs do are left as they are.
_UNSEEN = 1e-9
# Odd runs gain at least this share of what the oddest does. The others differ only from the compromise.
_AS_ODD = 0.5


def check_runs(estimate: Estimate, doubts: Doubts) -> None:
    """Warn if giving a run coefficients of its own would pay their price, and change its rates."""
    shooting, point = replace(estimate.shooting, forcing=None), estimate.point
    owners, values = (
        shooting.record.runs[shooting.segments.first],
        np.append(point.parameters.constants, point.coefficients[point.members]),
    )
    if owners[0] == owners[-1] or not len(values) or (estimate.noise.level <= estimate.noise.floor).all():
        return
    whole = shooting.linearise(point.parameters, point.states)
    if whole is None:
        return
    scale = column_norms(whole.factor[:, :-1])
    everything, values = _normal_equations(whole.factor, scale), values * scale
    squares = (np.nan_to_num(estimate.residuals * shooting.weights) ** 2 - estimate.used).sum(axis=1)
    excess = np.bincount(owners, shooting.segments.totals(squares)) / np.sqrt(
        np.bincount(owners, shooting.segments.length) + 1
    )
    price = noise_gain(len(values)) + 2 * np.log((owners[-1] + 1) * shooting.rows)
    spare = max(shooting.rows - point.leverage.sum() - 2 * len(values), 0.0) / estimate.noise.inflation.mean()
    odd = {}
    for run in np.intersect1d(np.argsort(-excess)[:_MOST_EXAMINED], owners):
        part = replace(shooting, segments=shooting.segments.take(owners == run)).linearise(
            point.parameters, point.states
        )
        if part is None:
            continue
        own = _normal_equations(part.factor, scale)
        gain = _gain(own) + _gain(everything - own) - _gain(everything)
        share = np.sqrt(np.fmax(gain, 0.0) / np.fmax(values @ own[:-1, :-1] @ values, 1.0))
        # The weights take the disagreement for noise, so the gain is measured against what it leaves.
        gain = spare * np.log(whole.misfit / max(whole.misfit - gain, _UNSEEN * whole.misfit))
        if gain > price and share > _TOLERANCE:
            odd[run] = gain
    if odd:
        names = [str(run) for run, gain in odd.items() if gain > _AS_ODD * max(odd.values())]
        subject = f"run {names[0]} fits" if len(names) == 1 else f"runs {listed(names)} each fit"
        doubts.add(
            f"The runs disagree: {subject} much better with other coefficients than the rest, so this model is a "
            "compromise. Runs are counted from 0. Fit them apart, or let a constant differ with Unknown(per_run=True). "
            "If the runs only differ in amplitude, a term is missing."
        )


def _normal_equations(factor: Floats, scale: Floats) -> Floats:
    scaled = factor / np.append(scale, 1.0)
    return scaled.T @ scaled


def _gain(normal: Floats) -> float:
    """What the best step takes off the misfit."""
    return float(
        normal[-1, :-1] @ np.linalg.solve(normal[:-1, :-1] + _UNSEEN * np.eye(len(normal) - 1), normal[:-1, -1])
    )
