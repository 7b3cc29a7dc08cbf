"""Expressions as readable text, as LaTeX, and as text that the parser reads back exactly."""

import re
from collections.abc import Iterable, Sequence

import sympy
from sympy import Expr

from geomsindy.symbolic.delays import Delayed
from geomsindy.symbolic.functions import function_name
from geomsindy.symbolic.latex_names import latex_name
from geomsindy.symbolic.parsing import quote_name
from geomsindy.symbolic.sums import Summed

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_Rank = tuple[bool, bool, int, list[str | int]]


def _is_number(expr: Expr) -> bool:
    return bool(expr.is_number)


def _is_square(expr: Expr) -> bool:
    return bool(expr.is_Pow and expr.exp == 2)


def _is_difference(expr: Expr) -> bool:
    return bool(expr.is_Add and len(expr.args) == 2 and all(u.as_coeff_Mul()[1].is_Symbol for u in expr.args))


def _unsigned(term: Expr) -> Expr:
    """Undo SymPy's rewriting of sin(q1 − q0) as −sin(q0 − q1)."""
    coefficient, rest = term.as_coeff_Mul()
    if coefficient == -1:
        for factor in sympy.Mul.make_args(rest):
            if isinstance(factor, sympy.sin) and factor.args[0].is_Add:
                return rest / factor * sympy.sin(-factor.args[0], evaluate=False)
    return term


class _Text:
    """Lays out an expression. A subclass changes the notation and keeps the layout."""

    minus = "−"
    times = " "

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = names

    def reading_order(self, expr: Expr) -> _Rank:
        """Constants, then `names` in their order, then other variables with x2 before x10, then everything else."""
        base = expr.base if expr.is_Pow else expr
        name = base.name if base.is_Symbol else ""
        place = self.names.index(name) if name in self.names else len(self.names)
        pieces = [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"([0-9]{1,18})", name))]
        return not base.is_number, not base.is_Symbol, place, pieces

    def expression(self, expr: Expr) -> str:
        terms = expr.as_ordered_terms() if expr.is_Add else [expr]
        if len(terms) == 2:  # q1 − q0 rather than −q0 + q1
            terms.sort(key=lambda term: bool(term.as_coeff_Mul()[0] < 0))
        return self.signed(self.term(*term.as_coeff_Mul()) for term in terms)

    def combination(self, coefficients: Iterable[float], terms: Iterable[Expr]) -> str:
        pairs = zip(coefficients, map(_unsigned, terms), strict=True)
        return self.signed((c < 0, self.product([self.number(abs(c))], [], term)) for c, term in pairs if c != 0)

    def signed(self, terms: Iterable[tuple[bool, str]]) -> str:
        text = ""
        for negative, term in terms:
            if text:
                text += f" {self.minus if negative else '+'} {term}"
            else:
                text = self.minus + term if negative else term
        return text or "0"

    def term(self, coefficient: Expr, rest: Expr) -> tuple[bool, str]:
        """Whether ``coefficient * rest`` is negative, and its text without the sign."""
        size = abs(coefficient)
        if size.is_Rational:
            above, below = ([str(n)] if n != 1 else [] for n in (size.p, size.q))
        else:
            above, below = [self.constant(float(size))], []
        return bool(coefficient < 0), self.product(above, below, rest)

    def product(self, above: list[str], below: list[str], expr: Expr) -> str:
        """Write `expr` after the factors already in the numerator `above` and the denominator `below`."""
        factors = [expr] if expr.as_coeff_Mul()[0] is not sympy.S.One else expr.as_ordered_factors()
        for factor in sorted(factors, key=self.reading_order):
            if factor.is_Pow and factor.exp.is_Number and factor.exp < 0:
                below.append(self.power(factor.base, -factor.exp))
            elif factor.is_Pow:
                power = self.power(factor.base, factor.exp)
                above.append(self.group(power) if above and factor.base.is_Number and not factor.is_number else power)
            elif factor is not sympy.S.One:
                above.append(self.atom(factor))
        numerator = self.times.join(above) or "1"
        return self.fraction(numerator, below) if below else numerator

    def atom(self, expr: Expr) -> str:
        """`expr` in a form that binds tighter than a power."""
        if expr.is_Symbol:
            return self.name(expr.name)
        if expr is sympy.pi:
            return self.pi()
        if expr is sympy.E:
            return self.call("exp", ["1"])
        if isinstance(expr, Summed):
            return self.summed(expr.args)
        if isinstance(expr, Delayed):
            shifts = (self.term(*(-part).as_coeff_Mul()) for part in expr.args[1].as_ordered_terms())
            return self.atom(expr.args[0]) + self.group(self.signed([(False, "t"), *shifts]))
        if isinstance(expr, sympy.Heaviside):
            return self.call("Heaviside", [self.expression(expr.args[0])])
        if isinstance(expr, sympy.Min | sympy.Max):
            return self.call(function_name(expr), [self.expression(u) for u in sorted(expr.args, key=_is_number)])
        if expr.is_Function:
            return self.call(function_name(expr), [self.expression(u) for u in (self.argument(expr), *expr.args[1:])])
        return self.group(self.expression(expr))

    def power(self, base: Expr, exponent: Expr) -> str:
        if exponent.is_Number and base.is_Add and all(map(_is_square, base.args)):
            components = sorted((square.base for square in base.args), key=self.component_order)
            if not exponent.is_Integer or (exponent > 1 and all(map(_is_difference, components))):
                return self.raised(self.norm(", ".join(map(self.expression, components))), 2 * exponent)
        return self.plain_power(base, exponent)

    def component_order(self, component: Expr) -> list[_Rank]:
        return sorted(map(self.reading_order, component.free_symbols))

    def plain_power(self, base: Expr, exponent: Expr) -> str:
        if exponent is sympy.S.Half:
            return self.call("sqrt", [self.expression(base)])
        return self.raised(self.operand(base), exponent)

    def operand(self, expr: Expr) -> str:
        return self.expression(expr) if (expr.is_Integer or expr.is_Float) and expr >= 0 else self.atom(expr)

    def raised(self, base: str, exponent: Expr) -> str:
        return base if exponent is sympy.S.One else self.superscript(base, exponent)

    def superscript(self, base: str, exponent: Expr) -> str:
        if exponent.is_Integer:
            return base + str(exponent).translate(_SUPERSCRIPTS)
        return f"{base}^{self.operand(exponent)}"

    def number(self, value: float) -> str:
        """A fitted value: four significant digits, zeros included."""
        return f"{value:#.4g}".removesuffix(".").replace("-", self.minus, int(value < 0))

    def constant(self, value: float) -> str:
        """A number inside an expression: as it was typed if that is short, such as the 1.5 of ``x^1.5``."""
        short = f"{value:.6g}"
        return short if float(short) == value and "e" not in short else self.number(value)

    def argument(self, call: Expr) -> Expr:
        """The argument of an even function as q1 − q0, the way `Differences` forms it, where SymPy flips it."""
        inner = call.args[0]
        if isinstance(call, sympy.Abs | sympy.cos) and _is_difference(inner):
            last = max(inner.free_symbols, key=self.reading_order)
            if last.name[-1:].isdigit() and inner.coeff(last) < 0:
                return -inner
        return inner

    def summed(self, summands: Sequence[Expr]) -> str:
        """The number of summands, and the first, which stands for all."""
        return f"Σ{str(len(summands)).translate(_SUBSCRIPTS)}({self.expression(_unsigned(summands[0]))}, …)"

    def name(self, name: str) -> str:
        return quote_name(name)

    def pi(self) -> str:
        return "π"

    def group(self, text: str) -> str:
        return f"({text})"

    def norm(self, components: str) -> str:
        return f"‖{components}‖"

    def call(self, function: str, arguments: list[str]) -> str:
        return f"|{arguments[0]}|" if function == "abs" else f"{function}({', '.join(arguments)})"

    def fraction(self, numerator: str, below: list[str]) -> str:
        return f"{numerator}/{below[0] if len(below) == 1 else self.group(self.times.join(below))}"


class _Latex(_Text):
    minus = "-"
    times = r" \, "

    def superscript(self, base: str, exponent: Expr) -> str:
        return f"{{{base}}}^{{{exponent if exponent.is_Rational else self.expression(exponent)}}}"

    def number(self, value: float) -> str:
        digits, _, exponent = super().number(value).partition("e")
        return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits

    def summed(self, summands: Sequence[Expr]) -> str:
        return rf"\sum_{{{len(summands)}}}" + self.group(self.expression(_unsigned(summands[0])) + r", \ldots")

    def name(self, name: str) -> str:
        return latex_name(name)

    def pi(self) -> str:
        return r"\pi"

    def group(self, text: str) -> str:
        return rf"\left({text}\right)"

    def norm(self, components: str) -> str:
        return rf"\left\|{components}\right\|"

    def call(self, function: str, arguments: list[str]) -> str:
        inside = ", ".join(arguments)
        if function == "abs":
            return rf"\left|{inside}\right|"
        if function == "sqrt":
            return rf"\sqrt{{{inside}}}"
        if function in ("atan2", "sign", "Heaviside"):
            return rf"\operatorname{{{function}}}{self.group(inside)}"
        return "\\" + re.sub("^a", "arc", function) + self.group(inside)

    def fraction(self, numerator: str, below: list[str]) -> str:
        return rf"\frac{{{numerator}}}{{{self.times.join(below)}}}"


class _Source(_Text):
    minus = "-"
    times = "*"

    def power(self, base: Expr, exponent: Expr) -> str:
        return self.plain_power(base, exponent)

    def superscript(self, base: str, exponent: Expr) -> str:
        return f"{base}**{self.operand(exponent)}"

    def constant(self, value: float) -> str:
        return repr(value)

    def argument(self, call: Expr) -> Expr:
        return call.args[0]

    def summed(self, summands: Sequence[Expr]) -> str:
        return self.call("Sum", list(map(self.expression, summands)))

    def pi(self) -> str:
        return "acos(-1)"  # "pi" could be read back as a variable

    def call(self, function: str, arguments: list[str]) -> str:
        return f"{function}({', '.join(arguments)})"

    def fraction(self, numerator: str, below: list[str]) -> str:
        return "/".join([numerator, *below])  # SymPy would multiply out a denominator 2*(x + y)


def expression_text(expr: Expr, names: Sequence[str] = ()) -> str:
    """Text that `parse_expression` reads back to `expr`, with every float64 exact."""
    return _Source(names).expression(expr)


def format_expression(expr: Expr, names: Sequence[str] = ()) -> str:
    """Readable text for `expr`, such as ``p²/2 − 9.81 cos(q)``."""
    return _Text(names).expression(expr)


def format_term(expr: Expr, names: Sequence[str] = ()) -> str:
    """Readable text for one term of a basis, such as ``x y``, ``1/|x|`` or ``(p0² + p1²)``: a sum is bracketed.

    Factors follow the order of `names`.
    """
    text = _Text(names)
    return text.atom(expr) if expr.is_Add else text.expression(_unsigned(expr))


def format_sum(coefficients: Iterable[float], terms: Iterable[Expr], names: Sequence[str] = ()) -> str:
    """Readable text for ``Σ cₖ termₖ`` in the order given, to four significant digits and without zero terms."""
    return _Text(names).combination(coefficients, terms)


def format_number(value: float) -> str:
    """`value` to four significant digits."""
    return _Text().number(value)


def latex_expression(expr: Expr, names: Sequence[str] = ()) -> str:
    """`format_expression` in LaTeX, without math delimiters."""
    return _Latex(names).expression(expr)


def latex_sum(coefficients: Iterable[float], terms: Iterable[Expr], names: Sequence[str] = ()) -> str:
    """`format_sum` in LaTeX, without math delimiters."""
    return _Latex(names).combination(coefficients, terms)
