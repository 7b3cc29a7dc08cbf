"""What every fit of a structure gives: sums of terms with their uncertainty, to print, sample and save."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sympy import Add, Expr, Float, Symbol, Tuple

from geomsindy.arrays import Floats
from geomsindy.checks import finite_number, whole_number
from geomsindy.console import Printable
from geomsindy.errors import warn_of
from geomsindy.fitting.constants import Constants
from geomsindy.fitting.outcome import Diagnostics, Fit
from geomsindy.integrators.drives import Hold
from geomsindy.methods import report, uncertainty
from geomsindy.methods.report import Sum
from geomsindy.structures import Line, Structure, Table
from geomsindy.symbolic.sums import written_out
from geomsindy.threads import serial_blas

if TYPE_CHECKING:
    import pandas

# The starts of more runs than this, as of pairs of states, would amount to the data itself.
_MOST_STARTS = 1000


@dataclass(eq=False, repr=False, kw_only=True)
class Result(Printable):
    """A model found from data.

    Attributes
    ----------
    method
        The method that found it.
    terms
        The SymPy terms of the library.
    coefficients, standard_errors
        Read-only arrays with a row for each term. A term that was left out or fixed has the standard error 0.
    constants, constant_errors
        The named constants and their standard errors. One with a value for each run is an array.
    starts
        By state, its fitted value at the start of each run. Empty for `TrainingData`, and beyond 1,000 runs.
    diagnostics
        Convergence, noise, residuals and doubts; see `Diagnostics`.
    """

    method: Any
    names: tuple[str, ...]
    input_names: tuple[str, ...]
    # The labels, and for each table its (terms, lines) coefficients and standard errors.
    tables: tuple[Table, ...]
    arrays: tuple[Floats, ...]
    errors: tuple[Floats, ...]
    diagnostics: Diagnostics
    constants: Mapping[str, Any] = field(default_factory=dict)
    constant_errors: Mapping[str, Any] = field(default_factory=dict)
    symbolic_outputs: Mapping[str, Expr] = field(default_factory=dict)
    starts: Mapping[str, Floats] = field(default_factory=dict)
    holds: Mapping[str, Hold] = field(default_factory=dict)
    # Whatever else a subclass needs: numbers, text, expressions, arrays, and tuples and dicts of those.
    extras: Mapping[str, Any] = field(default_factory=dict)
    # These two are worked out on first use. The correlations are None if they were lost.
    lazy_correlations: uncertainty.Blocks | Callable[[], uncertainty.Blocks] | None = ()
    lazy_alternatives: Sequence[Any] | Callable[[], Sequence[Any]] = ()

    # Whether the first table has one line, whose coefficients are a vector.
    has_one_sum: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for array in (*self.arrays, *self.errors, *self.starts.values()):
            array.flags.writeable = False

    @classmethod
    def of(cls, method: Any, structure: Structure, fit: Fit, constants: Constants | None = None, **extras: Any) -> Self:
        """The result of a `fit` of the free candidates of `structure`, and of the sought `constants`."""
        variables, starts = structure.variables, fit.starts
        values = np.concatenate([fit.coefficients, list(structure.fixed.values())])
        arrays, named, errors = tuple(structure.arrays(values)), {}, {}
        if constants and constants.names:
            named = dict(zip(constants.names, constants.by_run(fit.constants)[0].tolist(), strict=True))
            named |= constants.named(fit.constants)
            errors = dict.fromkeys(named, 0.0) | constants.named(fit.constant_errors)

        def alternatives() -> list[Self]:
            with serial_blas():
                return [cls.of(method, structure, other, constants, **extras) for other in fit.alternatives()]

        return cls(
            method=method,
            names=variables.names,
            input_names=variables.inputs,
            tables=structure.tables,
            arrays=arrays,
            errors=tuple(structure.arrays(fit.standard_errors)),
            diagnostics=fit.diagnostics,
            constants=named,
            constant_errors=errors,
            symbolic_outputs=dict(variables.outputs),
            starts={}
            if starts is None or len(starts) > _MOST_STARTS
            else dict(zip(variables.names, starts.T, strict=True)),
            holds={name: hold for name, hold in fit.holds.items() if name in variables.inputs},
            extras=extras,
            lazy_correlations=partial(uncertainty.correlations_of, structure, fit, constants, named),
            lazy_alternatives=alternatives,
        )

    @classmethod
    def required_lines(cls, names: tuple[str, ...]) -> list[list[Line]] | None:
        """The lines of each table for the states `names`, if they follow from those. A file is held to them."""
        return None

    @cached_property
    def terms(self) -> list[Expr]:
        return list(self.tables[0].terms) if self.tables else []

    @property
    def coefficients(self) -> Floats:
        return self._first(self.arrays)

    @property
    def standard_errors(self) -> Floats:
        return self._first(self.errors)

    @property
    def basis(self) -> Any:
        """The basis that was searched."""
        return self.method.basis

    @property
    def nterms(self) -> int:
        """The number of nonzero coefficients."""
        return sum(int(np.count_nonzero(array)) for array in self.arrays)

    @property
    def error(self) -> float:
        """The root-mean-square residual, as a share of the size of the data."""
        return self.diagnostics.error

    @property
    def alternatives(self) -> list[Self]:
        """The best models with up to three terms fewer or more, smallest first. They are fitted on first use."""
        if callable(self.lazy_alternatives):
            self.lazy_alternatives = sorted(self.lazy_alternatives(), key=lambda other: other.nterms)
        return list(self.lazy_alternatives)

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        """What each column of the data measures, with the constants' values. Empty if the columns are the states."""
        return {name: self.valued(output) for name, output in self.symbolic_outputs.items()}

    @cached_property
    def sums(self) -> list[Sum]:
        """The nonzero terms of each line of the model. A force that has none is left out."""
        sums = (
            Sum.of(kind, name, table.terms, array[:, column], errors[:, column], self.names)
            for table, array, errors in zip(self.tables, self.arrays, self.errors, strict=True)
            for column, (kind, name) in enumerate(table.lines)
        )
        return [each for each in sums if each.terms or each.kind != "force"]

    def expressions(self, kind: str) -> dict[str, Expr]:
        """The SymPy sum of each line of this `kind`, by its name, at full precision."""
        return {
            line.name: self.valued(
                Add(*(self._factor(line, i) * written_out(term) for i, term in enumerate(line.terms)))
            )
            for line in self.sums
            if line.kind == kind
        }

    def valued(self, expr: Expr) -> Expr:
        """`expr` with the value of each constant that all runs share."""
        values = {Symbol(name): Float(value) for name, value in self.constants.items() if np.ndim(value) == 0}
        return expr.xreplace(values) if values else expr

    def with_constants(self, /, **values: float) -> Self:
        """This model with other values of some constants, which then count as known."""
        if unknown := [name for name in values if name not in self.constants]:
            raise ValueError(f"{unknown[0]!r} is not one of the constants {list(self.constants)}. Use one of those.")
        given = {name: finite_number(value, f"The constant {name!r}") for name, value in values.items()}
        return self._with_constants(given, dict.fromkeys(given, 0.0), dict.fromkeys(given))

    def for_run(self, run: int) -> Self:
        """This model with the constants and the start of one run, by its number."""
        own = [name for name, value in self.constants.items() if np.ndim(value)]
        count = max(map(np.size, [*self.constants.values(), *self.starts.values()]), default=1)
        run = whole_number(run, "run")
        if run >= count:
            raise ValueError(f"run is {run}, but the fit had the runs 0 to {count - 1}.")
        values, errors = (
            {name: float(each[name][run]) for name in own} for each in (self.constants, self.constant_errors)
        )
        model = self._with_constants(values, errors, dict.fromkeys(own, run))
        return replace(model, starts={name: start[[run]] for name, start in self.starts.items()})

    @property
    def covariance(self) -> Floats:
        """The covariance of the nonzero coefficients and the constants, in the order of the rows of `to_frame`."""
        return uncertainty.covariance(self._known_correlations(), self._flat(self.errors, self.constant_errors))

    def sample(self, n: int, seed: int = 0) -> list[Self]:
        """`n` models with these terms, drawn from `covariance`. A constant is kept within its bounds."""
        errors, random = self._flat(self.errors, self.constant_errors), np.random.default_rng(seed)
        changes = uncertainty.draw(self._known_correlations(), errors, whole_number(n, "n"), random)
        return list(map(self._with_numbers, self._flat(self.arrays, self.constants) + changes))

    def latex(self) -> str:
        """The model as LaTeX, without math delimiters."""
        return report.latex(self._formulas(), self._printed_constants())

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each nonzero term: ``equation``, ``term``, ``coefficient`` and ``standard_error``.

        The constants follow, as the terms of the equation ``"constant"``.
        """
        return report.frame(self.sums, self._constant_rows())

    def __repr__(self) -> str:
        return report.text(self._formulas(), self.sums, self._printed_constants(), self._remarks())

    def _repr_latex_(self) -> str:
        return report.notebook(self.latex(), self._remarks())

    def __getstate__(self) -> dict[str, Any]:
        # The recipe for the alternatives holds the training data and compiled code.
        done = {"lazy_alternatives": self.alternatives, "lazy_correlations": self.correlations}
        return {part.name: getattr(self, part.name) for part in fields(self)} | done

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # NumPy unpickles arrays writable.

    @property
    def correlations(self) -> uncertainty.Blocks | None:
        """Independent blocks, whose members are rows of `to_frame`."""
        if callable(self.lazy_correlations):
            self.lazy_correlations = self.lazy_correlations()
        return self.lazy_correlations

    def _known_correlations(self) -> uncertainty.Blocks:
        if self.correlations is None:
            warn_of(
                "This model's file holds no correlations, since it is in format 1 or they were too many. Its numbers "
                "are taken to be independent, which can overstate the spread of a prediction. Fit it again to get them."
            )
        return self.correlations or ()

    def _first(self, arrays: tuple[Floats, ...]) -> Floats:
        return np.zeros(0) if not arrays else arrays[0][:, 0] if self.has_one_sum else arrays[0]

    def _factor(self, line: Sum, index: int) -> Expr:
        return Float(line.coefficients[index])

    def _formulas(self) -> list[Sum | report.Formula]:
        outputs = [("output", name, side) for name, side in self.symbolic_outputs.items() if side != Symbol(name)]
        return [*self.sums, *(report.Formula(*line, (*self.constants, *self.names)) for line in outputs)]

    def _constant_rows(self) -> list[report.Constant]:
        return report.constant_rows(self.constants, self.constant_errors)

    def _printed_constants(self) -> list[report.Constant]:
        """A constant whose terms were all left out has no meaning, and no error."""
        if not self.constants:
            return []
        kept = [*(term for line in self.sums for term in line.terms), *self.symbolic_outputs.values()]
        offered = [term for table in self.tables for term in table.terms]
        idle = {str(symbol) for symbol in Tuple(*offered).free_symbols - Tuple(*kept).free_symbols}
        return [row for row in self._constant_rows() if row.name not in idle or row.error]

    def _remarks(self) -> list[str]:
        """Starts are shown if one is of a hidden state, or the point of the fit."""
        seen = {name for column in self.symbolic_outputs for name in (column, f"{column}_dot")}
        hidden = self.symbolic_outputs and not seen >= set(self.names)
        return report.start_remarks(self.starts if hidden or not self.tables else {}) + report.remarks(self.diagnostics)

    def _flat(self, arrays: Sequence[Floats], named: Mapping[str, Any]) -> Floats:
        """The numbers that go with the rows of `to_frame`."""
        parts = [array.T[own.T != 0] for array, own in zip(arrays, self.arrays, strict=True)]
        return np.concatenate([np.zeros(0), *parts, *map(np.ravel, named.values())])

    def _with_numbers(self, numbers: Floats) -> Self:
        """The inverse of `_flat`."""
        sizes: list[Any] = [*map(np.count_nonzero, self.arrays), *map(np.size, self.constants.values())]
        parts = iter(np.split(numbers, np.cumsum(sizes, dtype=np.intp)))
        arrays, constants = tuple(map(np.zeros_like, self.arrays)), {}
        for array, own in zip(arrays, self.arrays, strict=True):
            array.T[own.T != 0] = next(parts)
        for (name, value), part in zip(self.constants.items(), parts, strict=False):
            if np.any(self.constant_errors[name]) and name in self.method.unknowns:
                part = part.clip(*self.method.unknowns[name].bounds)
            constants[name] = part if np.ndim(value) else float(part[0])
        return replace(self, arrays=arrays, constants=constants, lazy_alternatives=())

    def _with_constants(self, values: dict[str, float], errors: dict[str, float], runs: dict[str, Any]) -> Self:
        """`runs` says for each constant in `values` which of its numbers remains, or None."""
        places, place = [np.arange(self.nterms)], self.nterms
        for name, value in self.constants.items():
            own = place + np.arange(np.size(value))
            places.append(own if name not in runs else np.where(np.arange(len(own)) == runs[name], place, -1))
            place += 1 if name in runs else len(own)
        blocks = self.correlations and uncertainty.renumbered(self.correlations, np.concatenate(places))
        constants, errors = {**self.constants, **values}, {**self.constant_errors, **errors}
        return replace(
            self, constants=constants, constant_errors=errors, lazy_correlations=blocks, lazy_alternatives=()
        )
