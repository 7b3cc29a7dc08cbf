"""Choose the terms of one equation of a field."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.equation_error.system import NOISE_FLOOR
from geomsindy.fitting.fields.equation import Equation, Weighed
from geomsindy.fitting.fields.reduction import Example
from geomsindy.regression.moves import Neighbourhood
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import proposals, select_support

_ROUNDS, _RESCUES = 30, 3
# A rate is clear of its noise where its variance is this many times as large.
_CLEAR = 10.0
# The smoothing is no more accurate than this share of a rate.
_SMOOTHING_ERROR = 1e-5
# The errors of a solver or a sensor commonly reach this share of a rate, and further terms would soak them up.
_MINOR = 0.005
_MINOR_SIGNIFICANCE = 6.0


class Choice(NamedTuple):
    """A `model`, the `root` of its covariance, and the `regression` and `prices` that it was chosen by."""

    model: Weighed
    root: Floats
    regression: Regression
    prices: Floats
    converged: bool


class _Errors(NamedTuple):
    """What the best fit tells of the data: its `scatter`, and in those units the rate and the `systematic` residual."""

    scatter: float
    whole: float
    systematic: float

    @classmethod
    def of(cls, equation: Equation, model: Weighed) -> "_Errors":
        scatter = equation.scatter(model)
        whole, systematic = (equation.rates / model.variances).sum(), equation.systematic(model).sum()
        return cls(scatter, whole / scatter, systematic / scatter)

    def prices(self, costs: Floats) -> Floats:
        """What each term must explain, if `costs` is what it must explain against noise alone."""
        if self.systematic > NOISE_FLOOR**2 * self.whole:
            return costs + max(self.systematic, _MINOR**2 * self.whole)
        return np.clip(_MINOR**2 * self.whole, costs, _MINOR_SIGNIFICANCE * costs) + _SMOOTHING_ERROR**2 * self.whole

    def criterion(self, model: Weighed, prices: Floats) -> float:
        return model.misfit / self.scatter + prices[model.support].sum()


def choose(equation: Equation, example: Example, starts: list[Weighed] | None = None) -> Choice:
    """The model whose terms each explain more than noise and the errors of the data could."""
    starts = starts or _first_models(equation)
    errors = _Errors.of(equation, min(starts, key=lambda start: start.misfit))
    prices, inflation = errors.prices(equation.costs), np.full(len(equation.costs), np.nan)
    model, rounds = min(starts, key=lambda start: errors.criterion(start, prices)), 0
    while True:
        root, factors = equation.covariance(model, example)
        inflation[model.members] = factors = np.maximum(factors, 1.0)
        # A term that was never in the model is taken to be as uncertain as the others, until it enters.
        prices = errors.prices(equation.costs * np.nan_to_num(inflation, nan=min(factors, default=1.0)))
        regression = equation.linearised(model, errors.scatter)
        better = _improve(equation, model, regression, prices, errors)
        if better is None or (rounds := rounds + 1) == _ROUNDS:
            return Choice(model, root, regression, prices, better is None)
        model = better
        if model.misfit < errors.scatter * equation.rows:
            errors = min(errors, _Errors.of(equation, model))


def probe(wider: Equation, chosen: Choice, example: Example) -> Weighed | None:
    """The model that is chosen among further terms, if it has any of those."""
    offered, extra = len(chosen.prices), len(wider.terms) - len(chosen.prices)
    here = wider.at(np.pad(chosen.model.coefficients, (0, extra)), np.pad(chosen.model.support, (0, extra)))
    errors = _Errors.of(wider, here)
    regression = wider.linearised(here, errors.scatter)
    support = select_support(regression, errors._replace(systematic=0.0).prices(wider.costs), here.support)
    if not support[offered:].any():
        return None
    model = choose(wider, example, [here, wider.refit(regression.solve(support), support)]).model
    return model if model.support[offered:].any() else None


def _first_models(equation: Equation) -> list[Weighed]:
    """The sets of terms that fixed weights pick, each refitted with its own."""
    everything = np.ones(len(equation.costs), dtype=bool)
    empty = equation.at(np.zeros(len(everything)), ~everything)
    found = {empty.support.tobytes(): empty}

    def add(regression: Regression, support: Mask) -> None:
        if support.tobytes() not in found:
            found[support.tobytes()] = equation.refit(regression.solve(support), support)

    if not everything.any():
        return [empty]
    # The weights come from a fit with all terms, which was weighed by the noise of the rate alone.
    # Bands in which the rate is mostly noise count for little, since they hold most of the bias.
    noisy = 1 + (_CLEAR * equation.counts / np.maximum(empty.misfits, 1)) ** 2
    full = equation.at(equation.with_weights(empty.variances * noisy).solve(everything), everything, empty.members)
    errors = _Errors.of(equation, full)
    regression, prices = equation.with_weights(full.variances * errors.scatter * noisy), errors.prices(equation.costs)
    add(regression, select_support(regression, prices))
    # A residual that seems systematic may only be that of a poor start.
    for _ in range(_RESCUES):
        errors = _Errors.of(equation, best := min(found.values(), key=lambda model: model.misfit))
        if errors.systematic < _MINOR**2 * errors.whole:
            break
        regression, count = equation.linearised(best, errors.scatter), len(found)
        for support in proposals(regression, equation.costs, best.support):
            add(regression, support)
        if len(found) == count:
            break
    return list(found.values())


def _improve(
    equation: Equation, model: Weighed, regression: Regression, prices: Floats, errors: _Errors
) -> Weighed | None:
    """Another set of terms that is better when refitted. A smaller one may be so against the prediction."""
    tried, here = {model.support.tobytes()}, Neighbourhood(regression, model.support, prices)
    smaller = (move().support for move in (here.drop, here.merge))
    for support in chain(proposals(regression, prices, model.support), smaller):
        if support.tobytes() not in tried:
            tried.add(support.tobytes())
            rival = equation.refit(regression.solve(support), support)
            if errors.criterion(rival, prices) < errors.criterion(model, prices):
                return rival
    return None
