"""Derivatives of real SymPy expressions."""

from collections.abc import Sequence

import sympy
from sympy import Expr, Symbol

from geomsindy.symbolic.sums import written_out

_KINKS = (sympy.Abs, sympy.sign, sympy.Heaviside)


def real_gradient(expr: Expr, symbols: Sequence[Symbol]) -> list[Expr]:
    """`real_derivative` by each of `symbols`."""
    parts: dict[Symbol, list[Expr]] = {symbol: [] for symbol in symbols}
    for term in sympy.Add.make_args(written_out(expr)):
        for symbol in term.free_symbols & parts.keys():
            parts[symbol].append(real_derivative(term, symbol))
    return [sympy.Add(*parts[symbol]) for symbol in symbols]


def real_derivative(term: Expr, symbol: Symbol) -> Expr:
    """The derivative for real symbols, away from any jump."""
    if not term.has(*_KINKS):
        return term.diff(symbol)
    # SymPy takes plain symbols as complex, so the chain rule through a kink is applied here.
    logs = (call for call in term.atoms(sympy.log) if isinstance(call.args[0], sympy.Abs))
    kink = min(term.atoms(*_KINKS).union(logs), key=lambda atom: (-sympy.count_ops(atom), str(atom)))
    stand_in = sympy.Dummy()
    outer = term.xreplace({kink: stand_in})
    slope = real_derivative(outer, symbol)
    if isinstance(kink, sympy.Abs):
        slope += real_derivative(outer, stand_in) * sympy.sign(kink.args[0]) * real_derivative(kink.args[0], symbol)
    elif isinstance(kink, sympy.log):
        inner = kink.args[0].args[0]
        slope += real_derivative(outer, stand_in) * real_derivative(inner, symbol) / inner
    return slope.xreplace({stand_in: kink})
