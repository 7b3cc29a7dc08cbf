"""Reasons to doubt a fit that every kind of data shares, each with its cause and what to try."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.family import ModelFamily
from geomsindy.regression.dependence import relations
from geomsindy.regression.design import INDEPENDENT
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import neighbourhood
from geomsindy.symbolic.interpreter import Interpreter

# A result with no warning has rates within this share of the true ones.
TOLERANCE = 0.01
# How near the criterion of a simpler and of a more complex rival must be for a close call. Chance alone often brings
# some further term near its price, while a true term is seldom only just above it.
_SIMPLER_MARGIN, _FULLER_MARGIN = 5.0, 1.5
# Four terms that are each within a tenth of a combination of the others, or five within a quarter, are a series.
_SERIES = ((4, 10.0), (5, 4.0))
# Among enough powers there is always a long relation that holds to rounding, and it tells nobody anything.
_LONGEST_RELATION = 24
_MOST_LISTED = 8
# The errors of several terms add up.
_SEVERAL = 3.0


def listed(items: Sequence[str]) -> str:
    """Some of `items`, in a sentence."""
    rest = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def percent(share: float) -> str:
    """A share as a percentage, to two digits."""
    return f"{float(f'{100 * share:.2g}'):g}%"


def _margin(extra_price: float) -> float:
    """A more complex rival that fits no better is no cause for doubt."""
    return min(_FULLER_MARGIN, extra_price / 2) if extra_price > 1e-6 else _SIMPLER_MARGIN


def _anywhere(family: ModelFamily) -> Regression:
    """The field of each free candidate at random points."""
    entries = family.entries.take(family.entries.coefficient < family.size)
    points = np.random.default_rng(0).uniform(0.2, 2.0, (len(family.graph.symbols), 2 * _LONGEST_RELATION))
    fields = np.zeros((family.dimension, family.size, points.shape[1]))
    with np.errstate(all="ignore"):
        values = Interpreter(family.graph, entries.node.tolist())(list(points))
    for row, candidate, scale, value in zip(entries.row, entries.coefficient, entries.scale, values, strict=True):
        fields[row, candidate] = scale * value
    matrix = np.nan_to_num(fields, posinf=0, neginf=0).transpose(0, 2, 1).reshape(fields[:, 0].size, family.size)
    return Regression.of(matrix, np.zeros(len(matrix)))


class Doubts:
    """Collects the doubts about a fit of `family`.

    Each check takes a regression in units of the noise, whose columns are the candidates `members`.

    Attributes
    ----------
    anywhere
        The effects of all candidates at states far from the data, if some differ by nothing at all, as a Hamiltonian
        does from its sum with a Casimir. Such terms give the same equations, and are no cause for doubt.
    admits
        Whether some coefficients are a model at all, as those with a singular mass matrix are not.
    """

    def __init__(self, family: ModelFamily) -> None:
        self._family, self.anywhere = family, _anywhere(family) if family.structure.poisson and family.size else None
        self.admits: Callable[[Floats], bool] = lambda coefficients: True
        # A rival may have so many more terms. Any one orbit of a Lagrangian has such rivals, made from its energy.
        self._leeway = 0 if family.mass else 1
        self._dependent: list[tuple[str, ...]] = []
        self._rivals: list[str] = []
        self._close_calls: list[str] = []
        self._cancelling: list[str] = []
        self._removed: list[str] = []
        self._messages: list[str] = []
        self.unconverged = False

    @property
    def unidentifiable(self) -> tuple[tuple[str, ...], ...]:
        """The groups of dependent terms."""
        return tuple(self._dependent)

    @property
    def warnings(self) -> tuple[str, ...]:
        """A message for each kind of doubt."""
        messages = list(self._messages)
        if self._rivals:
            messages.append(
                f"Some terms are not identifiable from this data, on which they are linearly dependent: "
                f"{listed(self._rivals)}. Other models fit it just as well as this one. "
                "Add runs from other starts, with other amplitudes or energies, or remove terms that you can rule out."
            )
        elif self._cancelling:
            messages.append(
                f"The library may not explain the data sparsely: the terms {listed(self._cancelling)} nearly cancel, "
                "as they do when they imitate a missing term. Add other terms, or subtract large offsets from the data."
            )
        elif self._close_calls:
            messages.append(
                "The choice of terms is uncertain: the data hardly tells this model from one "
                f"{'; or '.join(self._close_calls[:_MOST_LISTED])}. "
                "Compare result.alternatives. More runs from other starts, or less noise, would decide."
            )
        if self._removed:
            messages.append(
                f"The threshold removed a significant term: {listed(self._removed)}. "
                "Lower the threshold, or leave it out so that terms are chosen by their significance."
            )
        return tuple(messages)

    def check_dependence(self, members: Indices, regression: Regression, costs: Floats, coefficients: Floats) -> None:
        """Look for terms that depend on each other exactly."""
        for columns, growth in relations(regression, costs, coefficients):
            self._add_relation(members[columns], rival=growth <= self._leeway)

    def check_rivals(
        self, members: Indices, regression: Regression, costs: Floats, coefficients: Floats, tolerance: float
    ) -> None:
        """Look for chosen terms that a few others replace to within the share `tolerance` of the whole field.

        Only a transient tells a drive from the response to it. With no drive, a rival counts only if it is no dearer.
        """
        sizes, support = coefficients * regression.scale, coefficients != 0
        field = regression.matrix @ sizes
        allowed = tolerance * float(np.linalg.norm(field))
        if sizes.any():
            tolerance *= min(float(np.linalg.norm(field) / np.abs(sizes).max()), 1.0)
        for columns, growth in relations(regression, costs, coefficients, max(tolerance, INDEPENDENT)):
            if growth > self._leeway:
                continue
            rival = support ^ np.isin(np.arange(len(support)), columns)
            others = regression.matrix[:, rival]
            replaces = np.linalg.norm(others @ np.linalg.lstsq(others, field)[0] - field) < _SEVERAL * allowed
            if self._family.drive_names or (replaces and costs[rival].sum() <= costs[support].sum()):
                self._add_relation(members[columns], rival=True)

    def check_margin(self, members: Indices, regression: Regression, costs: Floats, support: Mask) -> None:
        """Look for a neighbouring model that is nearly as likely as the chosen one."""
        if not regression.size:
            return
        here = neighbourhood(regression, support, costs)
        moves = [here.add(), here.swap(), here.drop()]
        if min(move.change for move in moves) >= _SIMPLER_MARGIN:
            return
        margins = [_margin(costs[move.support].sum() - costs[support].sum()) for move in moves]
        (change, rival), margin = min(zip(moves, margins, strict=True), key=lambda pair: pair[0].change - pair[1])
        if change < margin and self.admits(regression.solve(rival)) and not self._are_alike(members[rival | support]):
            differences = (("with", rival & ~support), ("without", support & ~rival))
            self._close_calls.append(
                " and ".join(
                    f"{word} {listed(self._labels(members[mask]))}" for word, mask in differences if mask.any()
                )
            )

    def check_cancellation(self, members: Indices, amplification: Floats) -> None:
        """Look for many terms that nearly cancel, given by what factor the others amplify each one's error."""
        for count, factor in _SERIES:
            if len(similar := members[amplification > factor]) >= count:
                self._cancelling += self._labels(similar)
                return

    def add_removed(self, members: Indices, coefficients: Floats) -> None:
        """Note significant terms that a threshold set to zero, with the coefficients that they should have."""
        labels = self._labels(members)
        self._removed += [f"{label} (about {value:.3g})" for label, value in zip(labels, coefficients, strict=True)]

    def add_unexplained(self, rows: Mask, shares: Floats, evidence: str, also: str) -> None:
        """Note that the equations `rows` miss the data by `shares` of its size."""
        names = [f"{self._family.output_names[row]} ({percent(shares[row])})" for row in np.flatnonzero(rows)]
        unused = self._family.unused_inputs
        hint = f" No term uses the inputs {unused}, which a basis reaches by name: CustomBasis({unused})."
        self._messages.append(
            f"The library cannot explain the data: the residual of {listed(names)} {evidence}. "
            f"Add the terms, inputs or variables that may be missing, or {also}.{hint if unused else ''}"
        )

    def add_unconverged(self, remedy: str) -> None:
        """Note that the fit stopped before it settled."""
        self.unconverged = True
        self._messages.append(f"The fit did not converge, so its terms and coefficients may be wrong. {remedy}")

    def add_too_few(self, samples: int) -> None:
        """Note that the data is too short to tell terms from noise."""
        self._messages.append(
            f"There are too few samples ({samples}) to tell so many candidate terms from noise. "
            "Add samples, or use a smaller basis."
        )

    def add_unsettled(self, nloops: int) -> None:
        """Note that thresholding was cut short."""
        self.add_unconverged(f"Terms were still falling below the threshold; raise nloops above {nloops}.")

    def check_threshold(self, members: Indices, automatic: Floats, kept: Floats, settled: bool, nloops: int) -> None:
        """Note if thresholding was cut short, or `kept` fewer of the `members` than the `automatic` choice."""
        if not settled:
            self.add_unsettled(nloops)
        removed = (automatic != 0) & (kept == 0)
        self.add_removed(members[removed], automatic[removed])

    def add_undetermined(self, groups: Sequence[tuple[str, ...]], message: str) -> None:
        """Note groups of constants that the data cannot tell apart."""
        self._dependent += groups
        self.add(message)

    def add(self, message: str) -> None:
        """Note any other doubt."""
        self._messages.append(message)

    def _add_relation(self, members: Indices, rival: bool) -> None:
        if self._are_alike(members):
            if not rival:
                return
            rival = False
        if not rival and len(members) > _LONGEST_RELATION:
            return
        if (labels := tuple(self._labels(members))) not in self._dependent:
            self._dependent.append(labels)
            self._rivals += [f"{{{listed(labels)}}}"] * rival

    def _are_alike(self, members: Indices) -> bool:
        return self.anywhere is not None and len(self.anywhere.design.independent(members)) < len(members)

    def _labels(self, members: Iterable[int]) -> list[str]:
        return [self._family.label(index) for index in members]
