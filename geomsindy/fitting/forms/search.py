"""Search for the terms with the least criterion, by keeping and improving the best few models of each size."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from geomsindy.fitting.forms.dictionary import Dictionary, Proposal, removals
from geomsindy.fitting.forms.projection import Form, Part
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import select_support

# Models whose criterion is within this of the best one's are its rivals.
RIVAL_MARGIN = 6.0
# Once the residual is noise, further terms are not expected to take more than this off the deviance.
_HIDDEN_GAIN = 30.0
# Two ways to write one function have misfits that agree to this share.
_SAME_MISFIT = 1e-5
# From full polynomials, at most this many parts are added before terms are dropped again.
_MOST_ADDED = 3


class Effort(NamedTuple):
    """How many models of a size are kept, how many new parts are tried on each, and how many fits there may be."""

    beam: int
    width: int
    evaluations: int


class Search:
    """The models of a `dictionary` that were tried. Each method tries more."""

    def __init__(self, dictionary: Dictionary, effort: Effort) -> None:
        self.dictionary, self.problem, self.effort = dictionary, dictionary.problem, effort
        self._beams: dict[tuple[int, int], list[Form]] = {}
        self._tried: set[Hashable] = set()
        self._expanded: dict[Hashable, tuple[float, bool]] = {}
        self._numbers = {group: number for number, group in enumerate(dictionary.groups)}

    @property
    def forms(self) -> list[Form]:
        """The models that are kept, best first."""
        return sorted((form for beam in self._beams.values() for form in beam), key=lambda form: form.criterion)

    @property
    def best(self) -> Form:
        """The model with the least criterion."""
        return min((beam[0] for beam in self._beams.values()), key=lambda form: form.criterion)

    def start(self, plain: Sequence[int], parts: Sequence[Part] = ()) -> Form | None:
        """Fit and keep one model."""
        form = self.problem.form(plain, parts)
        return form and self.keep(self.problem.refine(form))

    def start_sparse(self, terms: Sequence[int], base: Form) -> None:
        """Keep the choice that a plain sparse regression makes among the plain `terms`, beside the parts of `base`."""
        problem, rows = self.problem, self.problem.rows
        terms = [term for term in terms if np.isfinite(problem.columns[term]).all()]
        matrix = np.column_stack([problem.columns[terms].T, base.jacobian[:, len(base.plain) :]])
        regression, prices = Regression.of(matrix, base.target), np.zeros(matrix.shape[1])
        prices[: len(terms)], support, misfit = problem.prices[terms], prices == 0, 0.0
        for _ in range(2):
            misfit = max(misfit, regression.residual_length(regression.solve(support)) ** 2, rows.floor)
            noise = math.sqrt(0.01 * misfit / (rows.deviance(1.01 * misfit) - rows.deviance(misfit)))
            support = select_support(
                Regression(regression.design, regression.scale / noise, base.target / noise), prices
            )
            self.start([term for term, chosen in zip(terms, support, strict=False) if chosen], base.parts)

    def start_full(self, terms: Sequence[int], base: Form) -> None:
        """Add parts to all of the plain `terms`, and then drop terms one by one.

        This finds terms that only fit together, and a part that the plain terms hide until all of them are in.
        """
        form = self.problem.form(terms, base.parts)
        for _ in range(_MOST_ADDED):
            if form is None or self.problem.rows.is_noise(form.misfit):
                break
            offers = self.dictionary.neighbours(form, self.effort.width, math.inf, False)
            fuller = self._best_of(offer for offer in offers if offer.parts != () and _terms(offer) > form.count)
            if fuller is None or fuller.criterion >= form.criterion:
                break
            form = fuller
            self.prune(form)

    def explore(self) -> None:
        """Try the neighbours of every model that is kept, smallest first, until none is left or the effort is spent."""
        while self.problem.evaluations < self.effort.evaluations:
            best = self.best
            # A part takes a few parameters at once, and the way to it may lead over a larger model.
            largest = best.size + (0 if self.problem.rows.is_noise(best.misfit) else 1)
            waiting = [form for form in self.forms if form.size <= largest and self._is_waiting(form, best)]
            if not waiting:
                return
            # The best model goes first whenever it has changed, which ends an easy search early.
            form = best if best in waiting else min(waiting, key=lambda form: form.size)
            self._expand(form, best)

    def keep(self, form: Form) -> Form:
        """Put `form` among the best of its size, if it is one."""
        beam, key = self._beams.setdefault(_level(form), []), self._key(form)
        twins = [o for o in beam if self._key(o) == key or abs(o.misfit - form.misfit) < _SAME_MISFIT * form.misfit]
        if all(form.criterion < twin.criterion for twin in twins):
            beam[:] = sorted([*(o for o in beam if o not in twins), form], key=lambda o: o.criterion)[
                : self.effort.beam
            ]
        return form

    def _is_waiting(self, form: Form, best: Form) -> bool:
        criterion, swapped = self._expanded.get(self._key(form), (math.inf, False))
        return form.criterion < criterion - RIVAL_MARGIN or (form is best and not swapped)

    def _expand(self, form: Form, best: Form) -> None:
        rows, swaps = self.problem.rows, form is self._beams[_level(form)][0]
        self._expanded[self._key(form)] = (form.criterion, swaps)
        gain = min(best.criterion - best.price, _HIDDEN_GAIN) if rows.is_noise(best.misfit) else math.inf
        width = self.effort.width * (2 if form is best else 1)
        offers = self.dictionary.neighbours(form, width, best.price + gain + RIVAL_MARGIN, swaps)
        probes = []
        for offer in sorted(offers, key=lambda offer: offer.criterion):
            key = (self._key(offer), *(float(f"{value:.1e}") for part in offer.parts for value in part.constants))
            # Only the constants of a new part are not yet allowed for in the prediction.
            hopeful = len(offer.parts) and not any(offer.parts[-1].constants is own.constants for own in form.parts)
            if key not in self._tried and (hopeful or offer.criterion < self._bar(offer)):
                self._tried.add(key)
                probes.append(self.problem.form(offer.plain, offer.parts))
        for probe in sorted(filter(None, probes), key=lambda probe: probe.promise):
            if probe.promise < (bar := self._bar(probe)):
                self.keep(self.problem.refine(probe, bar))

    def _best_of(self, offers: Iterable[Proposal]) -> Form | None:
        best = None
        probes = filter(None, (self.problem.form(offer.plain, offer.parts) for offer in offers))
        for probe in sorted(probes, key=lambda probe: probe.promise):
            bar = best.criterion if best else math.inf
            if probe.promise < bar and (refined := self.problem.refine(probe, bar)).criterion < bar:
                best = refined
        return best

    def prune(self, form: Form | None) -> None:
        """Drop the least useful term of `form`, again and again."""
        while form is not None and self.keep(form).count:
            offers = sorted(removals(form), key=lambda offer: offer.criterion)
            fewer = self._best_of(offers[:1])
            form = fewer if fewer and fewer.criterion < form.criterion + _HIDDEN_GAIN else None

    def _bar(self, model: Form | Proposal) -> float:
        """The criterion that a model of this size must beat to be kept."""
        beam = self._beams.get(_level(model), [])
        return beam[-1].criterion if len(beam) == self.effort.beam else math.inf

    def _key(self, model: Form | Proposal) -> Hashable:
        return model.plain, tuple(sorted((self._numbers.get(group, -1), members) for group, members, _ in model.parts))


def _terms(model: Form | Proposal) -> int:
    return len(model.plain) + sum(len(part.sought) for part in model.parts)


def _level(model: Form | Proposal) -> tuple[int, int]:
    """The number of parameters, and whether there are parts. Plain models have beams of their own."""
    return _terms(model) + sum(len(part.constants) for part in model.parts), bool(model.parts)
