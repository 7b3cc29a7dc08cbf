"""Compare a result with the true equations."""

import warnings

import numpy as np
import sympy

import geomsindy as gs


def judge(data, method, equations):
    """The result, whether its terms are the true ones, and its worst relative error, also in standard errors."""
    with warnings.catch_warnings(action="ignore", category=gs.IdentificationWarning):
        result = gs.identify(data, method)
    true = {(name, sympy.sympify(term)): value for name, own in equations.items() for term, value in own.items()}
    found = {
        (line.name, term): (value, error)
        for line in result.sums
        for term, value, error in zip(line.terms, line.coefficients, line.standard_errors, strict=True)
    }
    if set(found) != set(true):
        return result, False, np.nan, np.nan
    errors = [
        (abs(value / true[key] - 1), abs(value - true[key]) / (error or 1)) for key, (value, error) in found.items()
    ]
    return result, True, *np.max(errors, axis=0)
