"""From trajectories to their conserved quantities, and to what the data cannot tell about them."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from sympy import Expr, Symbol

from geomsindy.arrays import Floats, Indices
from geomsindy.bases.evaluation import require_finite
from geomsindy.data import TrajectoryData
from geomsindy.fitting.doubts import listed
from geomsindy.fitting.family import term_complexity
from geomsindy.fitting.invariants.sparsest import Invariant, independent_invariants
from geomsindy.fitting.invariants.variation import Samples, Variation
from geomsindy.fitting.outcome import Diagnostics
from geomsindy.fitting.shooting.record import Record
from geomsindy.jit import compile_evaluator
from geomsindy.regression.problem import Regression
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.printing import format_sum

# The search grows as the cube of the number of terms.
MOST_TERMS = 1000
# With fewer samples for each term, some combination is steady by chance.
_SAMPLES_PER_TERM = 5
# Longer records are thinned to about this many values of the terms, in blocks that show a trend.
_MOST_VALUES, _BLOCK = 10_000_000, 32
# The effect of the noise is averaged over this many samples, or a few for each term.
_GRADIENT_SAMPLES = 2000
# The noise is estimated from differences, which coarse sampling inflates. A quantity this much steadier shows it.
_INFLATED = 0.5
# Beyond this share of its spread, a variable's noise hides whether anything is conserved.
_MOST_NOISE = 0.3
# So many runs are each tried as the one that confirms what the rest show.
_CONFIRMING_RUNS = 4
# A sum of more terms than this is long. Without an essential term, the variance grows by so many times itself.
_LONG, _ESSENTIAL = 6, 3.0


def fit_invariants(
    data: TrajectoryData, names: tuple[str, ...], terms: Sequence[Expr], tolerance: float
) -> tuple[list[Invariant], Diagnostics]:
    """The invariants among the combinations of `terms`."""
    record = Record.of(data, (), len(names))
    rows = _usable_rows(record, len(terms))
    samples, operations = _samples(record, rows, names, terms), np.array(list(map(term_complexity, terms)))
    # A term that is constant, or that simpler ones add up to everywhere, says nothing of the motion.
    slopes = samples.noise_factor(np.ones(len(names)))
    kept = np.sort(Regression.of(slopes, slopes[:, 0]).design.independent(np.argsort(operations, kind="stable")))
    if not len(kept):
        raise ValueError("The basis has no term that depends on the state. Add some, as in CompoundBasis(polyorder=2).")
    samples = Samples(samples.values[:, kept], samples.runs, samples.gradients[..., kept])
    variation = Variation(samples, np.nan_to_num(record.white_noise) / record.spread, tolerance)
    if variation.ratios[0] < _INFLATED and variation.noise.max() > tolerance:
        variation = Variation(samples, variation.noise * variation.ratios[0], tolerance)
    if variation.noise.max() > _MOST_NOISE:
        found, doubts = [], [_TOO_NOISY.format(names[variation.noise.argmax()])]
    else:
        found = independent_invariants(variation, operations[kept])
        found, doubts = _reviewed(variation, found, [terms[k] for k in kept], names)
    shares = samples.noise_factor(np.ones(len(names)))
    combinations = [each.coefficients for each in found] or [variation.directions[:, 0]]
    error = max(float(np.linalg.norm(variation.own @ c) / np.linalg.norm(shares @ c)) for c in combinations)
    noise = dict(zip(names, (variation.noise * record.spread).tolist(), strict=True))
    residuals = dict(zip(names, (error * record.spread).tolist(), strict=True))
    diagnostics = Diagnostics(True, error, residuals, noise, len(rows), int(record.spikes.sum()), (), tuple(doubts))
    return [each._replace(coefficients=np.eye(len(terms))[:, kept] @ each.coefficients) for each in found], diagnostics


def _usable_rows(record: Record, size: int) -> Indices:
    rows = np.flatnonzero((record.observed & ~record.spikes).all(axis=1))
    rows = rows[np.arange(len(rows)) // _BLOCK % (1 + len(rows) * size // _MOST_VALUES) == 0]
    if len(rows) - len(np.unique(record.runs[rows])) < _SAMPLES_PER_TERM * size:
        raise ValueError(
            f"{len(rows):,} complete samples are too few to tell what is conserved among {size:,} terms. "
            f"Give at least {_SAMPLES_PER_TERM} for each term, beyond the first of each run, or use a smaller basis."
        )
    return rows


def _samples(record: Record, rows: Indices, names: tuple[str, ...], terms: Sequence[Expr]) -> Samples:
    graph, states = Graph([Symbol(name) for name in names]), record.values[rows].T
    nodes = [graph.node(term) for term in terms]
    values = compile_evaluator(graph, nodes)(states)
    require_finite(values, terms)
    gradients = list(map(graph.gradient, nodes))
    slopes = [gradient.get(j, graph.zero) for j in range(len(names)) for gradient in gradients]
    some = np.random.default_rng(0).permutation(len(rows))[: max(_GRADIENT_SAMPLES, _SAMPLES_PER_TERM * len(terms))]
    derivatives = compile_evaluator(graph, slopes)(states[:, some]).T.reshape(len(some), len(names), len(terms))
    return Samples(
        values.T, record.runs[rows], derivatives[np.isfinite(derivatives).all(axis=(1, 2))] * record.spread[:, None]
    )


def _reviewed(
    variation: Variation, found: list[Invariant], terms: list[Expr], names: tuple[str, ...]
) -> tuple[list[Invariant], list[str]]:
    """Those of `found` that may be conserved, and what cannot be told."""
    means, sparse = variation.samples.means(), [each for each in found if not _is_approximation(variation, each)]
    doubts = [_APPROXIMATION] * (len(sparse) < len(found) or (not found and bool(variation.steady.any())))
    if len(means) == 1:
        return sparse, [_ONE_RUN] * bool(sparse) + doubts
    differing = [_differs(variation, means, each.coefficients) for each in sparse]
    if shared := [each for each, differs in zip(sparse, differing, strict=True) if not differs]:
        doubts.append(_ONE_VALUE.format(listed([format_sum(each.coefficients, terms, names) for each in shared])))
    found = list(compress(sparse, differing))
    return found, doubts + [_FEW_RUNS.format(len(means))] * bool(found and not _is_confirmed(variation))


def _is_approximation(variation: Variation, invariant: Invariant) -> bool:
    """Whether it is long, and most of its terms could be made up for by the others, as in a fitted series."""
    values = invariant.coefficients[invariant.coefficients != 0]
    if len(values) <= _LONG:
        return False
    losses = (values[1:] / np.linalg.norm(invariant.root, axis=1)) ** 2 / variation.count
    return bool(np.median(losses) < _ESSENTIAL)


def _is_confirmed(variation: Variation) -> bool:
    """Whether some run rules out nothing that the others allow. It is then a test that the result has passed."""
    samples = variation.samples
    runs, counts = np.unique(samples.runs, return_counts=True)
    for run in runs[np.argsort(counts, kind="stable")[:_CONFIRMING_RUNS]]:
        others = samples._replace(values=samples.values[samples.runs != run], runs=samples.runs[samples.runs != run])
        if Variation(others, variation.noise, variation.tolerance).steady.sum() <= variation.steady.sum():
            return True
    return False


def _differs(variation: Variation, means: Floats, coefficients: Floats) -> bool:
    """Whether the runs' values differ by more than the noise of one sample."""
    return bool(np.std(means @ coefficients) > np.linalg.norm(variation.expected @ coefficients))


_ONE_RUN = (
    "One run cannot tell a conserved quantity from a relation that holds on this path alone, such as the equation of "
    "its orbit or of an attractor. Each of these is constant here, and may not be elsewhere. Add other runs."
)
_ONE_VALUE = (
    "Every run has the same value of {}. That is left out, since it may be conserved, or may only describe a surface "
    "on which these runs lie, such as an attractor. To tell, add runs that start off that surface."
)
_FEW_RUNS = (
    "These {} runs are too few for this basis: each rules out quantities that the others leave constant, so a further "
    "run may rule out some of these. Add runs from other starts, or use a smaller basis."
)
_APPROXIMATION = (
    "A long combination of the terms is nearly constant too, and is left out. It may approximate an invariant whose "
    "terms the basis lacks, or an attractor, or hold on these runs alone. Use more runs, or other terms."
)
_TOO_NOISY = (
    "From one sample to the next, {} is mostly noise, or moves too far to follow, so nothing can be told. "
    "Sample faster, or leave that variable out."
)
