"""The BuckiNet head's constraint D_in Ψ = D_out, solved exactly: which monomials have the units of an energy."""

import math
from collections.abc import Sequence
from fractions import Fraction

import sympy
from sympy import Expr, Matrix, Rational, Symbol

from geomsindy.busynet.quantities import ACTION, ENERGY, Dimensions, Parameter

# A group nearer to 1 than this factor cannot be told from a numerical prefactor such as 2π.
_DISTINCT_GROUP = 100.0


class UnitConstraint:
    """All the ways in which an action and the `parameters` multiply to an energy.

    Attributes
    ----------
    inputs, output
        D_in, with a column for the action and then one for each parameter, and D_out.
    exponents
        By ``"I"`` and the parameters' names; None where the units leave a choice.
    groups
        The exponents of each dimensionless group of the parameters alone.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        columns = [ACTION, *(parameter.dimensions for parameter in parameters)]
        self._bases = sorted({name for column in columns for name, _ in column})
        self.inputs, self.output = Matrix.hstack(*map(self._column, columns)), self._column(ENERGY)
        solution = _solve(self.inputs, self.output)
        if solution is None:
            raise ValueError(self._no_energy())
        free = self.inputs.nullspace()
        self.exponents = {
            name: None if any(vector[row] for vector in free) else Fraction(solution[row].p, solution[row].q)
            for row, name in enumerate(["I", *(parameter.name for parameter in parameters)])
        }
        self.groups = [vector * sympy.ilcm(1, *(x.q for x in vector)) for vector in self.inputs[:, 1:].nullspace()]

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

    def _column(self, dimensions: Dimensions) -> Matrix:
        return Matrix([Rational(dict(dimensions).get(name, 0)) for name in self._bases])

    def _no_energy(self) -> str:
        def helps(names: Sequence[str]) -> bool:
            added = [self._column(((name, Fraction(1)),)) for name in names]
            return _solve(Matrix.hstack(self.inputs, *added), self.output) is not None

        # One more time always suffices, as an action over a time is an energy.
        missing = " or ".join(name for name in ("mass", "length", "time") if helps([name]))
        listed = ", ".join(f"{p.name} [{p.unit or 'dimensionless'}]" for p in self.parameters) or "no parameter"
        return (
            f"No product of powers of an action and {listed} has the units of an energy: a dimension of {missing} is "
            "missing. Check the units, and give every constant that the Hamiltonian holds, such as a mass and a "
            "stiffness."
        )


def _solve(matrix: Matrix, target: Matrix) -> Matrix:
    """The solution that uses the earliest columns, or None if there is none."""
    reduced, pivots = matrix.row_join(target).rref()
    if matrix.cols in pivots:
        return None
    values = dict(zip(pivots, reduced[:, -1], strict=False))
    return Matrix([values.get(column, 0) for column in range(matrix.cols)])
