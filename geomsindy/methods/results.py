"""The models that `SINDy` and `HamiltonianSINDy` find."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from sympy import Add, Expr, Float

from geomsindy.arrays import Floats
from geomsindy.fitting.outcome import Diagnostics
from geomsindy.methods import report
from geomsindy.methods.report import Sum
from geomsindy.models import Model
from geomsindy.symbolic.poisson import hamilton_equations
from geomsindy.symbolic.sums import written_out

if TYPE_CHECKING:
    import pandas

Alternatives = Sequence["SparseResult"] | Callable[[], Sequence["SparseResult"]]


class SparseResult(Model):
    """A sparse model found from data.

    Attributes
    ----------
    method
        The method that found it.
    terms
        The SymPy terms of the library.
    coefficients, standard_errors
        Read-only arrays with a row for each term. A term that was left out or fixed has the standard error 0.
    diagnostics
        Convergence, noise, residuals and doubts; see `Diagnostics`.
    """

    names: tuple[str, ...]
    input_names: tuple[str, ...]

    def __init__(
        self,
        method: Any,
        names: tuple[str, ...],
        input_names: tuple[str, ...],
        terms: Sequence[Expr],
        coefficients: Floats,
        standard_errors: Floats,
        diagnostics: Diagnostics,
        alternatives: Alternatives = (),
    ) -> None:
        self.method, self.names, self.input_names, self.terms = method, names, input_names, list(terms)
        self.coefficients, self.standard_errors = coefficients, standard_errors
        self.diagnostics, self._alternatives = diagnostics, alternatives
        self._lock_arrays()

    @property
    def basis(self) -> Any:
        """The basis that was searched."""
        return self.method.basis

    @property
    def nterms(self) -> int:
        """The number of nonzero coefficients."""
        return sum(len(each.terms) for each in self.sums)

    @property
    def error(self) -> float:
        """The root-mean-square residual, as a share of the size of the data."""
        return self.diagnostics.error

    @property
    def alternatives(self) -> list["SparseResult"]:
        """The best models with up to three terms fewer or more, smallest first. They are fitted on first use."""
        if callable(self._alternatives):
            self._alternatives = sorted(self._alternatives(), key=lambda other: other.nterms)
        return list(self._alternatives)

    @property
    def sums(self) -> list[Sum]:
        """The nonzero terms of each line of the model."""
        raise NotImplementedError

    def latex(self) -> str:
        """The model as LaTeX, without math delimiters."""
        return report.latex(self.sums)

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each nonzero term: ``equation``, ``term``, ``coefficient`` and ``standard_error``."""
        return report.frame(self.sums)

    def __repr__(self) -> str:
        return report.text(self.sums, self.diagnostics)

    def _repr_latex_(self) -> str:
        return report.notebook(self.latex(), report.remarks(self.diagnostics))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock_arrays()  # NumPy unpickles them writable.

    def _lock_arrays(self) -> None:
        self.coefficients.flags.writeable = self.standard_errors.flags.writeable = False

    def __getstate__(self) -> dict[str, Any]:
        # The recipe for the alternatives holds the training data and compiled code.
        return super().__getstate__() | {"_alternatives": self.alternatives}


class SINDyResult(SparseResult):
    """The equations that `SINDy` found. `coefficients` has shape (terms, d)."""

    hamiltonian = None
    conservative = False

    @cached_property
    def sums(self) -> list[Sum]:
        columns = zip(self.names, self.coefficients.T, self.standard_errors.T, strict=True)
        return [Sum.of("rate", name, self.terms, values, errors, self.names) for name, values, errors in columns]

    @cached_property
    def equations(self) -> dict[str, Expr]:
        """The SymPy right-hand side for each state, at full precision."""
        return {each.name: _expression(each) for each in self.sums}


class Forces(NamedTuple):
    """Non-conservative terms. The arrays have a row for each term and a column for each momentum."""

    terms: Sequence[Expr]
    coefficients: Floats
    standard_errors: Floats


class HamiltonianSINDyResult(SparseResult):
    """The Hamiltonian that `HamiltonianSINDy` found. `coefficients` is a vector.

    Attributes
    ----------
    forces
        The `terms`, `coefficients` and `standard_errors` of the non-conservative forces.
    """

    def __init__(self, *arguments: Any, forces: Forces) -> None:
        self.forces = forces
        super().__init__(*arguments)

    def _lock_arrays(self) -> None:
        super()._lock_arrays()
        self.forces.coefficients.flags.writeable = self.forces.standard_errors.flags.writeable = False

    @property
    def degreesoffreedom(self) -> int:
        """The number of positions."""
        return len(self.names) // 2

    @property
    def conservative(self) -> bool:
        """Whether no force was found, so that the equations are exactly Hamilton's."""
        return not self.forces.coefficients.any()

    @cached_property
    def sums(self) -> list[Sum]:
        terms, coefficients, errors = self.forces
        columns = zip(self.names[self.degreesoffreedom :], coefficients.T, errors.T, strict=True)
        forces = [
            Sum.of("force", name, terms, values, own, self.names) for name, values, own in columns if values.any()
        ]
        return [Sum.of("energy", "H", self.terms, self.coefficients, self.standard_errors, self.names), *forces]

    @cached_property
    def hamiltonian(self) -> Expr:
        """The SymPy Hamiltonian, at full precision."""
        return _expression(self.sums[0])

    @cached_property
    def equations(self) -> dict[str, Expr]:
        """The SymPy right-hand side for each state: Hamilton's equations, plus any forces."""
        equations = hamilton_equations(self.hamiltonian, self.names)
        return equations | {force.name: equations[force.name] + _expression(force) for force in self.sums[1:]}


def _expression(line: Sum) -> Expr:
    return Add(*(Float(value) * written_out(term) for value, term in zip(line.coefficients, line.terms, strict=True)))
