"""A way from one model to an equivalent one that differs in many terms at once, which no single move can reach."""

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.regression.dense import lapack
from geomsindy.regression.design import INDEPENDENT
from geomsindy.regression.problem import Regression

# Each round about halves the coefficients that are on their way out.
_ROUNDS = 6


def lasso_support(regression: Regression, costs: Floats, support: Mask) -> Mask:
    """As many columns as `support` has: the largest of the fit with the least sum of absolute coefficients.

    The penalty is as weak as the prices are, so it only chooses among models that fit alike. It is minimised as a
    reweighted ridge.
    """
    design, overlaps = regression.design, regression.target @ regression.matrix
    typical = np.sqrt(np.mean((regression.solve(support) * regression.scale)[support] ** 2))
    sizes = np.ones(regression.size)
    for _ in range(_ROUNDS):
        reach = np.sqrt(sizes / costs)
        gram = design.gram * reach * reach[:, None]
        gram.flat[:: len(gram) + 1] += max(typical**-2, (INDEPENDENT * reach.max()) ** 2)
        _, solution, failed = lapack().dposv(gram.T, reach * overlaps / typical, overwrite_a=True)
        if failed:
            return support
        sizes = np.abs(reach * solution)
    found = np.zeros(regression.size, dtype=bool)
    found[np.argsort(-sizes)[: support.sum()]] = True
    return found
