"""Reasons to doubt the equations that were found on a grid."""

import numpy as np

from geomsindy.fitting.doubts import Doubts, listed
from geomsindy.fitting.fields.attempt import Attempt
from geomsindy.fitting.fields.equation import Equation
from geomsindy.fitting.fields.search import probe
from geomsindy.symbolic.printing import expression_text

# The error of a solver, or of a grid that resolves its field, stays under this share of a rate.
NOTABLE = 0.02
# Fields change by less than the first share of their spread between samples, beyond a polynomial, if the grid resolves
# them. From the second on, the grid is too coarse even if the model happens to fit.
_ROUGH, _ALIASED = 0.003, 0.1
_FEW_SPARE_ROWS = 12


def review(attempt: Attempt, automatic: bool, doubts: Doubts) -> None:
    """Collect the doubts about the terms of `attempt`. Unless they stay `automatic`, close calls do not matter."""
    columns, reduction, _, equations, choices = attempt
    missed = np.zeros(columns.family.dimension)
    missed[columns.equations] = attempt.missed
    for row, equation, (model, _, regression, prices, _) in zip(columns.equations, equations, choices, strict=True):
        if regression.size:
            doubts.check_dependence(equation.members, regression, prices, model.coefficients)
            # Linear terms cancel by nature wherever a pattern keeps its wavelength.
            nonlinear = columns.operations[equation.terms] > 1
            amplification = regression.standard_errors(model.support) * regression.scale
            doubts.check_cancellation(equation.members, amplification * nonlinear)
        if automatic and missed[row] <= NOTABLE:
            doubts.check_margin(equation.members, regression, prices, model.support)
    unexplained = missed > NOTABLE
    coarse = reduction.roughness > (_ROUGH if unexplained.any() else _ALIASED)
    if coarse.any():
        doubts.add(
            f"The grid is too coarse along {listed([columns.axes[i] for i in np.flatnonzero(coarse)])}: the fields "
            "have detail as fine as its step, or are lost in noise, so the terms may be wrong. Sample it more finely, "
            "or mask any jumps with NaN."
        )
    if unexplained.any():
        doubts.add_unexplained(unexplained, missed, "is systematic, and not noise", "check that the noise is white")
    if (aperiodic := reduction.seams > NOTABLE).any():
        doubts.add(
            f"The fields do not repeat along {listed([columns.axes[i] for i in np.flatnonzero(aperiodic)])}, "
            "so the fit did not take them to be periodic. Leave the axis out of periodic, or give exactly one period."
        )
    if any(equation.rows < len(equation.members) + _FEW_SPARE_ROWS for equation in equations):
        doubts.add_too_few(reduction.points)
    if not all(choice.converged for choice in choices):
        doubts.add_unconverged("Try a smaller basis or a finer grid.")
    for number in range(len(choices)):
        _check_probes(attempt, number, doubts)


def _check_probes(attempt: Attempt, number: int, doubts: Doubts) -> None:
    """Look for terms outside the library that explain the data better, and so were imitated or left out."""
    columns, reduction, example, _, choices = attempt
    wider = Equation(columns, reduction, number, probing=True)
    offered = len(wider.members)
    model = probe(wider, choices[number], example) if len(wider.terms) > offered else None
    if model is not None and wider.missed_share(model) <= NOTABLE:
        names, lacking = columns.family.names, wider.terms[offered:][model.support[offered:]]
        terms = [expression_text(columns.terms[place]) for place in lacking]
        doubts.add(
            f"The library may be missing a term: the equation of {names[columns.equations[number]]} fits the data "
            f"better with {listed(terms)}, for which other terms may now stand in. Add CustomBasis({terms})."
        )
