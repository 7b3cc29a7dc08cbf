"""Derivatives of real SymPy expressions."""

from collections.abc import Sequence

import sympy
from sympy import Expr, Symbol

_KINKS = (sympy.Abs, sympy.sign, sympy.Heaviside)


def hamilton_equations(hamiltonian: Expr, names: Sequence[str]) -> dict[str, Expr]:
    """The right-hand sides q̇ = ∂H/∂p and ṗ = −∂H/∂q, for `names` that list the positions and then the momenta."""
    if len(names) % 2:
        raise ValueError(f"A phase space has as many momenta as positions, but {list(names)} has an odd dimension.")
    symbols = [Symbol(name) for name in names]
    parts: dict[Symbol, list[Expr]] = {symbol: [] for symbol in symbols}
    for term in sympy.Add.make_args(hamiltonian):
        for symbol in term.free_symbols & parts.keys():
            parts[symbol].append(real_derivative(term, symbol))
    gradient = [sympy.Add(*parts[symbol]) for symbol in symbols]
    half = len(names) // 2
    return dict(zip(names, [*gradient[half:], *(-slope for slope in gradient[:half])], strict=True))


def real_derivative(term: Expr, symbol: Symbol) -> Expr:
    """The derivative for real symbols, away from any jump."""
    if not term.has(*_KINKS):
        return term.diff(symbol)
    # SymPy takes plain symbols as complex, so the chain rule through a kink is applied here.
    kink = min(term.atoms(*_KINKS), key=lambda atom: (-sympy.count_ops(atom), str(atom)))
    stand_in = sympy.Dummy()
    outer = term.xreplace({kink: stand_in})
    slope = real_derivative(outer, symbol)
    if isinstance(kink, sympy.Abs):
        slope += real_derivative(outer, stand_in) * sympy.sign(kink.args[0]) * real_derivative(kink.args[0], symbol)
    return slope.xreplace({stand_in: kink})
