"""The terms of all the equations of a grid, chosen under one account of its noise."""

from typing import NamedTuple

from geomsindy.arrays import Mask
from geomsindy.data.grids import GridData
from geomsindy.fitting.fields.columns import Columns
from geomsindy.fitting.fields.equation import Equation
from geomsindy.fitting.fields.reduction import Example, Reduction, reduce_grid
from geomsindy.fitting.fields.search import Choice, choose
from geomsindy.progress import progress


class Attempt(NamedTuple):
    """A grid's `reduction` to some `columns`, its `example` box, and the choice of terms in each equation."""

    columns: Columns
    reduction: Reduction
    example: Example
    equations: list[Equation]
    choices: list[Choice]

    @classmethod
    def of(cls, columns: Columns, data: GridData, white: bool, verbose: bool | None) -> "Attempt":
        """Read `data`, whose noise is taken to be `white` or not, and choose the terms."""
        with progress("Reading the grid", data.nsamples, verbose) as advance:
            reduction, example = reduce_grid(columns.family, data, white, advance)
        equations = [Equation(columns, reduction, number) for number in range(len(columns.equations))]
        return cls(columns, reduction, example, equations, [choose(equation, example) for equation in equations])

    @property
    def missed(self) -> list[float]:
        """The share of each rate that its model misses, beyond noise."""
        return [own.missed_share(choice.model) for own, choice in zip(self.equations, self.choices, strict=True)]

    def with_support(self, number: int, support: Mask) -> "Attempt":
        """With other terms in one equation."""
        equation, choices = self.equations[number], self.choices.copy()
        model = equation.refit(choices[number].regression.solve(support), support)
        choices[number] = choices[number]._replace(model=model, root=equation.covariance(model, self.example)[0])
        return self._replace(choices=choices)
