"""The changes to a model's terms that promise most, by linear prediction."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.forms.dictionary import Dictionary, unit_rows
from geomsindy.fitting.forms.projection import DEPENDENT, Form, Part
from geomsindy.fitting.forms.terms import KNOWN, TermGroup
from geomsindy.regression.dense import column_norms, orthonormal_factors, triangular_inverse

# Of the plain terms of each kind, and of further members of a model's parts, so many are proposed.
_FEW = 3


class Proposal(NamedTuple):
    """The terms of a model that has yet to be fitted, and its `criterion` as a linear prediction gives it.

    If its last part `is_new`, that is at a point of a grid, and may do much better.
    """

    criterion: float
    plain: tuple[int, ...]
    parts: tuple[Part, ...]
    is_new: bool = False


class _Base(NamedTuple):
    """Terms to add to, their misfit, and each column's product with their residual and square outside their span."""

    plain: tuple[int, ...]
    parts: tuple[Part, ...]
    misfit: float
    inner: Floats
    free: Floats


class Moves:
    """The neighbours of `form` in a `dictionary` whose price is below `dearest`.

    Terms are ranked after the model's columns and its slopes by its own constants are projected out. Simple terms,
    other plain ones, further members of the model's parts and new parts have a quota each, since the flexible ones
    would otherwise crowd out the rest. New parts come from `width` groups.
    """

    def __init__(self, dictionary: Dictionary, form: Form, dearest: float = np.inf) -> None:
        self._dictionary, self._form, self._dearest, self._problem = dictionary, form, dearest, form.problem
        jacobian = form.jacobian
        self._span, triangle = orthonormal_factors(jacobian / column_norms(jacobian))
        # A constant that does nothing has no direction of its own.
        idle = np.abs(triangle.diagonal()) < DEPENDENT**2
        self._span[:, idle] = 0.0
        self._inverse, self._fitted = triangular_inverse(triangle + np.diag(idle * 1.0)), form.target @ self._span
        self._residual = form.target - self._span @ self._fitted
        self._misfit = float(self._residual @ self._residual)
        self._absent = [tuple(m for m in range(len(g.fields)) if m not in members) for g, members, _ in form.parts]

    def drops(self) -> list[Proposal]:
        """Without each term, and without each part as a whole."""
        rows, price = self._problem.rows, self._problem.price
        return [
            Proposal(rows.deviance(self._misfit + float(lost @ lost)) + price(plain, parts), plain, parts)
            for plain, parts, directions in self._removals
            for lost in [self._fitted @ directions]
        ]

    def additions(self, width: int) -> list[Proposal]:
        """With a further term."""
        return self._best_for(self._base, width, _FEW)

    def swaps(self, width: int, simple_width: int) -> list[Proposal]:
        """With another term in place of each. A simple term is replaced by only `simple_width` new parts."""
        found, (*_, misfit, inner, free) = [], self._base
        for plain, parts, directions in self._removals:
            lost, freed = self._fitted @ directions, directions.T @ self._products[:-1]
            room = free + np.einsum("ij,ij->j", freed, freed)
            base = _Base(plain, parts, misfit + float(lost @ lost), inner + lost @ freed, room)
            simple = min(set(self._form.plain) - set(plain), default=np.inf) < self._problem.simple
            found += self._best_for(base, simple_width if simple else width, 1 if simple else _FEW)
        return found

    def pairs(self, width: int) -> list[Proposal]:
        """With two further terms, which may be of no use one at a time."""
        (terms, gram), (plain, parts, misfit, inner, free) = self._dictionary.leading, self._base
        usable, count = free[terms] > DEPENDENT**2, gram.shape[1]
        if not usable.any() or self._form.price + 2 * self._dictionary.cheapest > self._dearest:
            return []
        terms, along, lengths = terms[usable], self._products[:-1], np.sqrt(free[terms[usable]])
        shared = (gram[usable] - along[:, terms].T @ along[:, :count]) / lengths[:, None]
        gains = inner[terms] / lengths
        inners, frees = inner[:count] - gains[:, None] * shared, free[:count] - shared * shared
        second = inners * inners / np.where(frees > 100 * DEPENDENT**2, frees, np.inf)
        found, plains = [], len(self._problem.prices)
        for columns, quota in ((second[:, :plains], 0), (second[:, plains:], width)):
            left = np.maximum(misfit - gains**2 - columns.max(axis=1, initial=0.0), 0.0)
            criteria = self._problem.rows.deviance(left) + self._problem.prices[terms]
            for row in np.argsort(criteria, kind="stable")[: _FEW if columns.size else 0].tolist():
                fuller = tuple(sorted((*plain, int(terms[row]))))
                found += self._best_for(
                    _Base(fuller, parts, misfit - gains[row] ** 2, inners[row], frees[row]), quota, 1
                )
        return found

    @cached_property
    def _products(self) -> Floats:
        """Of the span, and last of the residual, with each column: the dictionary's, then the parts' absent members."""
        basis, rows = np.vstack([self._span.T, self._residual]), self._problem.rows
        own = (
            g.columns(rows, absent, at, False)
            for (g, _, at), absent in zip(self._form.parts, self._absent, strict=True)
        )
        return np.hstack([basis @ self._dictionary.units.T, *(basis @ unit_rows(columns).T for columns in own)])

    @cached_property
    def _base(self) -> _Base:
        along, form = self._products[:-1], self._form
        return _Base(form.plain, form.parts, self._misfit, self._products[-1], 1 - np.einsum("ij,ij->j", along, along))

    @cached_property
    def _removals(self) -> list[tuple[tuple[int, ...], tuple[Part, ...], Floats]]:
        """What is left after each drop, and the directions of the span that only the dropped parameters reach."""
        return [
            (plain, parts, orthonormal_factors(self._inverse[gone].T)[0])
            for plain, parts, gone in _removals(self._form)
        ]

    def _best_for(self, base: _Base, width: int, few: int) -> list[Proposal]:
        problem, dictionary, (plain, parts, misfit, inner, free) = self._problem, self._dictionary, base
        price, count, total = problem.price(plain, parts), len(problem.prices), len(dictionary.units)
        left = np.maximum(misfit - inner * inner / np.maximum(free, DEPENDENT**2), 0.0)
        left[free < DEPENDENT**2] = np.inf

        def best(misfits: Floats, prices: Floats, most: int | None) -> list[tuple[int, float]]:
            criteria = np.where(price + prices < self._dearest, problem.rows.deviance(misfits) + price + prices, np.inf)
            order = np.argsort(criteria, kind="stable")[:most]
            return [pair for pair in zip(order.tolist(), criteria[order].tolist(), strict=True) if pair[1] < np.inf]

        found = [
            Proposal(criterion, tuple(sorted((*plain, first + term))), parts)
            for first, stop in ((0, problem.simple), (problem.simple, count))
            for term, criterion in best(left[first:stop], problem.prices[first:stop], few)
        ]
        if len(left) > total and len(parts) == len(self._absent):
            absent = [(number, member) for number, own in enumerate(self._absent) for member in own]
            for index, criterion in best(left[total:], np.array([parts[n].group.prices[m] for n, m in absent]), few):
                number, member = absent[index]
                fuller = parts[number]._replace(members=tuple(sorted((*parts[number].members, member))))
                found.append(Proposal(criterion, plain, (*parts[:number], fuller, *parts[number + 1 :])))
        if not (dictionary.choices and width):
            return found
        bounds, barred = dictionary.bounds, {part.group for part in parts if not part.group.repeats}
        chosen: dict[TermGroup, list[int]] = {}
        for index, criterion in best(np.minimum.reduceat(left[:total], bounds[:-1]), dictionary.choice_prices, None):
            group, member = dictionary.choices[index]
            if group in barred or (group not in chosen and len(chosen) == width):
                continue
            # The grid may misjudge the members of a group, so its first and plainest is tried in any case.
            if len(own := chosen.setdefault(group, [])) < 1 + (few > 1) or member == 0:
                own.append(member)
                start = group.starts[left[bounds[index] : bounds[index + 1]].argmin()]
                found.append(Proposal(criterion, plain, (*parts, Part(group, (member,), start)), True))
        return found


def _removals(form: Form) -> Iterator[tuple[tuple[int, ...], tuple[Part, ...], list[int]]]:
    """The terms that are left without each term and each part, and the columns of the Jacobian that go."""
    plain, parts = form.plain, form.parts
    for place in range(len(plain)):
        yield plain[:place] + plain[place + 1 :], parts, [place]
    term, constant = len(plain), form.count
    for number, part in enumerate(parts):
        before, after, sought = parts[:number], parts[number + 1 :], part.sought
        for place, member in enumerate(sought if len(part.members) > 1 else (), term):
            fewer = part._replace(members=tuple(other for other in part.members if other != member))
            yield plain, (*before, fewer, *after), [place]
        if KNOWN not in part.members:
            yield (
                plain,
                before + after,
                [*range(term, term + len(sought)), *range(constant, constant + len(part.constants))],
            )
        term, constant = term + len(sought), constant + len(part.constants)
