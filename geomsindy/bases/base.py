"""What every basis is, and its expansion into distinct terms."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

from sympy import Expr, Symbol

from geomsindy.bases.matching import distinct
from geomsindy.bases.state import State, variables
from geomsindy.checks import MAX_TERMS, call_text, is_frozen
from geomsindy.console import Printable
from geomsindy.symbolic.latex_names import latex_text
from geomsindy.symbolic.parsing import parse_expression


class AbstractBasis(Printable, ABC):
    """Base class of the libraries of candidate terms that a fit selects from.

    ``a + b`` joins two bases, ``a * b`` forms all products of their terms, and `without` removes terms.
    A new family is a frozen dataclass that defines `terms`; values, gradients and kernels follow from it.
    """

    @abstractmethod
    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        """The candidate terms, as SymPy expressions in `state`."""

    def count(self, state: Sequence[Symbol]) -> int:
        """An upper bound on the number of terms. Override it so that a huge basis is refused before it is built."""
        return len(list(self.terms(state)))

    def latex(self) -> str:
        """The basis in LaTeX, without math delimiters, with ``z`` for the state."""
        return latex_text(repr(self))

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"

    @cached_property
    def _is_frozen(self) -> bool:
        return is_frozen(self)

    # The composites subclass this class, so they are imported when they are first needed.

    def __add__(self, other: "AbstractBasis") -> "AbstractBasis":
        from geomsindy.bases.composition import CompoundBasis

        return CompoundBasis(self, other) if isinstance(other, AbstractBasis) else NotImplemented

    def __mul__(self, other: "AbstractBasis") -> "AbstractBasis":
        from geomsindy.bases.composition import ProductBasis

        return ProductBasis(self, other) if isinstance(other, AbstractBasis) else NotImplemented

    def without(self, *terms: str | Expr | Iterable[str | Expr]) -> "AbstractBasis":
        """This basis less `terms`, given as text in the data's names (``"x*y"``, ``"1"``) or as SymPy expressions."""
        from geomsindy.bases.composition import ReducedBasis

        return ReducedBasis(self, terms)


class BuiltInBasis(AbstractBasis):
    """A basis of this package, whose terms need no checking."""

    def __repr__(self) -> str:
        return call_text(self)


def basis_terms(basis: AbstractBasis, names: tuple[str, ...], extra_names: tuple[str, ...] = ()) -> tuple[Expr, ...]:
    """The distinct terms of `basis`, in plain symbols.

    Parameters
    ----------
    names
        The names of the state's components.
    extra_names
        The names of the inputs and of time, which a basis reaches by name only.
    """
    require_basis(basis)
    build = _cached_terms if keeps_its_terms(basis) else _cached_terms.__wrapped__
    return build(basis, tuple(names), tuple(extra_names))


def keeps_its_terms(option: object) -> bool:
    """False for a basis, or a dict of them, that holds a user's own class which might be changed in place."""
    if isinstance(option, Mapping):
        return all(map(keeps_its_terms, option.values()))
    return not isinstance(option, AbstractBasis) or option._is_frozen


@lru_cache(maxsize=64)
def _cached_terms(basis: AbstractBasis, names: tuple[str, ...], extra_names: tuple[str, ...]) -> tuple[Expr, ...]:
    return tuple(expand(basis, State(names, extra_names)))


def expand(basis: AbstractBasis, state: Sequence[Symbol]) -> list[Expr]:
    """The distinct terms of `basis` in `state`, refused before they are built if there are too many."""
    count = basis.count(state)
    if count > MAX_TERMS:
        size = f"{count:,}" if count < 10**18 else f"about 1e{round(math.log10(count))}"
        raise ValueError(
            f"The basis would form {size} terms for a state of dimension {len(state)}, over the limit of "
            f"{MAX_TERMS:,}. Lower its order, or apply it to fewer components with StateComponents([…])."
        )
    terms = basis.terms(state)
    if not isinstance(basis, BuiltInBasis):
        names = list(variables(state))
        terms = [parse_expression(term, names) for term in terms]
    return distinct(terms)


def require_basis(basis: object) -> None:
    """Raise unless `basis` is a basis."""
    if not isinstance(basis, AbstractBasis):
        raise TypeError(
            f"Expected a basis, such as CompoundBasis(polyorder=3), not {basis!r}. "
            "Put a list of expressions in CustomBasis([…])."
        )
