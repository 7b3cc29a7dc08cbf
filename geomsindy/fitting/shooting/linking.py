"""Join the segments of a fit into one account of error: the sensors' noise, beside a random forcing of the states.

What is left within a short segment is noise, and what the model must jump between segments is its error.
"""

from dataclasses import replace

import numpy as np

from geomsindy.fitting.noise import is_coloured
from geomsindy.fitting.shooting.estimate import Estimate, with_integrator
from geomsindy.fitting.shooting.linearisation import Linearisation
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Segments
from geomsindy.fitting.shooting.settling import settle, start_estimate

# Links this many to a time scale resolve an error up to about the eighth harmonic of the motion.
_FINE = 3
# If the noise is under this share of the residual, they are up to as much finer again, with ample samples between.
_SMOOTH, _AMPLE = 0.1, 20
# A model that leaves white noise needs no finer links than the time scale, if that gives this many.
_ENOUGH_LINKS = 50
# Coloured noise averages out within a segment of this many time scales.
_LONG_SPAN = 4
# A residual that inflates variances by less than this share of what its roughness implies is smooth, and no noise.
_LIKE_NOISE = 0.35
# A lengthened segment that passes a saddle can end far off, and would then hold back the steps of all the others.
_NEAR, _NOISE_REACH = 0.1, 2.0
# A forcing this many times the jumps' own noise leaves measured states free, and still ties hidden ones.
_LOOSE = 30.0
_START_STEPS = 4
# The noise may turn out this much larger than it was on free segments, whose starts take up much of a coloured one.
_HEADROOM, _COLOURED_HEADROOM = 1.1, 1.6


def link(estimate: Estimate) -> Estimate:
    """The same terms, fitted to linked segments with their likeliest forcing; unchanged if no segments adjoin."""
    if not _can_link(estimate):
        return estimate
    linked = _linked(estimate, _with_coloured_noise(estimate))
    return settle(linked) if linked else estimate


def with_forcing(estimate: Estimate) -> Estimate:
    """The same model on linked segments, with its starts and its forcing fitted, but not its coefficients."""
    if estimate.forcing is not None or not _can_link(estimate) or estimate.is_large_and_exact:
        return estimate
    coloured = _with_coloured_noise(estimate)
    linked = _linked(estimate, coloured and replace(coloured, point=estimate.point))
    for _ in range(_START_STEPS):
        # With no evidence of a forcing, better starts would only make the jumps smaller.
        if linked is None or not (linked.forcing and linked.forcing.evidence):
            break
        moved = _with_best_starts(linked.shooting, linked.point)
        if moved is None or moved.misfit > linked.point.misfit:
            break
        linked = replace(linked, point=moved)
        linked = linked.reweighted(linked.measure_noise()) or linked
    return linked or estimate


def _can_link(estimate: Estimate) -> bool:
    record = estimate.shooting.record
    return bool(record.stretches.length.max() >= 2 * record.shortest)


def _linked(estimate: Estimate, coloured: Estimate | None) -> Estimate | None:
    """`estimate` with the weights and the forcing to begin from. `coloured` is its like with coloured noise."""
    if coloured:
        begun = _begun(coloured, coloured.shooting.segments)
    else:
        begun = _begun(estimate, _short_segments(estimate))
        begun = begun and _on_free_segments(begun)
    if begun is None:
        return None
    # The noise is held down to what each segment leaves by itself, so that any more counts as forcing.
    ceiling = (_COLOURED_HEADROOM if coloured else _HEADROOM) * begun.noise.effective
    noise = replace(begun.noise, ceiling=ceiling)
    return replace(begun.with_likeliest_forcing(), noise=noise, converged=False)


def _with_best_starts(shooting: Shooting, point: Linearisation) -> Linearisation | None:
    return shooting.moved(point, point.parameters, np.zeros(point.factor.shape[1] - 1), 1.0)


def on_independent_segments(estimate: Estimate, span: float = _LONG_SPAN) -> Estimate | None:
    """The same terms on independent segments that `span` so many time scales. None if they blow up."""
    shooting, point = estimate.shooting, estimate.point
    segments = shooting.record.cut(span * shooting.samples_per_time_scale + 1)
    longer, reach = replace(shooting, segments=segments, forcing=None), _NEAR + _NOISE_REACH * estimate.shares.max()
    noise = replace(estimate.noise, ceiling=np.inf)
    if estimate.forcing and estimate.forcing.evidence:
        noise = noise.measured(longer, estimate.run_residuals(segments), np.zeros(1))
    return start_estimate(longer, noise, estimate.integrator, point.parameters, point.states, reach)


def _with_coloured_noise(estimate: Estimate) -> Estimate | None:
    """`estimate` on long segments, if its residual is correlated as noise is: rough, and not for long."""
    columns = np.flatnonzero(estimate.imperfect)
    residuals = np.where(estimate.used[:, columns], estimate.residuals[:, columns], np.nan)
    if not len(columns) or not all(is_coloured(column, estimate.segment_numbers) for column in residuals.T):
        return None
    if (longer := on_independent_segments(estimate)) is None:
        return None
    # Noise that is correlated over n samples has a roughness of 1/√n, and inflates variances about n times.
    brief = longer.roughness.min() ** -2 < (_LONG_SPAN - 1) * estimate.shooting.samples_per_time_scale
    return longer if brief and (longer.noise.inflation * longer.roughness**2).min() > _LIKE_NOISE else None


def _short_segments(estimate: Estimate) -> Segments:
    shooting, (_, length) = estimate.shooting, estimate.shooting.segments
    pieces = np.maximum(np.round(length / (shooting.samples_per_time_scale + 1)), 1).astype(np.intp)
    if estimate.imperfect.any() or pieces.sum() < _ENOUGH_LINKS:
        pieces *= _FINE
    if estimate.roughness.max() < _SMOOTH:
        pieces = np.clip(length // _AMPLE, pieces, _FINE * pieces)
    return shooting.segments.divide(np.clip(length // (shooting.record.shortest + 1), 1, pieces))


def _begun(estimate: Estimate, segments: Segments) -> Estimate | None:
    """`estimate` on the linked `segments`, not yet fitted to them. None if there is no link."""
    parameters, record, scale = estimate.point.parameters, estimate.shooting.record, estimate.shooting.scale
    shooting = replace(
        estimate.noise.weigh(estimate.shooting), segments=segments, forcing=scale**2 / record.typical_step
    )
    states = estimate.point.states
    shooting, integrator = with_integrator(shooting, estimate.noise, estimate.integrator, parameters, states)
    point = shooting.linearise(parameters, states)
    return Estimate(shooting, point, estimate.noise, integrator) if point and point.links else None


def _on_free_segments(begun: Estimate) -> Estimate | None:
    """`begun`, with the starts that each segment would take by itself, and the noise that they leave."""
    if not begun.imperfect.any():
        return begun
    # The weights of a smooth residual are arbitrary, and one variable's could hide all that the model misses.
    record, parameters, states = begun.shooting.record, begun.point.parameters, begun.point.states
    level = np.fmax(np.fmin(record.white_noise, begun.noise.level), begun.shares.min() * record.spread)
    noise = replace(begun.noise, level=level, inflation=np.ones_like(level))
    shooting = noise.weigh(begun.shooting)
    if (weighed := shooting.linearise(parameters, states)) is None or weighed.links is None:
        return None
    shooting, loose = shooting.with_forcing(weighed, _LOOSE * weighed.links.noise * shooting.scale**2)
    if (free := _with_best_starts(shooting, loose)) is None:
        return None
    freed = Estimate(shooting, free, noise, begun.integrator)
    return freed.reweighted(noise.measured(shooting, freed.residuals, free.leverage))
