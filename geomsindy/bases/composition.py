"""Bases made of other bases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sympy import Expr, Symbol

from geomsindy.bases.base import AbstractBasis, BuiltInBasis, expand, require_basis
from geomsindy.bases.families import TrigonometricBasis
from geomsindy.bases.matching import distinct, find_term
from geomsindy.bases.polynomial import PolynomialBasis
from geomsindy.bases.state import variables
from geomsindy.checks import as_tuple, set_field, whole_number
from geomsindy.symbolic.functions import MAX_EXACT_EXPONENT
from geomsindy.symbolic.latex_names import latex_text
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import latex_expression

_DEFAULT_POLYORDER = 5


@dataclass(frozen=True, repr=False, init=False)
class CompoundBasis(BuiltInBasis):
    """The terms of several bases in order, each kept once. ``a + b`` builds one.

    Parameters
    ----------
    *bases
        The bases to join. Without any, the keywords build the usual library.
    polyorder
        The constant and all monomials up to this degree, 5 by default.
    trigonometric
        Sines and cosines up to this wavenumber follow them.
    """

    bases: tuple[AbstractBasis, ...]

    def __init__(self, *bases: AbstractBasis, polyorder: int | None = None, trigonometric: int = 0) -> None:
        if not bases:
            bases = _standard_bases(0, _DEFAULT_POLYORDER if polyorder is None else polyorder, trigonometric)
        elif polyorder is not None or trigonometric:
            raise TypeError("Give CompoundBasis either bases or polyorder and trigonometric. Join the two with +.")
        parts: list[AbstractBasis] = []
        for basis in bases:
            require_basis(basis)
            parts.extend(basis.bases if isinstance(basis, CompoundBasis) else [basis])
        set_field(self, "bases", tuple(parts))

    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        return distinct(term for basis in self.bases for term in expand(basis, state))

    def count(self, state: Sequence[Symbol]) -> int:
        return sum(basis.count(state) for basis in self.bases)

    def __repr__(self) -> str:
        return " ⊕ ".join(map(repr, self.bases))

    def latex(self) -> str:
        return r" \oplus ".join(basis.latex() for basis in self.bases)


@dataclass(frozen=True, repr=False)
class ProductBasis(BuiltInBasis):
    """Every term of `left` times every term of `right`, with `left` outermost. ``a * b`` builds one."""

    left: AbstractBasis
    right: AbstractBasis

    def __post_init__(self) -> None:
        require_basis(self.left)
        require_basis(self.right)

    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        right = expand(self.right, state)
        return distinct(a * b for a in expand(self.left, state) for b in right)

    def count(self, state: Sequence[Symbol]) -> int:
        return self.left.count(state) * self.right.count(state)

    def __repr__(self) -> str:
        return f"{_operand(self.left)} ⊗ {_operand(self.right)}"

    def latex(self) -> str:
        return rf"{_latex_operand(self.left)} \otimes {_latex_operand(self.right)}"


@dataclass(frozen=True, repr=False)
class ReducedBasis(BuiltInBasis):
    """The terms of `basis` other than those `removed`. ``basis.without(…)`` builds one."""

    basis: AbstractBasis
    removed: Sequence[Any]

    def __post_init__(self) -> None:
        require_basis(self.basis)
        label = "The list of terms to remove"
        given = [term for group in as_tuple(self.removed, label) for term in as_tuple(group, label)]
        set_field(self, "removed", tuple(term if isinstance(term, str) else parse_expression(term) for term in given))

    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        terms = expand(self.basis, state)
        positions = {find_term(terms, term, list(variables(state))) for term in self.removed}
        return [term for position, term in enumerate(terms) if position not in positions]

    def count(self, state: Sequence[Symbol]) -> int:
        return self.basis.count(state)

    def __repr__(self) -> str:
        return f"{_operand(self.basis)}.without({', '.join(map(repr, self.removed))})"

    def latex(self) -> str:
        removed = (latex_text(term) if isinstance(term, str) else latex_expression(term) for term in self.removed)
        return rf"{_latex_operand(self.basis)} \setminus \left\{{{', '.join(removed)}\right\}}"


def hamiltonian_basis(polyorder: int = 3, trigonometric: int = 0) -> CompoundBasis:
    """The usual library for a Hamiltonian. It has no constant, which would not affect the motion.

    Parameters
    ----------
    polyorder
        All monomials of degree 1 up to this.
    trigonometric
        Sines and cosines up to this wavenumber follow them.
    """
    bases = _standard_bases(1, polyorder, trigonometric)
    if not bases:
        raise ValueError("polyorder and trigonometric are both 0, which leaves no term. Raise one of them.")
    return CompoundBasis(*bases)


def _standard_bases(lowest: int, polyorder: int, trigonometric: int) -> tuple[AbstractBasis, ...]:
    degrees = range(lowest, whole_number(polyorder, "polyorder", most=MAX_EXACT_EXPONENT) + 1)
    waves = [TrigonometricBasis(trigonometric)] if whole_number(trigonometric, "trigonometric") else []
    return (*map(PolynomialBasis, degrees), *waves)


def _operand(basis: AbstractBasis) -> str:
    return f"({basis!r})" if isinstance(basis, CompoundBasis | ProductBasis) else repr(basis)


def _latex_operand(basis: AbstractBasis) -> str:
    composite = isinstance(basis, CompoundBasis | ProductBasis | ReducedBasis)
    return rf"\left({basis.latex()}\right)" if composite else basis.latex()
