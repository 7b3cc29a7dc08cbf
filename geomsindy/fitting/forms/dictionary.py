"""Every term at every start of its constants, and which of them would most improve a model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.forms.projection import DEPENDENT, Form, Part, Problem
from geomsindy.fitting.forms.terms import KNOWN, TermGroup
from geomsindy.regression.dense import column_norms, orthonormal_factors, triangular_inverse


class Proposal(NamedTuple):
    """The terms of a model that has yet to be fitted, and its `criterion` as a linear prediction gives it."""

    criterion: float
    plain: tuple[int, ...]
    parts: tuple[Part, ...]


class _Removal(NamedTuple):
    """What is left of a model without some of its `parameters`, which are columns of its Jacobian."""

    plain: tuple[int, ...]
    parts: tuple[Part, ...]
    parameters: list[int]


class Dictionary:
    """The unit columns of the plain terms of `problem`, and of each member of `groups` at each start."""

    def __init__(self, problem: Problem, groups: Sequence[TermGroup]) -> None:
        self.problem, self.groups = problem, [group for group in groups if group.fields and group.known is None]
        blocks = [problem.columns, *(group.grid_columns(problem.rows) for group in self.groups)]
        self._units = _unit_rows(np.concatenate([block.reshape(-1, len(problem.rows.target)) for block in blocks]))
        # Each member of each group is one choice, at the best of its starts.
        self._choices = [(group, member) for group in self.groups for member in range(len(group.fields))]
        self._bounds = np.cumsum([len(problem.prices), *(len(group.starts) for group, _ in self._choices)])
        self._prices = np.array([group.price + group.prices[member] for group, member in self._choices])

    def neighbours(self, form: Form, width: int, dearest: float, swaps: bool) -> list[Proposal]:
        """Models with a term more or fewer, and with `swaps` one exchanged, whose price is below `dearest`.

        Terms are ranked after the model's columns and its slopes by its own constants are projected out.
        Plain terms, further members of the model's parts and new parts have a quota each, in proportion to `width`,
        since the flexible ones would otherwise crowd out the rest.
        """
        span, inverse, residual = _factors(form)
        extra = [(number, member) for number, part in enumerate(form.parts) for member in _absent(part)]
        own = [part.group.columns(self.problem.rows, _absent(part), part.constants, False) for part in form.parts]
        basis = np.column_stack([span, residual])
        products = np.concatenate([self._units @ basis, *(_unit_rows(columns) @ basis for columns in own)]).T.copy()
        along, inner = products[:-1], products[-1]
        free = 1 - np.einsum("ij,ij->j", along, along)
        misfit, fitted = float(residual @ residual), form.target @ span
        found = self._additions(form, inner, free, misfit, extra, width, dearest)
        for removal in _removals(form):
            # The directions that only the removed parameters reach.
            directions = orthonormal_factors(inverse[removal.parameters].T)[0]
            lost = fitted @ directions
            without = misfit + float(lost @ lost)
            price = self.problem.price(removal.plain, removal.parts)
            found.append(Proposal(self.problem.rows.deviance(without) + price, removal.plain, removal.parts))
            if swaps:
                freed = directions.T @ along
                room, whole = free + np.einsum("ij,ij->j", freed, freed), len(removal.parts) < len(form.parts)
                quota = width if len(removal.parameters) > 1 else max(width // 4, 1)
                found += self._additions(
                    removal, inner + lost @ freed, room, without, extra * (not whole), quota, dearest
                )
        return found

    def _additions(
        self,
        base: Form | _Removal,
        inner: Floats,
        free: Floats,
        misfit: float,
        extra: list[tuple[int, int]],
        width: int,
        dearest: float,
    ) -> list[Proposal]:
        """The best terms to add to `base`, given each column's product with the residual and its free square."""
        problem, (plain, parts) = self.problem, (base.plain, base.parts)
        price, few, count = problem.price(plain, parts), max(width // 3, 1), len(problem.prices)
        left = np.maximum(misfit - inner * inner / np.maximum(free, DEPENDENT**2), 0.0)
        left[free < DEPENDENT**2] = np.inf

        def best(misfits: Floats, prices: Floats, most: int) -> list[tuple[int, float]]:
            criteria = np.where(price + prices < dearest, problem.rows.deviances(misfits) + price + prices, np.inf)
            order = np.argsort(criteria, kind="stable")[:most]
            return [pair for pair in zip(order.tolist(), criteria[order].tolist(), strict=True) if pair[1] < np.inf]

        found = [
            Proposal(criterion, tuple(sorted((*plain, term))), parts)
            for term, criterion in best(left[:count], problem.prices, few)
        ]
        prices = np.array([parts[number].group.prices[member] for number, member in extra])
        for index, criterion in best(left[len(self._units) :], prices, few) if extra else ():
            number, member = extra[index]
            fuller = parts[number]._replace(members=tuple(sorted((*parts[number].members, member))))
            found.append(Proposal(criterion, plain, (*parts[:number], fuller, *parts[number + 1 :])))
        if not self._choices:
            return found
        # Two members of one group are enough, so that the others have their turn.
        taken = {part.group: 0 if part.group.repeats else 2 for part in parts}
        least, total = np.minimum.reduceat(left[: len(self._units)], self._bounds[:-1]), len(found) + width
        for index, criterion in best(least, self._prices, len(least)):
            group, member = self._choices[index]
            if taken.get(group, 0) < 2:
                taken[group] = taken.get(group, 0) + 1
                start = group.starts[left[self._bounds[index] : self._bounds[index + 1]].argmin()]
                found.append(Proposal(criterion, plain, (*parts, Part(group, (member,), start))))
                if len(found) == total:
                    break
        return found


def removals(form: Form) -> list[Proposal]:
    """The models with one term fewer."""
    problem, (span, inverse, residual) = form.problem, _factors(form)
    found = []
    for plain, parts, parameters in _removals(form):
        lost = form.target @ span @ orthonormal_factors(inverse[parameters].T)[0]
        deviance = problem.rows.deviance(float(residual @ residual + lost @ lost))
        found.append(Proposal(deviance + problem.price(plain, parts), plain, parts))
    return found


def _factors(form: Form) -> tuple[Floats, Floats, Floats]:
    """Q and R⁻¹ of a model's Jacobian in unit columns, and the residual that it leaves."""
    jacobian = form.jacobian
    span, triangle = orthonormal_factors(jacobian / column_norms(jacobian))
    # A constant that does nothing has no direction of its own.
    idle = np.abs(triangle.diagonal()) < DEPENDENT**2
    span[:, idle] = 0.0
    residual = form.target - span @ (form.target @ span)
    return span, triangular_inverse(triangle + np.diag(idle * 1.0)), residual


def _absent(part: Part) -> tuple[int, ...]:
    return tuple(member for member in range(len(part.group.fields)) if member not in part.members)


def _removals(form: Form) -> Iterator[_Removal]:
    """Each term on its own, and each part as a whole."""
    plain, parts = form.plain, form.parts
    for place in range(len(plain)):
        yield _Removal(plain[:place] + plain[place + 1 :], parts, [place])
    term, constant = len(plain), form.count
    for number, part in enumerate(parts):
        before, after, sought = parts[:number], parts[number + 1 :], part.sought
        for place, member in enumerate(sought if len(part.members) > 1 else (), term):
            fewer = part._replace(members=tuple(other for other in part.members if other != member))
            yield _Removal(plain, (*before, fewer, *after), [place])
        if KNOWN not in part.members:
            own = [*range(term, term + len(sought)), *range(constant, constant + len(part.constants))]
            yield _Removal(plain, before + after, own)
        term, constant = term + len(sought), constant + len(part.constants)


def _unit_rows(matrix: Floats) -> Floats:
    """`matrix`, changed in place to rows of length 1, or 0 where they are not finite."""
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    usable = np.isfinite(lengths) & (lengths > 0)
    matrix[~usable] = 0.0
    matrix /= np.where(usable, lengths, 1.0)[:, None]
    return matrix
