"""The forms that fit about as well as the best ones, but are other laws."""

from collections.abc import Callable
from typing import Any

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.doubts import TOLERANCE
from geomsindy.fitting.forms.found import Found, found_model
from geomsindy.fitting.forms.open_search import OpenSearch
from geomsindy.fitting.forms.projection import Form
from geomsindy.fitting.forms.search import RIVAL_MARGIN

# Laws are compared in the data's box, widened on each side by this share of its width or of its distance from zero.
_WIDENED, _POINTS = 0.5, 400
_MOST_RIVALS = 3
# A law that differs by less than this share must come nearer to be a rival: the second margin is for a dearer one.
_WIDE_GAP, _MARGINS = 0.25, (6.0, 3.0)
# Polynomials may win the full fit if they come this near in the search.
_POLYNOMIAL_REACH = 20.0


class Probe:
    """Tells laws from the one whose rates `field_of` gives, at `points` in and around the data's `arguments`."""

    def __init__(self, arguments: list[Any], field_of: Callable[[list[Any]], Floats]) -> None:
        random, self.points = np.random.default_rng(0), []
        for values in arguments:
            low, high = np.min(values), np.max(values)
            margin = _WIDENED * max(high - low, high, -low)
            # What is always positive stays so.
            self.points.append(
                random.uniform(max(low - margin, low / 3 if low >= 0 else -np.inf), high + margin, _POINTS)
            )
        self._fields = [field_of(self.points)]
        sizes = np.sqrt(np.nanmean(field_of(arguments) ** 2, axis=1, keepdims=True))
        self._scale = np.fmax(sizes, np.abs(self._fields[0])) + np.finfo(float).tiny

    def is_rival(self, field: Floats, behind: float, dearer: bool) -> bool:
        """Whether a law with this `field` at the points, and a criterion so far `behind`, is a new rival."""
        gap = min(np.quantile(self._gaps(field, other), 0.9) for other in self._fields)
        rival = bool(gap > TOLERANCE and behind < (RIVAL_MARGIN if gap > _WIDE_GAP else _MARGINS[dearer]))
        self._fields += [field] * rival
        return rival

    def telling(self) -> list[float]:
        """A point at which the laws differ widely. The largest difference of all may be at a pole."""
        gaps = np.mean([np.minimum(self._gaps(field, self._fields[0]), 1.0) for field in self._fields[1:]], axis=0)
        place = np.argsort(gaps, kind="stable")[-_POINTS // 50]
        return [float(values[place]) for values in self.points]

    def _gaps(self, one: Floats, other: Floats) -> Floats:
        return np.nan_to_num(np.abs(one - other) / self._scale, posinf=0.0).max(axis=0)


def rivals(search: OpenSearch) -> list[Found]:
    """The best model with another law in one of its sums, nearest first."""
    near = []
    for number, (best, *others) in enumerate(own.forms for own in search.sums):
        with np.errstate(all="ignore"):
            probe = Probe(search.source.arguments, best.field)
            for form in others:
                behind = form.criterion - best.criterion
                # The best model with a further term that it does not need is no other form.
                needless = form.size > best.size and _kinds(best) <= _kinds(form) and behind > _MARGINS[True]
                if behind < RIVAL_MARGIN and not needless and probe.is_rival(form.field(probe.points), behind, False):
                    near.append((behind, number, form))
    chosen = sorted(near, key=lambda entry: entry[0])[:_MOST_RIVALS]
    return [found_model(search, [*search.best[:i], form, *search.best[i + 1 :]]) for _, i, form in chosen]


def polynomial_rival(search: OpenSearch) -> Found | None:
    """The best model without shapes, unless it is far worse than the best."""
    forms = [next((form for form in own.forms if form.is_simple), None) for own in search.sums]
    simple = [form for form in forms if form is not None]
    behind = sum(form.criterion for form in simple) - sum(form.criterion for form in search.best)
    return found_model(search, simple) if len(simple) == len(forms) and behind < _POLYNOMIAL_REACH else None


def _kinds(form: Form) -> set[Any]:
    return {*form.plain, *((part.group, member) for part in form.parts for member in part.members)}
