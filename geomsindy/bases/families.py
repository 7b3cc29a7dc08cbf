"""Families that apply functions of one variable to each argument."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from sympy import Expr, S, Symbol, cos, exp, log, sin

from geomsindy.bases.arguments import WHOLE_STATE, BasisArguments, Sum, as_arguments
from geomsindy.bases.base import BuiltInBasis
from geomsindy.checks import real_numbers, set_field, whole_number
from geomsindy.symbolic.functions import MAX_EXACT_EXPONENT, real_abs, real_power
from geomsindy.symbolic.printing import latex_expression


class _UnivariateBasis(BuiltInBasis):
    """The first function of every argument, then the second, and so on."""

    args: BasisArguments

    def __post_init__(self) -> None:
        set_field(self, "args", as_arguments(self.args))

    @abstractmethod
    def _functions(self, u: Expr) -> list[Expr]:
        """The family's functions of one argument."""

    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        rows = zip(*map(self._functions, self.args.of(state)), strict=True)
        return [term for row in rows for term in self.args.terms(row)]

    def count(self, state: Sequence[Symbol]) -> int:
        return len(self._functions(Symbol("u"))) * self.args.count(state)

    def latex(self) -> str:
        if isinstance(self.args, Sum):
            return rf"{self.args.latex()} \left\{{{self._latex_functions()}\right\}}"
        return rf"\left\{{{self._latex_functions()} : u \in {self.args.latex()}\right\}}"

    def _latex_functions(self) -> str:
        return ", ".join(map(latex_expression, self._functions(Symbol("u"))))


@dataclass(frozen=True, repr=False)
class TrigonometricBasis(_UnivariateBasis):
    """``sin(k u)`` and ``cos(k u)`` for k = 1, …, `n`: for each k all the sines, then all the cosines.

    Parameters
    ----------
    n
        The highest wavenumber.
    args
        An argument selection, or a list of indices or names. By default, the whole state.
    """

    n: int
    args: BasisArguments = WHOLE_STATE

    def __post_init__(self) -> None:
        super().__post_init__()
        set_field(self, "n", whole_number(self.n, "The highest wavenumber n", least=1))

    def _functions(self, u: Expr) -> list[Expr]:
        return [wave(k * u) for k in range(1, self.n + 1) for wave in (sin, cos)]

    def count(self, state: Sequence[Symbol]) -> int:
        return 2 * self.n * self.args.count(state)

    def _latex_functions(self) -> str:
        return r"\sin u, \cos u" + (rf", \ldots, \sin {self.n}u, \cos {self.n}u" if self.n > 1 else "")


@dataclass(frozen=True, repr=False)
class ExponentialBasis(_UnivariateBasis):
    """``exp(rate * u)`` for each rate and each argument ``u``.

    With consecutive `Differences` and a negative rate this is the Toda interaction.

    Parameters
    ----------
    args
        An argument selection, or a list of indices or names. By default, the whole state.
    rates
        The factors in the exponent.
    """

    args: BasisArguments = WHOLE_STATE
    rates: Sequence[float] = (1.0,)

    def __post_init__(self) -> None:
        super().__post_init__()
        set_field(self, "rates", real_numbers(self.rates, "rates"))

    def _functions(self, u: Expr) -> list[Expr]:
        return [exp(rate * u) for rate in self.rates]


@dataclass(frozen=True, repr=False)
class LogarithmicBasis(_UnivariateBasis):
    """``log|u|`` for each argument ``u``, singular where it vanishes.

    With `Distances` this is the interaction of point vortices.

    Parameters
    ----------
    args
        An argument selection, or a list of indices or names. By default, the whole state.
    """

    args: BasisArguments = WHOLE_STATE

    def _functions(self, u: Expr) -> list[Expr]:
        return [log(real_abs(u))]


@dataclass(frozen=True, repr=False)
class RationalBasis(_UnivariateBasis):
    """``1/|u|**k`` for each power ``k`` and each argument ``u``, singular where it vanishes.

    With `Distances` this is gravity. For ``1/u`` with its sign, use ``PowerBasis(powers=(-1,))``.

    Parameters
    ----------
    args
        An argument selection, or a list of indices or names. By default, the whole state.
    powers
        The powers of the denominator.
    """

    args: BasisArguments = WHOLE_STATE
    powers: Sequence[float] = (1,)

    def __post_init__(self) -> None:
        super().__post_init__()
        set_field(self, "powers", real_numbers(self.powers, "powers", MAX_EXACT_EXPONENT))

    def _functions(self, u: Expr) -> list[Expr]:
        size = real_abs(u)
        return [real_power(size, -S(k)) for k in self.powers]


@dataclass(frozen=True, repr=False)
class PowerBasis(_UnivariateBasis):
    """``u**k`` for each power ``k`` and each argument ``u``, without mixed products.

    With `Norms` of the momenta this is the kinetic energy.

    Parameters
    ----------
    args
        An argument selection, or a list of indices or names. By default, the whole state.
    powers
        Any real powers. One that is not a whole number needs positive arguments.
    """

    args: BasisArguments = WHOLE_STATE
    powers: Sequence[float] = (2,)

    def __post_init__(self) -> None:
        super().__post_init__()
        set_field(self, "powers", real_numbers(self.powers, "powers", MAX_EXACT_EXPONENT))

    def _functions(self, u: Expr) -> list[Expr]:
        return [real_power(u, S(k)) for k in self.powers]
