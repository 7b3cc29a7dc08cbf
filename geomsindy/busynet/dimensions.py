"""The BuckiNet head's constraint D_in Ψ = D_out, solved exactly: which monomials have the units of an energy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import sympy
from sympy import Expr, Matrix, Rational, Symbol

from geomsindy.busynet.quantities import ACTION, ENERGY, Dimensions, Parameter, read_dimensions, require_extra
from geomsindy.console import Printable, printable
from geomsindy.data.names import checked_name
from geomsindy.symbolic.printing import format_expression

# A group nearer to 1 than this factor cannot be told from a numerical prefactor such as 2π.
_DISTINCT_GROUP = 100.0


@dataclass(frozen=True, repr=False)
class Buckingham(Printable):
    """All the products of powers of some quantities that have a given unit: `product` times any function of `groups`.

    Attributes
    ----------
    exponents
        By name, the exact exponent in every such product, or None where the units leave a choice.
    product
        One such product, in SymPy. It uses the earliest quantities that suffice.
    groups
        Independent dimensionless products, in SymPy and with whole exponents. Every other one is made of these.
    """

    exponents: dict[str, Fraction | None]
    product: Expr
    groups: list[Expr]

    def __repr__(self) -> str:
        groups = ", ".join(map(format_expression, self.groups))
        return printable(format_expression(self.product) + (f" × f({groups})" if groups else ""))


def buckingham(quantities: Mapping[str, Any], target: Any = "1") -> Buckingham:
    """Dimensional analysis in exact fractions: how `quantities` multiply to the unit `target`. It needs Pint.

    Parameters
    ----------
    quantities
        By name, a unit or a quantity, as text or from Pint. Only the dimensions count.
    target
        The unit to form. The default asks for the dimensionless groups alone.

    Raises
    ------
    ValueError
        If no product has that unit.

    Examples
    --------
    >>> buckingham({"m": "kg", "k": "N/m", "I": "J*s"}, "J").exponents
    {'m': Fraction(-1, 2), 'k': Fraction(1, 2), 'I': Fraction(1, 1)}
    """
    require_extra("pint", "buckingham")
    if not isinstance(quantities, Mapping) or not quantities:
        raise TypeError(f'quantities must map names to units, as in {{"m": "kg"}}, not be {quantities!r:.80}.')
    names = list(map(checked_name, quantities))
    columns = [read_dimensions(unit, f"The unit of {name!r}") for name, unit in quantities.items()]
    matrix = _matrix([*columns, read_dimensions(target, "The target")])
    inputs, solution = matrix[:, :-1], _solve(matrix[:, :-1], matrix[:, -1])
    if solution is None:
        raise ValueError(
            f"No product of powers of {', '.join(names)} has the unit {target}. Check the units, or add the quantity "
            "that is missing."
        )

    def product(powers: Matrix) -> Expr:
        return sympy.Mul(*(Symbol(name) ** power for name, power in zip(names, powers, strict=True)))

    groups = [product(_whole(group)) for group in inputs.nullspace()]
    return Buckingham(_fixed(names, solution, inputs), product(solution), groups)


class UnitConstraint:
    """All the ways in which an action and the `parameters` multiply to an energy.

    Attributes
    ----------
    inputs, output
        D_in, with a column for the action and then one for each parameter, and D_out.
    exponents
        By ``"I"`` and the parameters' names; None where the units leave a choice.
    groups, simple_groups
        The exponents of each dimensionless group of the parameters alone: whole ones, and with a last one of 1.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        matrix = _matrix([ACTION, *(parameter.dimensions for parameter in parameters), ENERGY])
        self.inputs, self.output = matrix[:, :-1], matrix[:, -1]
        solution = _solve(self.inputs, self.output)
        if solution is None:
            raise ValueError(self._no_energy())
        self.exponents = _fixed(["I", *(parameter.name for parameter in parameters)], solution, self.inputs)
        self.simple_groups = self.inputs[:, 1:].nullspace()
        self.groups = list(map(_whole, self.simple_groups))

    def stretch(self, dimensions: Dimensions) -> Fraction | None:
        """The power of an action that the parameters need to form `dimensions`, or None if none will do."""
        powers = self._solution(dimensions, ACTION)
        return None if powers is None else Fraction(powers[-1].p, powers[-1].q)

    def powers(self, dimensions: Dimensions, further: Dimensions) -> list[Rational]:
        """The exponents of the parameters that form `dimensions`, with the help of a `further` quantity if need be."""
        return list(self._solution(dimensions, further)[:-1])

    def _solution(self, dimensions: Dimensions, further: Dimensions) -> Matrix:
        matrix = _matrix([*(parameter.dimensions for parameter in self.parameters), further, dimensions])
        return _solve(matrix[:, :-1], matrix[:, -1])

    def scale(self, degree: Fraction, size: float = 0.0) -> tuple[Expr, float]:
        """The product of parameters that makes I^degree an energy, and the logarithm of its value.

        Of the products that differ by groups far from 1, it is the one whose logarithm is nearest to `size`.
        """
        powers = _solve(self.inputs[:, 1:], self.output - Rational(degree) * self.inputs[:, 0])
        for group in self.groups:
            if abs(self._logarithm(group)) > math.log(_DISTINCT_GROUP):
                powers += group * Rational(round(2 * (size - self._logarithm(powers)) / self._logarithm(group)), 2)
        return self.product(powers), self._logarithm(powers)

    def product(self, powers: Matrix) -> Expr:
        """Π |parameter|^power, in symbols."""
        bases = (Symbol(p.name) if p.value > 0 else -Symbol(p.name) for p in self.parameters)
        return sympy.Mul(*(base**power for base, power in zip(bases, powers, strict=True)))

    def _logarithm(self, powers: Matrix) -> float:
        return sum(float(power) * math.log(abs(p.value)) for p, power in zip(self.parameters, powers, strict=True))

    def _no_energy(self) -> str:
        # One more time always suffices, as an action over a time is an energy.
        known = [ACTION, *(parameter.dimensions for parameter in self.parameters)]
        tables = {name: _matrix([*known, ((name, Fraction(1)),), ENERGY]) for name in ("mass", "length", "time")}
        missing = " or ".join(name for name, table in tables.items() if _solve(table[:, :-1], table[:, -1]) is not None)
        listed = ", ".join(f"{p.name} [{p.unit or 'dimensionless'}]" for p in self.parameters) or "no parameter"
        return (
            f"No product of powers of an action and {listed} has the units of an energy: a dimension of {missing} is "
            "missing. Check the units, and give every constant that the Hamiltonian holds, such as a mass and a "
            "stiffness."
        )


def _matrix(columns: Sequence[Dimensions]) -> Matrix:
    bases = sorted({name for column in (ACTION, *columns) for name, _ in column})
    return Matrix([[Rational(dict(column).get(name, 0)) for column in columns] for name in bases])


def _fixed(names: Sequence[str], solution: Matrix, inputs: Matrix) -> dict[str, Fraction | None]:
    free = inputs.nullspace()
    return {
        name: None if any(vector[row] for vector in free) else Fraction(solution[row].p, solution[row].q)
        for row, name in enumerate(names)
    }


def _whole(vector: Matrix) -> Matrix:
    return vector * sympy.ilcm(1, 1, *(x.q for x in vector))


def _solve(matrix: Matrix, target: Matrix) -> Matrix:
    """The solution that uses the earliest columns, or None if there is none."""
    reduced, pivots = matrix.row_join(target).rref()
    if matrix.cols in pivots:
        return None
    values = dict(zip(pivots, reduced[:, -1], strict=False))
    return Matrix([values.get(column, 0) for column in range(matrix.cols)])
