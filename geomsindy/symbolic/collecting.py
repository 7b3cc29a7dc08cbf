"""A product as a sum of independent functions, so that a linear identity can be read off term by term."""

import sympy
from sympy import Dummy, Expr
from sympy.simplify.fu import TR8


class Collector:
    """Expands expressions alike. Products of sines become sums; other functions and denominators stay whole.

    An identity that this misses, as between x/(1 + x) and 1/(1 + x), makes two functions count as independent.
    """

    def __init__(self) -> None:
        self._whole: dict[Expr, Dummy] = {}

    def parts(self, expr: Expr) -> dict[Expr, float]:
        """The weight of each function in `expr`."""
        expr = sympy.expand(self._masked(expr))
        while expr.has(sympy.sin, sympy.cos) and (summed := sympy.expand(TR8(expr))) != expr:
            expr = summed
        found: dict[Expr, float] = {}
        for term in sympy.Add.make_args(expr):
            weight, function = term.as_independent(*term.free_symbols, as_Add=False)
            found[function] = found.get(function, 0.0) + float(weight)
        return found

    def _masked(self, expr: Expr) -> Expr:
        if expr.is_number or expr.is_Symbol or isinstance(expr, sympy.sin | sympy.cos | sympy.exp):
            return expr
        if expr.is_Add or expr.is_Mul:
            return expr.func(*map(self._masked, expr.args))
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
            return self._masked(expr.base) ** expr.exp
        base, exponent = expr.as_base_exp() if expr.is_Pow and expr.exp.is_number else (expr, sympy.S.One)
        return (base if base.is_Symbol else self._whole.setdefault(base, Dummy())) ** exponent
