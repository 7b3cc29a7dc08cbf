"""Choose the terms of a model with a mass matrix from its accelerations."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from sympy import Symbol

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.forms.ranges import constant_scans
from geomsindy.fitting.implicit.balance import Balance, Residual
from geomsindy.fitting.implicit.proposals import MassHold, definite_proposals
from geomsindy.fitting.implicit.terms import terms_of
from geomsindy.fitting.noise import root_mean_square
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import column_costs, select_support

_ROUNDS = 30
_TOLERANCE, _ITERATIONS = 0.5, 8
# The first mass matrix is the simplest that is within about this share of a constant, diagonal one.
_FIRST_ERROR = 0.03
# A simpler model is sought at these multiples of the prices, and may leave a residual this many times as large.
_DEARER, _NEARLY = (3, 30), 1.6
_BANNED = 1e30


class Search:
    """Minimises the criterion of `balance`, in which each acceleration's noise is its residual.

    That noise is at least the share `floor` of its size, and `inflation` multiplies every price.
    """

    def __init__(self, balance: Balance, floor: float, inflation: float = 1.0) -> None:
        self.balance, self.floor = balance, floor * balance.size
        self.costs = inflation * column_costs(balance.rows, balance.family.operations)
        self.converged = False

    def level(self, point: Residual) -> Floats:
        """The standard deviation of each acceleration's residual."""
        spare = max(self.balance.rows - len(point.members) + 1, 1)
        return root_mean_square(point.residuals) * np.sqrt(self.balance.rows / spare)

    def criterion(self, point: Residual) -> float:
        """The less, the better."""
        misfit = 2 * len(point.residuals) * np.log(np.hypot(self.level(point), self.floor)).sum()
        return float(misfit + self.costs[point.members].sum())

    def fitted(self, parameters: Parameters) -> Residual | None:
        """The best model with these terms. None unless the mass matrix is positive definite."""
        point = self.balance.linearise(parameters)
        return point and self.balance.minimise(point, _TOLERANCE, _ITERATIONS)[0]

    def reweighted(self, point: Residual) -> Residual:
        """`point` refitted with the weights for its own residual."""
        self.balance.noise = np.hypot(self.level(point), self.floor)
        return self.fitted(point.parameters) or point

    def best(self, duration: float) -> Residual:
        """The best model that is found from no start, on runs that last about a `duration`."""
        constants, scans = self.balance.constants, self._scans(duration)
        trials = (
            [scans[place][attempt % len(scans[place])] for place in constants.owner] for attempt in range(_ROUNDS)
        )
        point = next(filter(None, (self._free_motion(np.array(values, dtype=float)) for values in trials)), None)
        if point is None:
            raise ValueError(
                "The kinetic terms of the basis give no mass matrix that is finite and positive definite on all of "
                "the data. Add the square of each velocity, or check the guesses for the constants."
            )
        point = self._uncoupled(point, self.improved(point))
        for place, values in [*scans.items()] * min(len(scans), 2):
            rival = self._scanned(point, constants.owner == place, values)
            if rival and self.criterion(rival) < self.criterion(point) - 1:
                point = self.improved(rival)
        return point

    def simpler(self, best: Residual) -> Residual | None:
        """The model with the fewest terms whose residual is nearly as small as that of `best`, if it has fewer.

        Many Lagrangians follow one orbit, and the errors of noisy states may favour a false one. So these terms are
        chosen in one go, from free motion and at higher prices.
        """
        level, free = self.level(best), self._free_motion(best.parameters.constants)
        regression = self.linear_model(free, as_measured=True) if free and (level > self.floor).all() else None
        if free is None or regression is None:
            return None
        few = self.balance.few(free.parameters.constants)
        found = chain(*(definite_proposals(regression, each * self.costs, free.coefficients, few) for each in _DEARER))
        fewer = {(values != 0).tobytes(): values for values in found if np.count_nonzero(values) < len(best.members)}
        rivals = filter(None, (self.fitted(free.parameters.with_terms(values)) for values in fewer.values()))
        near = (rival for rival in rivals if np.log(self.level(rival) / level).mean() < np.log(_NEARLY))
        return min(near, key=lambda rival: (len(rival.members), self.criterion(rival)), default=None)

    def _scans(self, duration: float) -> dict[int, Floats]:
        """For each constant that is sought, by its place among the names, values to try with the likeliest first."""
        family, constants, windows = self.balance.family, self.balance.constants, self.balance.windows
        if not constants.size:
            return {}
        parts = [*(candidate.term for candidate in family.candidates), *family.structure.variables.measured.values()]
        arguments, terms = windows.arguments(np.nan_to_num(constants.guess)), [(part, np.nan) for part in parts]
        scans = constant_scans(family.graph.symbols, arguments, constants, terms, len(windows.shares), duration)
        return {place: scan.values for place, scan in zip(constants.varying.tolist(), scans, strict=True)}

    def _uncoupled(self, free: Residual, best: Residual) -> Residual:
        """`best`, or a better model that has springs where it has constant masses off the diagonal.

        The two can move exactly alike, and yet be too far apart for a linearisation to lead from one to the other.
        """
        terms, costs = terms_of(self.balance.family), self.costs
        mass = terms.mass.take(terms.nodes[terms.mass.node] == terms.family.graph.one)
        coupling = np.isin(np.arange(len(costs)), mass.coefficient[mass.row % (terms.count + 1) != 0])
        if not (coupling & best.parameters.support & ~free.parameters.support).any():
            return best
        self.costs = np.where(coupling, _BANNED, costs)
        rival, self.costs = self.improved(free), costs
        return self.reweighted(min(best, rival, key=self.criterion))

    def _scanned(self, point: Residual, numbers: Mask, values: Floats) -> Residual | None:
        """The model with one constant at the best of its `values`, and with all the terms that hold constants."""
        family, named = self.balance.family, list(map(Symbol, self.balance.constants.names))
        support = point.parameters.support | [candidate.term.has(*named) for candidate in family.structure.free]
        models = (
            Parameters(point.coefficients, support, np.where(numbers, value, point.parameters.constants))
            for value in values
        )
        trials = filter(None, map(self.balance.linearise, models))
        best = min(trials, key=lambda trial: trial.step(self.balance.constants).misfit, default=None)
        return best and self.fitted(best.parameters)

    def _free_motion(self, constants: Floats) -> Residual | None:
        """A model with no forces, whose masses give every coordinate about the same kinetic energy."""
        few, speeds = self.balance.few(constants), self.balance.speeds
        if not np.isfinite(few.features).all():
            return None
        hold = MassHold(few, np.broadcast_to(np.diag(speeds), (few.size, few.count, few.count)))
        regression = Regression.of(hold.matrix / _FIRST_ERROR, hold.target / _FIRST_ERROR)
        for support in (select_support(regression, self.costs), regression.design.nonzero):
            if point := self.balance.linearise(Parameters(regression.solve(support), support, constants)):
                return point
        return None

    def improved(self, point: Residual) -> Residual:
        """Change the terms for as long as a proposal is better when it is refitted."""
        tried = {point.parameters.support.tobytes()}
        for _ in range(_ROUNDS):
            point = self.reweighted(point)
            for coefficients in self._proposals(point):
                if (key := (coefficients != 0).tobytes()) not in tried:
                    tried.add(key)
                    rival = self.fitted(point.parameters.with_terms(coefficients))
                    if rival and self.criterion(rival) < self.criterion(point):
                        point = rival
                        break
            else:
                self.converged = True
                break
        return point

    def linear_model(self, point: Residual, as_measured: bool = False) -> Regression | None:
        """The problem for the coefficients of all candidates. None if one is not finite."""
        full = self.balance.linearise(point.parameters, np.arange(self.balance.family.size), as_measured)
        return None if full is None else full.regression.shifted(point.coefficients)

    def _proposals(self, point: Residual) -> Iterator[Floats]:
        few = self.balance.few(point.parameters.constants)
        for as_measured in (False, True):
            if regression := self.linear_model(point, as_measured):
                yield from definite_proposals(regression, self.costs, point.coefficients, few, bold=as_measured)
