"""Search for the terms with the least criterion, by keeping and improving the best few models of each size."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from geomsindy.fitting.forms.dictionary import Dictionary
from geomsindy.fitting.forms.moves import Moves, Proposal
from geomsindy.fitting.forms.projection import Form, Part
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import select_support

# Models whose criterion is within this of the best one's are its rivals.
RIVAL_MARGIN = 9.0
# Once the residual is noise, further terms are not expected to take more than this off the deviance.
_HIDDEN_GAIN = 30.0
# A model within this of the best one's criterion may be one change away from a better one.
_NEARBY = 25.0
# Two ways to write one function have misfits that agree to this share.
_SAME_MISFIT = 1e-5
# A residual within this factor of the least that the noise may be is plainly noise.
_PLAINLY_NOISE = 2.0
# Such a model with so few parameters leaves little to search for.
_SMALL = 3
# From full polynomials, at most this many parts are added before terms are dropped again.
_MOST_ADDED = 3
# So many of the models with each further part are pruned.
_PRUNED = 3
# In each round of refinement, this share of the proposals takes so many steps.
_ROUNDS = ((0.33, 2), (0.1, 4), (0.0, None))
# While no model explains the data, those with up to so many parameters are extended even if none pays its price.
_LEAST_DEPTH = 5


class Effort(NamedTuple):
    """How many models of a size are kept, how many new parts are tried on each and on the best, and the most fits."""

    beam: int
    width: int
    wide: int
    evaluations: int


class Search:
    """The models of a `dictionary` that were tried. Each method tries more."""

    def __init__(self, dictionary: Dictionary, effort: Effort) -> None:
        self.dictionary, self.problem, self.effort = dictionary, dictionary.problem, effort
        self._beams: dict[tuple[int, int], list[Form]] = {}
        self._tried: set[Hashable] = set()
        self._expanded: dict[Hashable, tuple[float, int]] = {}
        self._numbers = {group: number for number, group in enumerate(dictionary.groups)}

    @property
    def forms(self) -> list[Form]:
        """The models that are kept, best first."""
        return sorted((form for beam in self._beams.values() for form in beam), key=lambda form: form.criterion)

    @property
    def best(self) -> Form:
        """The model with the least criterion."""
        return min((beam[0] for beam in self._beams.values()), key=lambda form: form.criterion)

    @property
    def is_settled(self) -> bool:
        """Whether the best model leaves only noise, and is so small that few could be cheaper."""
        return self.is_explained(self.best) and self.best.size <= _SMALL

    def start(self, plain: Sequence[int], parts: Sequence[Part] = ()) -> Form | None:
        """Fit and keep one model."""
        form = self.problem.form(plain, parts)
        return form and self.keep(self.problem.refine(form))

    def start_sparse(self, terms: Sequence[int], base: Form, part: Part | None = None) -> None:
        """Keep the choice of a sparse regression among the plain `terms` and the members of a `part`, beside `base`."""
        problem, rows = self.problem, self.problem.rows
        columns, prices = problem.columns[list(terms)], problem.prices[list(terms)]
        if part is not None:
            columns = np.vstack([columns, part.group.columns(rows, part.members, part.constants, slopes=False)])
            prices = np.append(prices, part.group.prices)
        columns = np.vstack([np.where(np.isfinite(columns.sum(axis=1, keepdims=True)), columns, 0.0), base.jacobian.T])
        regression, prices = Regression.of(columns.T, base.target), np.append(prices, np.zeros(base.size))
        support, misfit = np.ones(len(prices), dtype=bool), 0.0
        for _ in range(2):
            misfit = max(misfit, regression.residual_length(regression.solve(support)) ** 2, rows.floor)
            noise = math.sqrt(0.01 * misfit / (rows.deviance(1.01 * misfit) - rows.deviance(misfit)))
            support = select_support(regression.in_units_of(noise), prices)
            members = tuple(itertools.compress(part.members if part else (), support[len(terms) :]))
            parts = (*base.parts, part._replace(members=members)) if part and members else base.parts
            self.start(list(itertools.compress(terms, support)), parts)

    def start_full(self, terms: Sequence[int], base: Form) -> None:
        """Add shapes to all of the plain `terms`, and then drop terms one by one.

        This finds terms that only fit together, and a shape that the plain terms hide until all of them are in.
        """
        form, wide = self.problem.form(terms, base.parts), self.effort.wide
        for _ in range(_MOST_ADDED):
            if form is None or self.is_explained(form) or self._is_spent:
                break
            offers = Moves(self.dictionary, form).additions(wide)
            winners = self._refine_best([offer for offer in offers if not self._level(offer)[1]])
            if not winners or winners[0].criterion >= form.criterion:
                break
            form = winners[0]
            for each in winners[:_PRUNED]:
                self.prune(each)

    def explore(self, nearby: bool = False) -> None:
        """Try the neighbours of every model that is kept, smallest first, until none is left or the effort is spent.

        With `nearby`, only those are tried whose criterion is near the best.
        """
        while not self._is_spent:
            best = self.best
            # A part takes a few parameters at once, and the way to it may lead over a larger model.
            largest = best.size if self.problem.rows.is_noise(best.misfit) else max(best.size + 1, _LEAST_DEPTH)
            waiting = [form for form in self.forms if form.size <= largest and self._is_waiting(form)]
            if nearby or self.is_settled:
                small = -1 if nearby else best.size - 2
                waiting = [f for f in waiting if f.criterion < best.criterion + _NEARBY or f.size <= small]
            if not waiting:
                return
            # The best model goes first whenever it has changed, which ends an easy search early.
            self._expand(best if best in waiting else min(waiting, key=lambda form: form.size), best)

    def prune(self, form: Form | None) -> None:
        """Drop the least useful term of `form`, again and again."""
        while form is not None and self.keep(form).count:
            _, plain, parts, _ = min(Moves(self.dictionary, form).drops(), key=lambda offer: offer.criterion)
            fewer = self.problem.form(plain, parts)
            fewer = fewer and self.problem.refine(fewer)
            form = fewer if fewer and fewer.criterion < form.criterion + _HIDDEN_GAIN else None

    def keep(self, form: Form) -> Form:
        """Put `form` among the best of its size, if it is one."""
        beam, key = self._beams.setdefault(self._level(form), []), self._key(form)
        twins = [o for o in beam if self._key(o) == key or abs(o.misfit - form.misfit) < _SAME_MISFIT * form.misfit]
        if all(form.criterion < twin.criterion for twin in twins):
            beam[:] = sorted([*(o for o in beam if o not in twins), form], key=lambda o: o.criterion)
            del beam[self.effort.beam :]
        return form

    @property
    def _is_spent(self) -> bool:
        return self.problem.evaluations >= self.effort.evaluations

    def is_explained(self, form: Form) -> bool:
        """Whether the residual is plainly noise."""
        return form.misfit < _PLAINLY_NOISE * len(form.target) * self.problem.rows.floor

    def _is_waiting(self, form: Form) -> bool:
        criterion, rank = self._expanded.get(self._key(form), (math.inf, -1))
        return form.criterion < criterion - RIVAL_MARGIN or self._rank(form) > rank

    def _rank(self, form: Form) -> int:
        """2 for the best model, 1 for the best of its size, and 0 for the others."""
        return (form is self.best) + (form is self._beams[self._level(form)][0])

    def _expand(self, form: Form, best: Form) -> None:
        rank, (_, width, wide, _) = self._rank(form), self.effort
        self._expanded[self._key(form)] = (form.criterion, rank)
        gain = min(best.criterion - best.price, _HIDDEN_GAIN) if self.problem.rows.is_noise(best.misfit) else math.inf
        moves = Moves(self.dictionary, form, best.price + gain + RIVAL_MARGIN)
        offers = moves.additions((width, 3 * width, wide)[rank])
        if self.is_explained(form):
            # With only noise left to fit, refining a new part gains little over its grid.
            offers = [offer for offer in offers if offer.criterion < best.criterion + RIVAL_MARGIN]
        offers += moves.drops()
        if rank:
            offers += moves.swaps(wide if rank == 2 else width, width // 3)
        if rank and (form.size + 2 <= best.size or not self.problem.rows.is_noise(best.misfit)):
            offers += moves.pairs(width if form.count or best.size <= _LEAST_DEPTH else wide)
        fresh = {}
        for offer in sorted(offers, key=lambda offer: offer.criterion):
            key = (self._key(offer), *(float(f"{value:.1e}") for part in offer.parts for value in part.constants))
            if key not in self._tried and (offer.is_new or offer.criterion < self._bar(offer)):
                fresh[key] = offer
                self._tried.add(key)
        for level in dict.fromkeys(map(self._level, fresh.values())):
            self._refine_best([offer for offer in fresh.values() if self._level(offer) == level])

    def _refine_best(self, offers: Sequence[Proposal]) -> list[Form]:
        """Refine all of the `offers` a little and the best of them fully. Keeps those, and returns them, best first."""
        forms = list(filter(None, (self.problem.form(offer.plain, offer.parts) for offer in offers)))
        for share, steps in _ROUNDS:
            forms = sorted(forms, key=lambda form: form.promise)[: max(int(share * len(offers)), self.effort.beam)]
            forms = [self.problem.refine(form, self._bar(form), steps=steps) for form in forms]
        return sorted(map(self.keep, forms), key=lambda form: form.criterion)

    def _bar(self, model: Form | Proposal) -> float:
        """The criterion that a model of this size must beat to be kept."""
        beam = self._beams.get(self._level(model), [])
        return beam[-1].criterion if len(beam) == self.effort.beam else math.inf

    def _level(self, model: Form | Proposal) -> tuple[int, bool]:
        """The number of parameters, and whether all terms are simple. Such models have beams of their own."""
        simple = self.problem.is_simple(model.plain, model.parts)
        return len(model.plain) + sum(len(part.sought) + len(part.constants) for part in model.parts), simple

    def _key(self, model: Form | Proposal) -> Hashable:
        return model.plain, tuple(sorted((self._numbers.get(group, -1), members) for group, members, _ in model.parts))
