"""Cut a block of a grid into boxes with no missing value. Thin gaps are interpolated, and wider ones gone around."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Mask

# In each pass, a missing value is interpolated from so many neighbours on a line, if they lie within twice as many
# steps of each other and raise its noise by less than this factor.
_NEIGHBOURS, _NOISE_GAIN = (6, 6, 4, 2), 1.5
# A thinner box than this is nearly all edge.
_THINNEST = 12

Slices = tuple[slice, ...]


class Box(NamedTuple):
    """The (fields, time, *space) `values` at `coordinates`, and whether each axis is a whole period.

    If the share `filled` was interpolated, `probe` is white noise of unit variance that went through the same.
    """

    values: Floats
    coordinates: Sequence[Floats]
    periodic: Sequence[bool]
    probe: Floats | None = None
    filled: float = 0.0

    def part(self, slices: Slices) -> "Box":
        """A smaller box."""
        coordinates = [own[part] for own, part in zip(self.coordinates, slices, strict=True)]
        whole = (len(new) == len(old) for new, old in zip(coordinates, self.coordinates, strict=True))
        periodic = [a and b for a, b in zip(self.periodic, whole, strict=True)]
        probe = None if self.probe is None else self.probe[slices]
        return Box(self.values[:, *slices], coordinates, periodic, probe, self.filled)


def complete_boxes(block: Box, fewest: Sequence[int]) -> list[Box]:
    """Boxes that cover what they can of `block`, with at least the `fewest` points along each axis."""
    missing = np.asarray(np.isnan(block.values).any(axis=0))
    if not missing.any():
        return [block]
    gaps, probe = missing.sum(), np.random.default_rng(0).standard_normal(missing.shape)
    values = np.concatenate([block.values, probe[None]])
    for count, place in product(_NEIGHBOURS, _smoothest_first(block.values)):
        _interpolate(
            np.moveaxis(values, place + 1, -1), np.moveaxis(missing, place, -1), block.coordinates[place], count
        )
    least = [max(own, min(_THINNEST, size)) for own, size in zip(fewest, missing.shape, strict=True)]
    filled = block._replace(values=values[:-1], probe=values[-1], filled=(gaps - missing.sum()) / missing.size)
    return [filled.part(slices) for slices in _cover(missing, tuple(slice(0, n) for n in missing.shape), least)]


def _smoothest_first(values: Floats) -> list[int]:
    bends = [np.ma.masked_invalid(np.diff(values[0], 2, axis=place)) for place in range(values.ndim - 1)]
    return np.argsort([np.ma.filled((own**2).mean(), np.inf) for own in bends]).tolist()


def _interpolate(values: Floats, missing: Mask, coordinates: Floats, count: int) -> None:
    """Fill the thin gaps along the last axis of (fields, …) `values`, and clear them in `missing`."""
    size, gaps, known = len(coordinates), np.flatnonzero(missing), np.flatnonzero(~missing)
    begin, end = (np.searchsorted(known, (gaps // size + shift) * size) for shift in (0, 1))
    first = np.clip(np.searchsorted(known, gaps) - count // 2, begin, end - count)
    gaps, first = gaps[first >= begin], first[first >= begin]
    near = np.maximum(known[first + count - 1], gaps) - np.minimum(known[first], gaps) <= 2 * count
    gaps, sources = gaps[near], known[first[near] + np.arange(count)[:, None]]
    offsets, weights = coordinates[sources % size] - coordinates[gaps % size], np.ones(sources.shape)
    for shift in range(1, count):
        others = np.roll(offsets, shift, axis=0)
        weights *= others / (others - offsets)
    safe = np.linalg.norm(weights, axis=0) < _NOISE_GAIN
    targets, sources = (np.unravel_index(flat, missing.shape) for flat in (gaps[safe], sources[:, safe]))
    values[:, *targets] = (values[:, *sources] * weights[:, safe]).sum(axis=1)
    missing[targets] = False


def _cover(missing: Mask, slices: Slices, least: Sequence[int]) -> Iterator[Slices]:
    """Take the largest slab that is complete, or if there is none halve the box, and go on with what is left."""
    own = missing[slices]
    if any(size < fewest for size, fewest in zip(own.shape, least, strict=True)) or own.all():
        return
    if not own.any():
        yield slices
        return
    cuts = []
    for place, size in enumerate(own.shape):
        spoilt = own.any(axis=tuple(other for other in range(own.ndim) if other != place))
        edges = np.flatnonzero(np.concatenate([[True], spoilt, [True]]))
        start, stop = edges[longest := np.diff(edges).argmax()], edges[longest + 1] - 1
        if stop - start >= least[place]:
            cuts.append((stop - start, size, place, [0, start, stop, size]))
        elif np.diff(own, axis=place).any():
            cuts.append((0, size, place, [0, size // 2, size]))
    *_, place, bounds = max(cuts, key=lambda cut: (cut[0] / cut[1], cut[1]))
    for start, stop in pairwise(bounds):
        part = slice(slices[place].start + start, slices[place].start + stop)
        yield from _cover(missing, (*slices[:place], part, *slices[place + 1 :]), least)
