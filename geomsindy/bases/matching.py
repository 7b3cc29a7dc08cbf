"""Recognising one term under its different spellings."""

import difflib
from collections.abc import Iterable, Sequence

from sympy import Abs, Expr, Rational

from geomsindy.symbolic.functions import MAX_EXACT_EXPONENT
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text, format_term
from geomsindy.symbolic.sums import Summed

# Floats that are multiples of a sixteenth, such as 2.0 and 1.5, are the same number as the fraction.
_EXACT_DENOMINATOR = 16
_SUGGESTIONS = 5


def distinct(terms: Iterable[Expr]) -> list[Expr]:
    """`terms` with each one kept once, at its first place."""
    first: dict[Expr, Expr] = {}
    for term in terms:
        first.setdefault(_canonical(term), term)
    return list(first.values())


def find_term(terms: Sequence[Expr], term: str | Expr, names: Sequence[str]) -> int:
    """The position in `terms` of `term`: an expression in `names`, or a term as results print it.

    Raises
    ------
    ValueError
        If it is not there. The message lists the nearest terms.
    """
    try:
        wanted = _canonical(parse_expression(term, names))
    except ValueError:
        for order in (names, ()):
            printed = [format_term(candidate, order) for candidate in terms]
            if term in printed:
                return printed.index(term)
        raise
    for position, candidate in enumerate(terms):
        if _canonical(candidate) == wanted:
            return position
    alike = [candidate for candidate in terms if candidate.free_symbols == wanted.free_symbols] or terms
    nearest = difflib.get_close_matches(expression_text(wanted), map(expression_text, alike), _SUGGESTIONS, cutoff=0)
    raise ValueError(f"The basis has no term {str(term)!r}. The nearest of its {len(terms)} terms are {nearest}.")


def _canonical(expr: Expr) -> Expr:
    """One spelling for ``(a − b)²``, ``(b − a)²`` and ``|a − b|²``, and for ``x**1.5`` and ``x**(3/2)``."""
    if expr.is_Float:
        scaled = float(expr) * _EXACT_DENOMINATOR
        exact = abs(expr) <= MAX_EXACT_EXPONENT and scaled.is_integer()
        return Rational(int(scaled), _EXACT_DENOMINATOR) if exact else expr
    if not expr.args or isinstance(expr, Summed):  # Respelling thousands of summands would take seconds.
        return expr
    args = [_canonical(argument) for argument in expr.args]
    if expr.is_Pow and args[1].is_Integer and args[1].p % 2 == 0:
        if isinstance(args[0], Abs):
            args[0] = args[0].args[0]
        if args[0].is_Add and args[0].could_extract_minus_sign():
            args[0] = -args[0]
    return expr if all(new is old for new, old in zip(args, expr.args, strict=True)) else expr.func(*args)
