"""Delayed inputs, ``u(t - tau)``."""

from collections.abc import Collection, Iterable

import sympy
from sympy import Expr, Symbol


class Delayed(sympy.Function):
    """``Delayed(u, tau)`` is the input `u` at the time ``t - tau``."""

    nargs = 2

    def _sympystr(self, printer: object) -> str:
        return f"{self.args[0]}({Symbol('t') - self.args[1]})"

    def _latex(self, printer: object, exp: str | None = None) -> str:
        text = rf"{sympy.latex(self.args[0])}\left({sympy.latex(Symbol('t') - self.args[1])}\right)"
        return text if exp is None else f"{{{text}}}^{{{exp}}}"


def delays_in(expressions: Iterable[Expr]) -> list[Delayed]:
    """The distinct delayed inputs in `expressions`, in a fixed order."""
    return sorted(set().union(*(expr.atoms(Delayed) for expr in expressions)), key=str)


def require_input_delays(expressions: Iterable[Expr], inputs: Collection[str], constants: Collection[str]) -> None:
    """Raise unless all that is delayed is one of `inputs`, by an amount that holds only numbers and `constants`."""
    for call in delays_in(expressions):
        name, delay = call.args
        if name.name not in inputs:
            raise ValueError(
                f"{call} delays {name}, which is not one of the inputs {list(inputs)}. Only an input can be delayed. "
                "Declare it with inputs=, or write a product with *."
            )
        if varying := sorted(symbol.name for symbol in delay.free_symbols if symbol.name not in constants):
            raise ValueError(f"The delay in {call} depends on {varying[0]}. Write it with numbers and constants only.")
