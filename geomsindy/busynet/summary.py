"""A formula for H in the actions of coordinates that have frequencies of their own."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet.coordinates import Coordinates
from geomsindy.busynet.coverage import Coverage
from geomsindy.busynet.head import HeadFit, Spectrum, fit_head
from geomsindy.busynet.oscillators import Oscillators
from geomsindy.busynet.wells import Wells

_ORBITS_PER_DEGREE = 24
# A series that has the frequencies to this share has its first coefficients to about 1%.
_FOLLOWS, _TRIMS = 1e-5, 4
# A normal form has more terms than anyone would read. Those below this share of the frequencies are left out.
_LEAST_COUPLING = 1e-6


def summarise(
    core: Coordinates, coverages: Sequence[Coverage], error: float, degree: Fraction | None, choice: str
) -> list[HeadFit]:
    """For each chart, the shortest formula that has the frequencies of `core` to within their relative `error`."""
    heads = []
    for chart, coverage in enumerate(coverages):
        coupled = isinstance(core, Oscillators)
        actions = _shared_out(coverage.actions) if coupled else _between(coverage.actions)
        frequencies = core.frequencies(actions.T, chart).T
        closed = np.isfinite(frequencies).all(axis=1)
        if not closed.any():
            raise ValueError("The model has no closed orbits at these constants. Use ones nearer to the data's.")
        actions, frequencies = actions[closed], frequencies[closed]
        # The orbits all come from one model, so that its error does not average out over them.
        errors = max(error * np.sqrt(len(actions)), _LEAST_COUPLING * coupled) * np.abs(frequencies)
        kept = np.argsort(-np.abs(frequencies[:, core.pair if isinstance(core, Wells) else 0]))
        for _ in range(_TRIMS):
            spectrum = Spectrum(actions[kept], 0 * actions[kept], frequencies[kept], errors[kept], ~coverage.librating)
            head = fit_head(spectrum, degree, choice)
            if coupled or degree is not None or head.misfit < max(_FOLLOWS, 3 * head.expected_misfit):
                break
            # The frequency falls to zero at a separatrix as no series does, so the slowest orbits are left out.
            kept = kept[: -1 - len(kept) // 10]
        heads.append(head)
    return heads


def with_energy_origin(core: Coordinates, head: HeadFit) -> Coordinates:
    """`core` with its energy counted from the same level as the formula `head` of its first chart."""
    if not isinstance(core, Wells) or core.scalable:
        return core
    spectrum = head.spectrum
    actions = (spectrum.actions * spectrum.signs).T * spectrum.action
    gaps = head.energies * spectrum.action * spectrum.rate - core.energy(core.decode(actions, 0 * actions, 0))
    return replace(core, offset=core.offset + float(np.nan_to_num(np.median(gaps[np.isfinite(gaps)]))))


def _between(actions: Floats) -> Floats:
    """The (orbits, n) `actions`, and others on lines between them."""
    first, second = np.random.default_rng(0).integers(len(actions), size=(2, _ORBITS_PER_DEGREE * actions.shape[1]))
    if actions.shape[1] == 1:
        first[:], second[:] = np.abs(actions).argmin(), np.abs(actions).argmax()
    shares = np.sin(np.linspace(0, np.pi / 2, len(first) + 2)[1:-1, None]) ** 2
    sizes = shares * np.abs(actions[first]) + (1 - shares) * np.abs(actions[second])
    return np.vstack([actions, np.copysign(sizes, actions[first])])


def _shared_out(actions: Floats) -> Floats:
    """Actions with any shares of the modes, and a sum of at most that of the largest of `actions`."""
    degrees = actions.shape[1]
    shares = np.random.default_rng(0).dirichlet(np.full(degrees + 1, 0.7), _ORBITS_PER_DEGREE * degrees)
    return shares[:, 1:] * actions.sum(axis=1).max()
