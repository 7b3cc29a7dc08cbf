"""The Hamiltonian in symbols: actions, parameters and dimensionless coefficients."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
import sympy
from sympy import Expr, Float, Rational, Symbol

from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.head import HeadFit
from geomsindy.busynet.quantities import Parameter
from geomsindy.symbolic.functions import real_power
from geomsindy.symbolic.printing import format_expression, format_sum, latex_expression, latex_sum


def action_symbols(degrees: int) -> list[Symbol]:
    """``I0, I1, …``."""
    return [Symbol(f"I{pair}") for pair in range(degrees)]


@dataclass(frozen=True, eq=False)
class Formula:
    """``H = scale (Σ coefficientₖ termₖ)^outer``.

    If `outer` is 1, so is `scale`, and each term is an energy.

    `free` is added to that: the energy of a centre of mass.
    """

    parameters: tuple[Parameter, ...]
    terms: tuple[Expr, ...]
    coefficients: np.ndarray
    standard_errors: np.ndarray
    scale: Expr
    outer: Fraction
    free: Expr = sympy.S.Zero

    @cached_property
    def expression(self) -> Expr:
        parts = (Float(c) * term for c, term in zip(self.coefficients.tolist(), self.terms, strict=True))
        return self.scale * sympy.Add(*parts) ** Rational(self.outer) + self.free

    def at(self, parameters: tuple[Parameter, ...], action: float, energy: float) -> "Formula":
        """The same H at other `parameters`, at which its actions and energies are so many times as large.

        The coefficients change only if a dimensionless group does.
        """
        if parameters == self.parameters:
            return self

        def size(expr: Expr, values: Sequence[Parameter], action: float) -> Expr:
            known = {Symbol(p.name): Float(p.value, 30) for p in values}
            return abs(expr.xreplace({s: known.get(s, Float(action, 30)) for s in expr.free_symbols}))

        outside = (energy * size(self.scale, self.parameters, 1) / size(self.scale, parameters, 1)) ** Rational(
            1 / self.outer
        )
        ratios = np.array(
            [outside * size(t, self.parameters, 1) / size(t, parameters, action) for t in self.terms], float
        )
        ratios = np.where(np.abs(ratios - 1) < 1e-12, 1.0, ratios)
        return replace(
            self,
            parameters=parameters,
            coefficients=self.coefficients * ratios,
            standard_errors=self.standard_errors * ratios,
        )

    def written_in(self, actions: Sequence[Expr], free: Expr) -> "Formula":
        """With these expressions in place of its actions, and with the energy `free` added."""
        swaps = dict(zip(action_symbols(len(actions)), actions, strict=True))
        terms = [term.xreplace(swaps) for term in self.terms]
        if self.outer != -1:
            return replace(self, terms=tuple(terms), free=free)
        # Eq. 10 has a coefficient for each monomial.
        parts = [(k, *part.as_coeff_Mul()) for k, term in enumerate(terms) for part in term.expand().as_ordered_terms()]
        sources, factors, monomials = zip(*parts, strict=True)
        values, errors = (
            each[list(sources)] * np.array(factors, float) for each in (self.coefficients, self.standard_errors)
        )
        return replace(self, terms=monomials, coefficients=values, standard_errors=errors, free=free)

    def numeric(self, actions: Sequence[Symbol], unit: float) -> list[Expr]:
        """Each summand of H in joules, in the symbols `actions`, which count in multiples of `unit`.

        The powers of `unit` meet those of the parameters inside SymPy, where they cannot overflow as float64 would.
        """
        size = sympy.Dummy(positive=True)
        scaled = {old: size * new for old, new in zip(action_symbols(len(actions)), actions, strict=True)}
        values = {size: Float(unit), **{Symbol(p.name): Float(p.value) for p in self.parameters}}
        parts = sympy.Add.make_args(self.expression)
        return [sympy.factor_terms(part.xreplace(scaled)).xreplace(values) for part in parts]

    def text(self) -> str:
        return self._printed(format_sum, format_expression)

    def latex(self) -> str:
        return self._printed(latex_sum, latex_expression)

    def _printed(self, of_sum: Callable[..., str], of_expression: Callable[[Expr], str]) -> str:
        if self.outer != 1:
            return of_expression(self.expression)
        return of_sum(self.coefficients, self.terms) + (f" + {of_expression(self.free)}" if self.free else "")


def write_formula(fit: HeadFit, units: UnitConstraint, action: float = 1.0, time: float = 1.0) -> Formula:
    """Give each term of `fit` the product of parameters that makes it an energy.

    At the parameters of `units`, an `action` and a `time` are so many times as large as in the fit.
    """
    form, spectrum = fit.form, fit.spectrum
    symbols = action_symbols(spectrum.actions.shape[1])
    # An angle that turns backwards has a negative action, and H depends on its size.
    actions = [sympy.Abs(x) if min(signs) < 0 else x for x, signs in zip(symbols, spectrum.signs.T, strict=True)]
    terms, factors = [], []
    for powers in form.powers:
        degree = sum(powers) * form.outer
        size = math.log(spectrum.rate / time) + float(1 - degree) * math.log(spectrum.action * action)
        scale, logarithm = units.scale(degree, size)
        bases = [*actions, sympy.Add(*actions)]
        monomial = sympy.Mul(*(real_power(base, Rational(power)) for base, power in zip(bases, powers, strict=True)))
        terms.append(scale * monomial if form.outer == 1 else monomial)
        factors.append(math.exp((size - logarithm) / form.outer))
    # A sign goes into the coefficients wherever the outer power lets it.
    signs = np.array([term.as_coeff_Mul()[0] for term in terms], float) * (fit.sign if form.outer == -1 else 1)
    terms = [term.as_coeff_Mul()[1] for term in terms]
    outside = sympy.S.One if form.outer == 1 else scale * (1 if form.outer == -1 else int(fit.sign))
    coefficients = signs * fit.coefficients * factors
    return Formula(tuple(units.parameters), tuple(terms), coefficients, fit.errors * factors, outside, form.outer)
