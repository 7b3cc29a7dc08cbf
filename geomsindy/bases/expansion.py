"""The terms of a basis in a caller's own symbols."""

from collections.abc import Sequence

from sympy import Dummy, Expr, Mul, Symbol

from geomsindy.bases.base import AbstractBasis, basis_terms
from geomsindy.bases.composition import hamiltonian_basis
from geomsindy.bases.polynomial import PolynomialBasis
from geomsindy.bases.state import State, select
from geomsindy.checks import as_tuple, whole_number
from geomsindy.symbolic.sums import written_out


def basis_functions(basis: AbstractBasis, z: Sequence[Symbol | str]) -> list[Expr]:
    """The terms of `basis` as SymPy expressions.

    Parameters
    ----------
    z
        The state: SymPy symbols, with or without assumptions, or names.
    """
    state = _symbols(z)
    own = {Symbol(symbol.name): symbol for symbol in state if symbol != Symbol(symbol.name)}
    return [written_out(term).xreplace(own) for term in basis_terms(basis, tuple(symbol.name for symbol in state))]


def strip_constants(basis: AbstractBasis, z: Sequence[Symbol | str]) -> list[Expr]:
    """`basis_functions` without the terms whose gradient is identically zero, which no Hamiltonian fit can see."""
    return [term for term in basis_functions(basis, z) if _varies(term)]


def hamiltonian_poly(z: Sequence[Symbol | str], order: int, *inds: int) -> list[Expr]:
    """All monomials of degree exactly `order` in `z`, in the order of `PolynomialBasis`.

    With `inds`, only those that start with the factors ``z[i]`` for each of them, and go on from the last.
    """
    state = _symbols(z)
    indices = [whole_number(index, "An index") for index in inds]
    start = Mul(*(select(state, [index])[0] for index in indices))
    rest = PolynomialBasis(whole_number(order, "order", least=len(indices)) - len(indices))
    return [start * monomial for monomial in basis_functions(rest, state[indices[-1] if indices else 0 :])]


def calculate_nparams(d: int, polyorder: int, trig_wave_num: int) -> int:
    """The number of terms of ``hamiltonian_basis(polyorder, trig_wave_num)`` for `d` degrees of freedom."""
    state = State(f"z{j}" for j in range(2 * whole_number(d, "d", least=1)))
    return hamiltonian_basis(polyorder, trig_wave_num).count(state) if polyorder or trig_wave_num else 0


def _symbols(z: Sequence[Symbol | str]) -> list[Symbol]:
    items = as_tuple(list(z) if hasattr(z, "shape") else z, "z")  # a SymPy Matrix is not an Iterable
    if not all(isinstance(item, Symbol | str) for item in items):
        raise TypeError(f"z must hold SymPy symbols or names, not {z!r}. For numbers, use evaluate(data, basis).")
    state = [Symbol(item) if isinstance(item, str) else item for item in items]
    if len({symbol.name for symbol in state}) < len(state):
        raise ValueError(f"z has a name twice: {state}. Give each component its own.")
    return state


def _varies(term: Expr) -> bool:
    real = {symbol: Dummy(real=True) for symbol in term.free_symbols}
    return any(term.xreplace(real).diff(symbol) != 0 for symbol in real.values())
