"""One set of terms fitted to the rows: its coefficients by least squares, and its constants by variable projection."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.forms.rows import Rows
from geomsindy.fitting.forms.terms import KNOWN, TermGroup
from geomsindy.regression.dense import lapack, triangular_factor

# A unit column nearer than this to the span of the others adds nothing that could be printed.
DEPENDENT = 1e-7
_ITERATIONS = 30
_KEPT_VALUES = 1 << 20
# A step that is predicted to lower the criterion by less than this is not taken.
_SETTLED = 0.05
# A model is refined as long as so many more steps like its last could make it good enough.
_PATIENCE = 3
_DAMPINGS = (1e-12, 1e-5, 1e-3, 0.03, 1.0, 30.0)


class Part(NamedTuple):
    """Some `members` of a `group`, at one value of its `constants`."""

    group: TermGroup
    members: tuple[int, ...]
    constants: Floats

    @property
    def sought(self) -> tuple[int, ...]:
        """The members whose coefficients are sought. `KNOWN` comes before them."""
        return self.members[self.members[0] == KNOWN :]


class Problem:
    """The `rows`, and the columns and `prices` of the `plain` terms, which hold no constant.

    If only some are `needed`, the others' columns are not worked out.
    """

    def __init__(self, rows: Rows, plain: TermGroup, needed: Sequence[int] | None = None) -> None:
        self.rows, self.plain, self.prices = rows, plain, plain.prices
        if needed is None:
            self.columns = plain.grid_columns(rows)[:, 0]
        else:
            self.columns = np.zeros((len(plain.fields), len(rows.target)))
            self.columns[list(needed)] = plain.columns(rows, tuple(needed), np.zeros(0))
        # The first so many plain terms are simple ones, such as monomials, which have a quota of their own.
        self.simple, self.evaluations = len(self.prices), 0
        self._kept: dict[Hashable, Floats] = {}

    def price(self, plain: Sequence[int], parts: Sequence[Part]) -> float:
        """What a model with these terms adds to the criterion."""
        shaped = sum(part.group.price + sum(part.group.prices[m] for m in part.sought) for part in parts)
        return float(sum(self.prices[term] for term in plain) + shaped)

    def is_simple(self, plain: Sequence[int], parts: Sequence[Part]) -> bool:
        """Whether all of these terms that are sought are simple ones."""
        return max(plain, default=0) < max(self.simple, 1) and not any(part.sought for part in parts)

    def form(self, plain: Sequence[int], parts: Sequence[Part] = ()) -> "Form | None":
        """The best coefficients at the given constants. None if a term is not finite, or repeats the others."""
        self.evaluations += 1
        terms, slopes, target = [self.columns[list(plain)]], [], self.rows.target
        for group, members, constants in parts:
            columns, known = self._columns_of(group, members, constants), members[0] == KNOWN
            target = target - columns[0] if known else target
            terms.append(columns[known : len(members)])
            slopes.append(columns[len(members) :])
        matrix = np.concatenate([*terms, *slopes, target[None]])
        lengths, count = np.sqrt(np.einsum("ij,ij->i", matrix, matrix)), sum(map(len, terms))
        if not math.isfinite(lengths.sum()) or count + sum(len(part.constants) for part in parts) >= len(target):
            return None
        factor = triangular_factor(matrix.T)
        if count and not (np.abs(factor.diagonal()[:count]) > DEPENDENT * lengths[:count]).all():
            return None
        return Form(self, tuple(plain), tuple(parts), matrix, factor, count)

    def _columns_of(self, group: TermGroup, members: tuple[int, ...], constants: Floats) -> Floats:
        """The neighbours of a model share most of their parts, so the latest columns are kept."""
        key = (group, members, constants.tobytes())
        columns = self._kept.pop(key, None)
        self._kept[key] = columns = group.columns(self.rows, members, constants) if columns is None else columns
        if len(self._kept) > 1 + _KEPT_VALUES // columns.size:
            del self._kept[next(iter(self._kept))]
        return columns

    def refine(
        self, form: "Form", bar: float = math.inf, tolerance: float = _SETTLED, steps: int | None = None
    ) -> "Form":
        """Levenberg–Marquardt on the constants. It gives up once the criterion is not on its way below `bar`."""
        level, gain = 0, 0.0
        for _ in range((steps or _ITERATIONS) if form.constants.size else 0):
            if (
                form.criterion - form.promise < tolerance
                or form.promise - _PATIENCE * (gain or form.criterion - form.promise) > bar
            ):
                break
            for level in range(max(level - 1, 0), len(_DAMPINGS)):  # noqa: B020
                moved = self.form(form.plain, form.parts_at(form.step(_DAMPINGS[level])[0]))
                if moved is not None and moved.misfit < form.misfit:
                    break
            else:
                break
            form, gain = moved, form.criterion - moved.criterion
            if gain < tolerance:
                break
        return form


class Form:
    """A model: the numbers of its `plain` terms, its `parts`, and the `coefficients` of both in that order.

    The rows of `matrix` are the columns of the `count` terms, their slopes and the target, and `factor` is its R.
    """

    def __init__(
        self,
        problem: Problem,
        plain: tuple[int, ...],
        parts: tuple[Part, ...],
        matrix: Floats,
        factor: Floats,
        count: int,
    ) -> None:
        self.problem, self.plain, self.parts, self.count = problem, plain, parts, count
        self._matrix, self._factor = matrix, factor
        rest = factor[count:, -1]
        self.misfit, self.price = float(rest @ rest), problem.price(plain, parts)
        self.criterion = problem.rows.deviance(self.misfit) + self.price
        self.constants = np.concatenate([part.constants for part in parts]) if parts else np.zeros(0)
        self.size = count + len(self.constants)

    @cached_property
    def coefficients(self) -> Floats:
        """Of the plain terms, and then of each part's members."""
        count = self.count
        return lapack().dtrtrs(self._factor[:count, :count], self._factor[:count, -1])[0] if count else np.zeros(0)

    @cached_property
    def promise(self) -> float:
        """The criterion that one step of the constants is predicted to reach."""
        if not self.constants.size:
            return self.criterion
        return self.problem.rows.deviance(min(self.step(_DAMPINGS[0])[1], self.misfit)) + self.price

    @property
    def is_simple(self) -> bool:
        """Whether all the terms that were sought are simple ones."""
        return self.problem.is_simple(self.plain, self.parts)

    @property
    def target(self) -> Floats:
        """The rows' target, less the terms with known coefficients."""
        return self._matrix[-1]

    @property
    def residual(self) -> Floats:
        """What the model leaves of the target."""
        return self.target - self.coefficients @ self._matrix[: self.count]

    @property
    def jacobian(self) -> Floats:
        """The (rows, size) derivatives of the model by its coefficients and then its constants."""
        return np.concatenate([self._matrix[: self.count], self._mixture.T @ self._matrix[self.count : -1]]).T

    def without_part(self, part: Part) -> tuple[Floats, Floats]:
        """The columns of `jacobian` that belong to the other terms, and the target less only their known terms."""
        owners = [None] * len(self.plain) + [own for own in self.parts for _ in own.sought]
        owners += [own for own in self.parts for _ in own.constants]
        target = self.target
        if KNOWN in part.members:
            target = target + part.group.columns(self.problem.rows, (KNOWN,), part.constants, False)[0]
        return self.jacobian[:, [owner is not part for owner in owners]], target

    def field(self, arguments: list[Any]) -> Floats:
        """The model's (equations, n) rates at other `arguments`."""
        count, equations = len(arguments[0]), len(self.problem.rows.whiteners)
        rows = Rows(arguments, None, [np.ones(count)] * equations, np.zeros(equations * count), 0.0, 1.0)
        parts, weights = [Part(self.problem.plain, self.plain, np.zeros(0)), *self.parts], iter(self.coefficients)
        total = rows.target
        for group, members, constants in parts:
            factors = np.array([1.0 if member == KNOWN else next(weights) for member in members])
            total = total + factors @ group.columns(rows, members, constants, slopes=False)
        return total.reshape(equations, count)

    def parts_at(self, constants: Floats) -> list[Part]:
        """The parts, with other values for all their `constants`."""
        parts, first = [], 0
        for group, members, own in self.parts:
            parts.append(Part(group, members, constants[first : first + len(own)]))
            first += len(own)
        return parts

    def step(self, damping: float) -> tuple[Floats, float]:
        """The constants after a damped Gauss–Newton step within their bounds, and the misfit that it predicts."""
        slopes, lengths, gram, gradient, low, high, reach = self._linearised
        change = lapack().dposv(gram + damping * np.eye(len(gram)), gradient)[1] / lengths
        change /= max((np.abs(change) / reach).max(), 1.0)
        constants = np.minimum(np.maximum(self.constants + change, low), high)
        rest = self._factor[self.count :, -1] - slopes @ (constants - self.constants)
        return constants, float(rest @ rest)

    @cached_property
    def _mixture(self) -> Floats:
        """The (slopes, constants) weights with which each term's slopes add up to the model's."""
        mixture = np.zeros((len(self._matrix) - self.count - 1, len(self.constants)))
        coefficients, row, column = iter(self.coefficients[len(self.plain) :].tolist()), 0, 0
        for _, members, constants in self.parts:
            for member in members:
                weight = 1.0 if member == KNOWN else next(coefficients)
                for offset in range(len(constants)):
                    mixture[row + offset, column + offset] = weight
                row += len(constants)
            column += len(constants)
        return mixture

    @cached_property
    def _linearised(self) -> tuple[Floats, ...]:
        slopes = self._factor[self.count :, self.count : -1] @ self._mixture
        low, high, widths = (
            np.concatenate(own) for own in zip(*((g.low, g.high, g.widths) for g, _, _ in self.parts), strict=True)
        )
        lengths = np.sqrt(np.einsum("ij,ij->j", slopes, slopes)) + 1e-300
        gradient = self._factor[self.count :, -1] @ slopes
        # A constant that pushes against its bound stays there.
        units = slopes / lengths * np.where(gradient > 0, self.constants < high, self.constants > low)
        reach = np.abs(self.constants) + widths + 1e-300
        return slopes, lengths, units.T @ units, self._factor[self.count :, -1] @ units, low, high, reach
