"""The one parser of expressions: arithmetic and known functions. Text is never run as code."""

import numbers
import re
import reprlib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import sympy
from sympy import Expr, Symbol

from geomsindy.symbolic.delays import Delayed
from geomsindy.symbolic.functions import (
    ARGUMENT_COUNTS,
    FUNCTIONS,
    SYMPY_SPELLINGS,
    guarded_power,
    guarded_sum,
    require_real,
)

# Room for a sum of several thousand terms, yet read in seconds.
MAX_LENGTH = 200_000
# Far deeper than any formula, and shallow enough for SymPy's own recursion.
MAX_DEPTH = 32
# Each bracket of text makes up to three levels of SymPy's tree.
MAX_TREE_DEPTH = 3 * MAX_DEPTH + 4
# SymPy compares every two roots in a product. No formula has as many factors.
MAX_FACTORS = 128
# Enough digits to write any float64 in full.
MAX_DIGITS = 400

_CONSTANTS = {"pi": sympy.pi, "π": sympy.pi, "E": sympy.E}
_LETTER = r"[\w\u0300-\u036f]"  # combining accents, as in θ̇, are not in \w
_IDENTIFIER = re.compile(rf"[^\W\d]{_LETTER}*")
_TOKEN = (
    r"`(?P<quoted>(?:[^`]|``)*)`"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<name>{_IDENTIFIER.pattern})"
    r"|(?P<operator>\*\*|\S)"
)
_SPELLINGS = {"^": "**", "−": "-"}
_QUOTE_HINT = "Write a product with *, and put a name that is not a plain word in `backquotes`"
_abbreviated = reprlib.Repr()
_abbreviated.maxstring, _abbreviated.maxlist = 80, 12


class _UnknownNameError(ValueError):
    pass


def parse_expression(source: str | Expr | float, names: Sequence[str] | None = None, remedy: str = "") -> Expr:
    """Read text, a number or a SymPy expression as an expression in plain symbols.

    Parameters
    ----------
    source
        Text holds numbers, names, ``+ - * /``, powers as ``**`` or ``^``, parentheses and `FUNCTIONS`. Any name
        may be written in backquotes, with a backquote inside it doubled. One of `names` needs none unless the
        text also reads as arithmetic in other names. ``u(t - tau)`` is the variable `u`, delayed.
    names
        The variables that may appear. They take precedence over the constants ``pi`` and ``E``.
        With None, every identifier is a variable.
    remedy
        What to tell the user about a name that is not among `names`.

    Raises
    ------
    ValueError
        For bad syntax, an unknown name or function, a complex or non-finite constant, or oversized text.
    """
    if isinstance(source, bool) or not isinstance(source, str | Expr | numbers.Real):
        raise TypeError(f"An expression must be text, a number or a SymPy expression, not {type(source).__name__}.")
    known = None if names is None else dict.fromkeys(names)
    if isinstance(source, Expr):
        _require_shallow(source)
    try:
        if isinstance(source, str):
            return _parse_text(source, known)
        expr = sympy.S.One * source
        plain = {old: _symbol(str(old.name), known) for old in expr.atoms(Symbol)}
        doubles = {old: sympy.Float(float(old)) for old in expr.atoms(sympy.Float)}
        return require_real(expr.xreplace(plain | doubles))
    except ValueError as error:
        advice = f" {remedy}" if remedy and isinstance(error, _UnknownNameError) else ""
        raise ValueError(f"Cannot read the expression {_abbreviated.repr(str(source))}: {error}.{advice}") from None


def _require_shallow(expr: Expr) -> None:
    level = [expr]
    for _ in range(MAX_TREE_DEPTH):
        level = list({id(part): part for node in level for part in node.args}.values())
        if not level:
            return
    raise ValueError(
        f"A SymPy expression is nested too deeply, by more than {MAX_TREE_DEPTH} levels. Expand or simplify it."
    )


def quote_name(name: str) -> str:
    """`name` as it is written in an expression: in backquotes unless it is a plain word."""
    return name if _IDENTIFIER.fullmatch(name) else "`" + name.replace("`", "``") + "`"


def _symbol(name: str, known: Collection[str] | None) -> Symbol:
    if known is not None and name not in known:
        raise _UnknownNameError(
            f"{_abbreviated.repr(name)} is not one of the variables {_abbreviated.repr(list(known))}"
        )
    return Symbol(name)


def _parse_text(text: str, known: Collection[str] | None) -> Expr:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is too long, with {len(text):,} characters where {MAX_LENGTH:,} are allowed")
    try:
        return _Parser(text, known).whole()
    except ValueError:
        bare = [name for name in known or () if name.strip() and name in text and not _is_arithmetic(name, known)]
        if not bare:
            raise
    return _Parser(text, known, bare).whole()


def _is_arithmetic(text: str, known: Collection[str] | None) -> bool:
    try:
        _Parser(text, known).whole()
    except ValueError:
        return False
    return True


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def _tokens(text: str, bare: Sequence[str]) -> Iterator[_Token]:
    """Split `text`, taking each of the names `bare` as one token wherever it stands."""
    longest_first = "|".join(re.escape(name) for name in sorted(bare, key=len, reverse=True))
    pattern = rf"(?P<bare>{longest_first})(?!{_LETTER})|{_TOKEN}" if bare else _TOKEN
    for match in re.finditer(pattern, text):
        kind = str(match.lastgroup)
        word = match[kind]
        if kind == "quoted":
            word = word.replace("``", "`")
        elif kind == "operator":
            word = _SPELLINGS.get(word, word)
        yield _Token(kind, word, match.start())
    yield _Token("end", "", len(text))


class _Parser:
    """Recursive descent with Python's precedence."""

    def __init__(self, text: str, known: Collection[str] | None, bare: Sequence[str] = ()) -> None:
        self.known = known
        self.tokens = _tokens(text, bare)
        self.token = next(self.tokens)

    def whole(self) -> Expr:
        expr = self.sum(0)
        if self.token.kind != "end":
            raise self.unexpected()
        return expr

    def take(self, *operators: str) -> str:
        """Consume and return the next token if it is one of `operators`; otherwise return ''."""
        kind, text, _ = self.token
        if kind != "operator" or text not in operators:
            return ""
        self.token = next(self.tokens)
        return text

    def unexpected(self) -> ValueError:
        kind, text, position = self.token
        if kind == "end":
            return ValueError("it ends too early: a value or a closing parenthesis is missing")
        return ValueError(f"unexpected {_abbreviated.repr(text)} at character {position + 1}. {_QUOTE_HINT}")

    def sum(self, depth: int) -> Expr:
        terms = [self.product(depth)]
        while self.token.kind == "operator" and self.token.text in ("+", "-"):
            terms.append(self.product(depth))  # the sign is read as part of the product
        return terms[0] if len(terms) == 1 else require_real(guarded_sum(terms))

    def product(self, depth: int) -> Expr:
        # One flat Mul, since multiplying pairwise would distribute the 2 of 2*(x + y)*z.
        sign, factors = self.sign(), [self.power(depth)]
        while operator := self.take("*", "/"):
            if len(factors) == MAX_FACTORS:
                raise ValueError(f"a product is too long, with more than {MAX_FACTORS} factors")
            sign *= self.sign()
            factor = self.power(depth)
            factors.append(factor if operator == "*" else require_real(factor**-1))
        return require_real(sympy.Mul(*(factor for factor in (sign, *factors) if factor is not sympy.S.One)))

    def sign(self) -> Expr:
        negative = False
        while operator := self.take("+", "-"):
            negative ^= operator == "-"
        return sympy.S.NegativeOne if negative else sympy.S.One

    def power(self, depth: int) -> Expr:
        if depth > MAX_DEPTH:
            raise ValueError(
                f"it is nested too deeply, by more than {MAX_DEPTH} brackets or {MAX_DEPTH // 2} functions"
            )
        base = self.atom(depth)
        if not self.take("**"):
            return base
        return require_real(guarded_power(base, self.sign() * self.power(depth + 1)))

    def atom(self, depth: int) -> Expr:
        if self.take("("):
            return self.closed(self.sum(depth + 1))
        kind, text, _ = self.token
        if kind in ("operator", "end"):
            raise self.unexpected()
        self.token = next(self.tokens)
        if kind == "number":
            if len(text) > MAX_DIGITS:
                raise ValueError(f"a number is too long, with more than {MAX_DIGITS} digits")
            return require_real(sympy.Integer(int(text)) if text.isdigit() else sympy.Float(float(text)))
        if self.take("("):
            name = SYMPY_SPELLINGS.get(text, text)
            return self.call(name, depth + 2) if kind == "name" and name in FUNCTIONS else self.delayed(text, depth + 2)
        if kind == "name" and self.known is not None and text not in self.known and text in _CONSTANTS:
            return _CONSTANTS[text]
        return _symbol(text, self.known)

    def call(self, name: str, depth: int) -> Expr:
        arguments = [self.sum(depth)]
        while self.take(","):
            arguments.append(self.sum(depth))
        least, most = ARGUMENT_COUNTS.get(name, (1, 1))
        if not least <= len(arguments) <= most:
            needed = f"{least} to {most}" if least < most else least
            raise ValueError(f"{name} takes {needed} argument{'s' * (most > 1)}, not {len(arguments)}")
        return self.closed(require_real(FUNCTIONS[name](*arguments)))

    def delayed(self, name: str, depth: int) -> Expr:
        time = Symbol("t")
        if (self.known is None or name in self.known) and self.token.text == "t":
            delay = time - self.sum(depth)
            if not delay.has(time):
                return self.closed(Symbol(name) if delay.is_zero else Delayed(Symbol(name), delay))
        raise ValueError(
            f"{_abbreviated.repr(name)} is not one of the known functions, {', '.join(FUNCTIONS)}, nor a delayed "
            f"input such as u(t - 0.5). {_QUOTE_HINT}"
        )

    def closed(self, expr: Expr) -> Expr:
        if not self.take(")"):
            raise self.unexpected()
        return expr
