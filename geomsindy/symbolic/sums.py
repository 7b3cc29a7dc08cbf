"""A sum of like terms that is kept as one term, so that it prints as a Σ."""

import sympy
from sympy import Expr


class Summed(sympy.Function):
    """The sum of its arguments. Text writes it as ``Sum(a, b, …)``."""

    @classmethod
    def eval(cls, *summands: Expr) -> Expr | None:
        return sympy.Add(*summands) if len(summands) < 2 or all(u.is_number for u in summands) else None

    def fdiff(self, argindex: int = 1) -> Expr:
        return sympy.S.One

    def doit(self, **hints: object) -> Expr:
        return written_out(self)


def written_out(expr: Expr) -> Expr:
    """`expr` with a plain sum in place of each Σ."""
    sums = {total: sympy.Add(*map(written_out, total.args)) for total in expr.atoms(Summed)}
    return expr.xreplace(sums) if sums else expr
