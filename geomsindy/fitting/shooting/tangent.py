"""The compiled loop that follows segments with a Runge–Kutta method, along with their derivatives.

It carries a matrix with a row for each component. Column 0 is the state, and the others are its derivatives by the
start, the constants and the coefficients. The loop is driven by tables, so a new set of terms costs no compile.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, reduce
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

from geomsindy.fitting.shooting.cells import Cells, repeated
from geomsindy.fitting.shooting.mass_solve import MASS_ARGUMENTS, MassSolver
from geomsindy.jit import FLOAT, FLOATS, INT, INTS, Array, CompiledKernel, Kernel, Value

ARGUMENTS = {
    # A kernel that fills `features` from `point`, which holds the state, the drives and the constants.
    "evaluate": INT,
    "point": FLOATS,
    "features": FLOATS,
    # Sizes. Rows from `split` on are momenta. Working rows are `padded` long, and those of `out` are `columns` long.
    "dimension": INT,
    "split": INT,
    "ndrives": INT,
    "nconstants": INT,
    "padded": INT,
    "columns": INT,
    # The field and its Jacobian, as (destination, feature) pairs with factors. The Jacobian's layout is CSR.
    # Outputs that are not plain states follow the field, in its pairs and in the rows of the Jacobian.
    "nfield": INT,
    "noutput": INT,
    "field_pairs": INTS,
    "field_factors": FLOATS,
    "njacobian": INT,
    "jacobian_pairs": INTS,
    "jacobian_factors": FLOATS,
    "row_bounds": INTS,
    "slot_offsets": INTS,
    "jacobian": FLOATS,
    # The tableau in CSR, with the weights b as its last row and two numbers for each entry: for q, and for p.
    "nstages": INT,
    "stage_bounds": INTS,
    "stage_sources": INTS,
    "stage_factors": FLOATS,
    "nodes": FLOATS,
    "implicit": INT,
    "sweeps": INT,
    "must_converge": INT,
    "longest_substep": FLOAT,
    "tolerance": FLOAT,
    # The segments, and the samples. A row of `starts` ends with the constants, and NaN in it carries that
    # component on from the last segment. `scale` is the size of each component. The `measured` columns of the data
    # have `weights`, and are the components `outputs`.
    "nsegments": INT,
    "first": INTS,
    "length": INTS,
    "starts": FLOATS,
    "scale": FLOATS,
    "nfree": INT,
    "steps": FLOATS,
    "drives": FLOATS,
    "measured": INT,
    "outputs": INTS,
    "values": FLOATS,
    "weights": FLOATS,
    # Working space for (nstages + 3) matrices and the outputs, and for a linear system.
    "work": FLOATS,
    "system": FLOATS,
    # The results: states, and weighted [residual | derivatives].
    "states": FLOATS,
    "out": FLOATS,
    "out_stride": INT,
    # The loop gives up, and returns 1, once the misfit is not finite or is above this.
    "most_misfit": FLOAT,
    # So many consecutive samples are summed into one row of `out`.
    "pooled": INT,
    # A segment that is `linked` goes on to the next sample, and leaves its matrix in `ends`.
    "linked": INTS,
    "ends": FLOATS,
}
# These arrays have a number for each lane in each place.
IN_LANES = {"point", "features", "jacobian", "mass", "work"}
# A sweep that moves no stage by more than this share of the state has converged.
_ROUND_OFF = 1e-15


def arguments_of(has_mass: bool) -> dict[str, str]:
    """The name and the kind of each argument of the loop."""
    return ARGUMENTS | MASS_ARGUMENTS if has_mass else ARGUMENTS


class Variant(NamedTuple):
    """One compiled form of the loop. It takes `width` columns at a time, of as many segments as it has `lanes`.

    With a width of 1 it finds no derivatives. Only with one lane can a start carry on from the last segment.
    A method `is_plain` if it is explicit and treats all components alike.
    """

    width: int
    lanes: int
    has_outputs: bool
    has_mass: bool
    is_plain: bool


@cache
def tangent_kernel(variant: Variant) -> CompiledKernel:
    """The loop for the method whose tableau it is given."""
    return TangentLoop(variant, variant.width > 1).write().compile()


class TangentLoop:
    """Writes the loop. A subclass may `advance` from one sample to the next in another way."""

    def __init__(self, variant: Variant, has_jacobian: bool) -> None:
        arguments = arguments_of(variant.has_mass)
        self.width, self.lanes, self.has_outputs, _, self.is_plain = variant
        self.has_jacobian, self.kernel = has_jacobian, Kernel(*arguments.values())
        self.given = given = SimpleNamespace(**dict(zip(arguments, self.kernel.arguments, strict=True)))
        for name in sorted(IN_LANES & set(arguments)):
            setattr(given, name, Cells(self.kernel, getattr(given, name), self.lanes))
        self.mass = MassSolver(self.kernel, given) if variant.has_mass else None
        self.size = given.dimension * given.padded
        self.current, self.stage, self.slopes = (given.work.at(self.size * i) for i in range(3))
        self.spare = self.slopes.at(given.nstages * self.size)
        self.misfit = self.kernel.variable(0.0)

    def write(self) -> Kernel:
        kernel, given = self.kernel, self.given
        with kernel.loop(0, given.nsegments, self.lanes) as group:
            # Lanes beyond the last segment repeat it, and give no results.
            segments = (group + kernel.vector(range(self.lanes))).minimum(given.nsegments - 1)
            first, length, linked = (table.gather(segments) for table in (given.first, given.length, given.linked))
            self._begin(segments * (given.dimension + given.nconstants))
            with kernel.loop(0, reduce(Value.maximum, map(length.lane, range(self.lanes)))) as position:
                samples = first + (length - 1).minimum(position)
                outputs = self._outputs(samples) if self.has_outputs else self.current
                with self._each_lane(group) as lane, kernel.when(position < given.length[group + lane]):
                    self._record(group + lane, position, lane, outputs)
                with kernel.when(~(self.misfit.value <= given.most_misfit)):
                    kernel.finish(1)
                moving = (position + 1 < length + linked) & self.current[0].isfinite()
                with kernel.when(moving.any()):
                    self.advance(samples, moving.select(given.steps.gather(samples), 0.0))
            with self._each_lane(group) as lane, kernel.when(given.linked[group + lane] > 0):
                end = given.ends.at((group + lane) * self.size)
                with kernel.loop(0, self.size, self.width) as i:
                    end[i] = self.current.load_lane(lane, i, self.width)
        return kernel

    def _each_lane(self, group: Value) -> AbstractContextManager[Value]:
        if self.lanes == 1:
            return nullcontext(self.kernel.value(0))
        return self.kernel.loop(0, (self.given.nsegments - group).minimum(self.lanes))

    def _clear(self, cells: Cells, count: Value) -> None:
        with self.kernel.loop(0, count, self.width) as i:
            cells[i] = self.kernel.value(0.0, width=self.width * self.lanes)

    def _begin(self, starts: Value) -> None:
        given = self.given
        with self.kernel.loop(0, given.dimension) as row:
            target, start = self.current.at(row * given.padded), given.starts.gather(starts + row)
            value = start.equals(start).select(start, target[0])
            self._clear(target, given.padded)
            target[0] = value
        with self.kernel.loop(0, given.nfree) as row:
            self.current[row * given.padded + row + 1] = given.scale[row]
        with self.kernel.loop(given.dimension, given.dimension + given.nconstants) as place:
            given.point[given.ndrives + place] = given.starts.gather(starts + place)

    def _outputs(self, samples: Value) -> Cells:
        given = self.given
        self.drive(samples, self.kernel.value(0.0))
        self._evaluate(self.current)
        self._multiply(given.row_bounds.at(given.dimension), given.measured, self.current, self.spare)
        self._scatter(given.nfield, given.nfield + given.noutput, given.field_pairs, given.field_factors, self.spare)
        return self.spare

    def _record(self, segment: Value, position: Value, lane: Value, outputs: Cells) -> None:
        kernel, given = self.kernel, self.given
        sample = given.first[segment] + position
        with kernel.loop(0, given.dimension) as row:
            given.states[sample * given.dimension + row] = self.current.load_lane(lane, row * given.padded)
        if self.width == 1:
            return
        out = given.out.at(segment * given.out_stride + position // given.pooled * given.measured * given.columns)
        with kernel.loop(0, given.measured) as row:
            place = sample * given.measured + row
            source = outputs.at((row if self.has_outputs else given.outputs[row]) * given.padded)
            weight, target = given.weights[place], out.at(row * given.columns)
            miss = (weight > 0.0).select(weight * (given.values[place] - source.load_lane(lane, 0)), 0.0)
            residual, self.misfit.value = target[0] + miss, self.misfit.value + miss * miss
            # The padding is zero, so it can spill into the next row.
            with kernel.loop(0, given.padded, self.width) as column:
                target[column] = target.load(column, self.width) + weight * source.load_lane(lane, column, self.width)
            target[0] = residual

    def advance(self, samples: Value, span: Value) -> None:
        kernel, given = self.kernel, self.given
        substeps = (span / given.longest_substep * (1 - 1e-9)).truncated() + 1
        length = span / kernel.value(substeps, FLOAT)
        with kernel.loop(0, reduce(Value.maximum, map(substeps.lane, range(self.lanes)))) as substep:
            step = (substep < substeps).select(length, 0.0)
            with self._sweeps() as change, kernel.loop(0, given.nstages) as stage:
                self.combine(stage, step, self.stage)
                self.drive(samples, (given.nodes[stage] + substep) * step)
                self._sweep_stage(self.slopes.at(stage * self.size), step, change)
            self.combine(given.nstages, step, self.current)

    @contextmanager
    def _sweeps(self) -> Iterator[Any]:
        """Repeat the stages of an implicit method until they stop changing. An explicit one takes one sweep."""
        kernel, given = self.kernel, self.given
        if self.is_plain:
            yield None
            return
        with kernel.when(given.implicit > 0):
            self._clear(self.slopes, self.size * given.nstages)
        sweep, change = kernel.variable(0), kernel.variable(0.0, self.lanes)
        with kernel.repeat() as leave_if:
            change.value = 0.0
            yield change
            sweep.value += 1
            leave_if((sweep.value >= given.sweeps) | (change.value < _ROUND_OFF).all())
        with kernel.when(given.must_converge > 0):
            self.current[0] = (change.value > 1e3 * _ROUND_OFF).select(float("nan"), self.current[0])

    def combine(self, stage: Value, step: Value, target: Cells) -> None:
        """target = current + step × Σ a[stage, j] slopes[j]."""
        kernel, given, step = self.kernel, self.given, repeated(step, self.width)
        begin, end, middle = given.stage_bounds[stage], given.stage_bounds[stage + 1], given.split * given.padded
        for part, (start, stop) in enumerate(pairwise([0, self.size] if self.is_plain else [0, middle, self.size])):
            with kernel.loop(start, stop, self.width) as i:
                total = kernel.variable(0.0, self.width * self.lanes)
                with kernel.loop(begin, end) as entry:
                    slope = self.slopes.load(given.stage_sources[entry] * self.size + i, self.width)
                    total.value += given.stage_factors[2 * entry + part] * slope
                target[i] = self.current.load(i, self.width) + step * total.value

    def drive(self, samples: Value, offset: Value) -> None:
        given = self.given
        with self.kernel.loop(0, given.ndrives) as drive:
            a, b, c, d = (given.drives.at(power).gather((samples * given.ndrives + drive) * 4) for power in range(4))
            given.point[given.dimension + drive] = a + offset * (b + offset * (c + offset * d))

    def slope(self, slope: Cells) -> None:
        """slope = [field | Jacobian × derivatives + the field's own derivatives], at `stage`."""
        given = self.given
        self._evaluate(self.stage)
        self._multiply(given.row_bounds, given.dimension, self.stage, slope)
        self._scatter(0, given.nfield, given.field_pairs, given.field_factors, slope)
        if self.mass:
            self.mass.divide(slope.at(given.split * given.padded), given.padded, given.padded, self.width)

    def _sweep_stage(self, slope: Cells, step: Value, change: Any) -> None:
        kernel, given, before = self.kernel, self.given, self.spare
        if self.is_plain:
            return self.slope(slope)
        with kernel.when(given.sweeps > 1), kernel.loop(0, given.dimension) as row:
            before[row] = slope[row * given.padded]
        self.slope(slope)
        with kernel.when(given.sweeps > 1), kernel.loop(0, given.dimension) as row:
            moved = abs(step * (slope[row * given.padded] - before[row]))
            change.value = change.value.maximum(moved / (abs(self.current[row * given.padded]) + given.scale[row]))

    def _evaluate(self, matrix: Cells) -> None:
        """The features and the Jacobian at the state in `matrix`."""
        kernel, given = self.kernel, self.given
        with kernel.loop(0, given.dimension) as row:
            given.point[row] = matrix[row * given.padded]
        kernel.call_kernel(given.evaluate, given.point.array, given.features.array)
        if self.mass:
            self._clear(given.mass, given.split * (given.split + 1))
            self._scatter(0, given.nmass, given.mass_pairs, given.mass_factors, given.mass)
            self.mass.accelerate()
        if self.has_jacobian:
            self._clear(given.jacobian, given.row_bounds[given.dimension + given.measured])
            self._scatter(0, given.njacobian, given.jacobian_pairs, given.jacobian_factors, given.jacobian)

    def _multiply(self, bounds: Array, rows: Value, matrix: Cells, product: Cells) -> None:
        """product = [0 | those rows of the Jacobian × the derivatives in `matrix`]."""
        kernel, given = self.kernel, self.given
        with kernel.loop(0, rows) as row:
            target, begin, end = product.at(row * given.padded), bounds[row], bounds[row + 1]
            if self.width > 1:
                with kernel.loop(0, given.padded, self.width) as column:
                    total = kernel.variable(0.0, self.width * self.lanes)
                    with kernel.loop(begin, end) as slot:
                        derivatives = matrix.load(given.slot_offsets[slot] + column, self.width)
                        total.value += repeated(given.jacobian[slot], self.width) * derivatives
                    target[column] = total.value
            target[0] = 0.0

    def _scatter(self, start: Value | int, stop: Value, pairs: Array, factors: Array, target: Cells) -> None:
        with self.kernel.loop(start, stop) as entry:
            place = pairs[2 * entry]
            target[place] = target[place] + factors[entry] * self.given.features[pairs[2 * entry + 1]]
