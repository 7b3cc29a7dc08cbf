"""The weak form on one box of a grid: the integral of every term against every test function, and its noise."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.fields.axes import Axis, along_axes, operators
from geomsindy.fitting.fields.boxes import Box
from geomsindy.fitting.fields.columns import Columns
from geomsindy.fitting.fields.resolution import resolve
from geomsindy.structures.field import Derivative
from geomsindy.threads import map_threads

_MOST_TESTS = 96
# The rows of a box, and the terms on one slab of its nodes, hold about so many numbers.
_ROWS_SIZE, _SLAB_SIZE = 1 << 19, 1 << 17
# Several draws of noise tell the variance of a small box's few rows, while their terms hold under so many numbers.
_AFFORDABLE, _MOST_DRAWS = 400_000, 4
# Even exact data is weighed as if it had this much noise, as a share of its spread.
_LEAST_NOISE = 1e-9
# The band at either end of an axis holds at least this many test functions.
_BAND_WIDTH = 3
_BANDS_IN_TIME = 64


class WeakForm:
    """The fields of a `box`, smoothed as far as their noise calls for."""

    def __init__(self, columns: Columns, box: Box, white: bool) -> None:
        values, coordinates, periodic, probe, filled = box
        self.columns, self._origins, self._spans = columns, [x[0] for x in coordinates], list(map(np.ptp, coordinates))
        self.resolution = found = resolve(values, list(map(Axis.of, coordinates)), periodic, white, filled)
        counts = np.minimum(found.tests, float(_MOST_TESTS))
        counts *= min(_ROWS_SIZE / columns.width / counts.prod(), 1) ** (1 / len(counts))
        self._axes = [
            operators(axis, size, order, max(min(round(count), size - order - 3), 1))
            for axis, size, order, count in zip(found.axes, found.sizes, columns.orders, counts, strict=True)
        ]
        self._coefficients = along_axes(values, [axis.project for axis in self._axes])
        self.noise = self._noise = np.maximum(found.noise, _LEAST_NOISE * found.spread)
        if probe is not None and white:
            # Values that were interpolated hide noise from the differences, and add to that in the coefficients.
            self.noise = self.noise / resolve(probe[None], found.axes, [False] * probe.ndim).noise
            self._noise = self.noise * along_axes(probe, [axis.project for axis in self._axes]).std()
        self.shape = tuple(len(axis.tests) for axis in self._axes)
        # The box is cut into slabs along this axis. It is summed over last, so it should be one that shrinks little.
        self._cut = int(self.shape[1] > self.shape[0])

    def rows(self, seed: Sequence[int]) -> tuple[Floats, Floats]:
        """The (width, rows) integrals, and (width, draws, rows) samples of their noise.

        Each draw of noise is both added to the fields and taken from them. The odd part of the change in a term is
        a sample of its noise. The even part is the bias that noise gives a term such as u², and is taken off.
        """
        width, cut, arguments = self.columns.width, self._cut, range(len(self.columns.arguments))
        nodes, tests = [len(axis.nodes) for axis in self._axes], [axis.tests for axis in self._axes]
        draws = int(np.clip(_AFFORDABLE // (width * math.prod(nodes)), 1, _MOST_DRAWS))
        noise = np.random.default_rng(seed).standard_normal((draws, *self._coefficients.shape))
        noise *= self._noise.reshape(-1, *[1] * len(self._axes))
        derivatives = self._along_cut(np.concatenate([self._coefficients[None], noise]), arguments)
        sums = np.empty((1 + 2 * draws, width, *self.shape[:cut], nodes[cut], *self.shape[cut + 1 :]))

        def integrate(slab: slice) -> None:
            centre, *changes = np.stack([self._argument(row, derivatives, slab) for row in arguments], 1)
            values, perturbed = np.empty((width, *centre.shape[1:])), (centre + s * x for x in changes for s in (1, -1))
            with np.errstate(all="ignore"):
                for own, at in zip(sums, (centre, *perturbed), strict=True):
                    self.columns.evaluate(at.reshape(len(at), -1), values.reshape(width, -1))
                    own[self._within(slab)] = along_axes(values, [*tests[:cut], None, *tests[cut + 1 :]])

        length = _SLAB_SIZE * nodes[cut] // (width * math.prod(nodes)) or 1
        list(map_threads(integrate, [slice(start, start + length) for start in range(0, nodes[cut], length)]))
        with np.errstate(all="ignore"):
            rows = along_axes(sums, self._only_cut(tests[cut])).reshape(len(sums), width, -1)
            return 2 * rows[0] - rows[1:].mean(axis=0), ((rows[1::2] - rows[2::2]) / 2).swapaxes(0, 1)

    def bands(self, steps: Sequence[float]) -> Indices:
        """A label for each row: the octaves of its frequency and of its wavenumber, per step of the whole grid."""
        time, *space = (
            axis.wavenumbers * step / span for axis, step, span in zip(self._axes, steps, self._spans, strict=True)
        )
        labels = []
        for wavenumbers in (time, np.sqrt(reduce(np.add.outer, [own**2 for own in space])).ravel()):
            ordered, width = np.sort(wavenumbers), min(_BAND_WIDTH, (len(wavenumbers) + 1) // 2)
            labels.append(np.frexp(np.clip(wavenumbers, ordered[width - 1], ordered[-width]))[1])
        return np.add.outer(labels[0], _BANDS_IN_TIME * labels[1]).ravel()

    def covariance(self, weights: Floats, mixes: Floats) -> Floats:
        """That of the sums ``mixes @ residual``, where the rows' residual is `weights` times the columns.

        The noise is traced back exactly, so this allows for rows that share their noise or differ in its size.
        """

        def argument(row: int) -> Floats:
            return self._argument(row, self._along_cut(self._coefficients[None], [row]), slice(None))[0]

        columns, mixes = self.columns, mixes.reshape(-1, *self.shape)
        slopes = list(columns.slopes(weights, argument))
        varies = any(np.ndim(slope) for _, slope in slopes)
        sources = np.zeros((len(mixes), *self._coefficients.shape))
        for mix, source in zip(mixes, sources, strict=True):
            pull = along_axes(mix, [axis.tests.T for axis in self._axes]) if varies else mix
            for (field, orders), slope in slopes:
                place, matrices = columns.fields.index(field), [self._derivative(*each).T for each in enumerate(orders)]
                if not np.ndim(slope):
                    matrices = [matrix @ axis.tests.T for matrix, axis in zip(matrices, self._axes, strict=True)]
                source[place] += along_axes(self._noise[place] * slope * (pull if np.ndim(slope) else mix), matrices)
        return sources.reshape(len(mixes), -1) @ sources.reshape(len(mixes), -1).T

    def _derivative(self, place: int, order: int) -> Floats:
        return self._axes[place].derivatives[order] / self._spans[place] ** order

    def _only_cut(self, matrix: Floats) -> list[Floats | None]:
        return [matrix if place == self._cut else None for place in range(len(self._axes))]

    def _within(self, slab: slice) -> Any:
        """The index of a `slab` in an array that has one axis before those of the box."""
        return (slice(None),) * (1 + self._cut) + (slab,)

    def _along_cut(self, stack: Floats, rows: Iterable[int]) -> dict[tuple[str, int], Floats]:
        """By field and order, the derivatives along the cut axis of (copies, fields, *sizes) coefficients.

        They are those that the arguments `rows` need, and all slabs share them.
        """
        arguments, fields = (self.columns.arguments[row] for row in rows), self.columns.fields
        wanted = {(each.field, each.orders[self._cut]) for each in arguments if isinstance(each, Derivative)}
        return {
            (field, order): along_axes(
                stack[:, fields.index(field)], self._only_cut(self._derivative(self._cut, order))
            )
            for field, order in wanted
        }

    def _argument(self, row: int, derivatives: dict[tuple[str, int], Floats], slab: slice) -> Floats:
        """Its (copies, time, *space) values on the nodes of a `slab`. Only the first copy has coordinates."""
        cut = self._cut
        if isinstance(each := self.columns.arguments[row], Derivative):
            matrices = [None if axis == cut else self._derivative(axis, k) for axis, k in enumerate(each.orders)]
            return along_axes(derivatives[each.field, each.orders[cut]][self._within(slab)], matrices)
        nodes = [axis.nodes[slab] if place == cut else axis.nodes for place, axis in enumerate(self._axes)]
        out = np.zeros((max(map(len, derivatives.values()), default=1), *map(len, nodes)))
        out[0] = self._origins[each] + self._spans[each] * np.ix_(*nodes)[each]
        return out
