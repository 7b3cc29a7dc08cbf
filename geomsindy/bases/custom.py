"""A basis of terms written out one by one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass

from sympy import Expr, Symbol

from geomsindy.bases.base import BuiltInBasis
from geomsindy.bases.state import variables
from geomsindy.checks import as_tuple, set_field
from geomsindy.symbolic.delays import require_input_delays
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import latex_expression

# Words with spaces between them, outside backquotes. They may be a name such as "x pos", which only the data can tell.
_SPACED_WORDS = re.compile(r"`[^`]*`|(?<![\w.])([^\W\d]\w*(?: +\w+)+)|\w+")
UNKNOWN_NAME = "If it is a constant to be fitted, list it in unknowns=."


@dataclass(frozen=True, repr=False)
class CustomBasis(BuiltInBasis):
    """The given terms, in the names of the data's variables, its inputs and ``t``.

    Parameters
    ----------
    expressions
        SymPy expressions, or text such as ``"x*sin(y)"``, which is parsed and never run as code.
        A name that holds punctuation goes in backquotes. ``"u(t - 0.5)"`` is the input `u`, delayed.
    """

    expressions: Sequence[str | Expr]

    def __post_init__(self) -> None:
        given = as_tuple(self.expressions, "expressions")
        parsed = [_parse_without_names(term) for term in given]
        normal = (term if isinstance(term, str) else expr for term, expr in zip(given, parsed, strict=True))
        set_field(self, "expressions", tuple(normal))

    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        names = list(variables(state))
        terms = [parse_expression(term, names, UNKNOWN_NAME) for term in self.expressions]
        extras = [name for name in names[len(state) :] if name != "t"]
        require_input_delays(terms, extras, extras)
        return terms

    def count(self, state: Sequence[Symbol]) -> int:
        return len(self.expressions)

    def latex(self) -> str:
        terms = (latex_expression(_parse_without_names(term)) for term in self.expressions)
        return rf"\left\{{{', '.join(terms)}\right\}}"


def mentions(part: object, name: str) -> bool:
    """Whether a basis, or a `part` of one, refers to the variable `name`, which can be told without any data."""
    if isinstance(part, CustomBasis):
        return any(_parse_without_names(term).has(Symbol(name)) for term in part.expressions)
    if is_dataclass(part):
        return any(mentions(getattr(part, each.name), name) for each in fields(part) if each.name != "removed")
    if isinstance(part, tuple | list):
        return any(mentions(item, name) for item in part)
    return isinstance(part, str | Symbol) and str(part) == name


def _parse_without_names(term: str | Expr) -> Expr:
    if isinstance(term, str):
        term = _SPACED_WORDS.sub(lambda match: f"`{match[1]}`" if match[1] else match[0], term)
    return parse_expression(term)
