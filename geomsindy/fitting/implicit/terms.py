"""The mass matrix and the forces of a family's candidates, at samples of the state."""

from functools import lru_cache

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.family import Entries, ModelFamily
from geomsindy.jit import compile_evaluator

_FEW = 200


class Terms:
    """The entries of M and f in M q̈ = f, for `count` coordinates. Their nodes are rows of the features."""

    def __init__(self, family: ModelFamily) -> None:
        assert family.mass is not None
        self.family, self.count = family, family.dimension // 2
        force = family.entries.take(family.entries.row >= self.count)
        self.nodes = np.union1d(force.node, family.mass.node)
        self.force = force._replace(row=force.row - self.count, node=np.searchsorted(self.nodes, force.node))
        self.mass = family.mass._replace(node=np.searchsorted(self.nodes, family.mass.node))
        self.kinetic = np.unique(self.mass.coefficient)
        # Whether each candidate is in each coordinate's equation.
        self.incidence = np.zeros((self.count, family.size), dtype=bool)
        self.incidence[self.force.row, self.force.coefficient] = True
        self.incidence[self.mass.row // self.count, self.mass.coefficient] = True
        self.features = compile_evaluator(family.graph, self.nodes.tolist())


@lru_cache(maxsize=32)
def terms_of(family: ModelFamily) -> Terms:
    """The terms of a family, compiled on first use."""
    return Terms(family)


class Sampled:
    """The terms of `family` at S samples, given the (symbols, S) `arguments` of its graph."""

    def __init__(self, family: ModelFamily, arguments: Floats) -> None:
        self.terms = terms = terms_of(family)
        self.features, self.size, self.count = terms.features(arguments), arguments.shape[1], terms.count

    @classmethod
    def few(cls, family: ModelFamily, arguments: Floats) -> "Sampled":
        """The terms at enough of the samples to compare mass matrices."""
        return cls(family, arguments[:, :: 1 + arguments.shape[1] // _FEW])

    def mass(self, coefficients: Floats) -> Floats:
        """The (S, n, n) mass matrices."""
        return self._sums(self.terms.mass, coefficients, self.count**2).reshape(self.size, self.count, self.count)

    def force(self, coefficients: Floats) -> Floats:
        """The (S, n) forces f."""
        return self._sums(self.terms.force, coefficients, self.count)

    def masses(self) -> Floats:
        """The (S, kinetic, n, n) mass matrix of each candidate that has one."""
        mass, kinetic = self.terms.mass, self.terms.kinetic
        each = np.zeros((len(kinetic), self.count**2, self.size))
        each[kinetic.searchsorted(mass.coefficient), mass.row] = mass.scale[:, None] * self.features[mass.node]
        return np.moveaxis(each, 2, 0).reshape(self.size, len(kinetic), self.count, self.count)

    def imbalances(self, accelerations: Floats, members: Indices) -> Floats:
        """(S, n, members) each one's own f − M q̈, at the (S, n) `accelerations`."""
        columns = np.full(self.terms.family.size, -1)
        columns[members] = np.arange(len(members))
        force, mass = (each.take(columns[each.coefficient] >= 0) for each in (self.terms.force, self.terms.mass))
        table = np.zeros((self.count, len(members), self.size))
        table[force.row, columns[force.coefficient]] = force.scale[:, None] * self.features[force.node]
        for j, acceleration in enumerate(accelerations.T):
            own = mass.take(mass.row % self.count == j)
            inertia = own.scale[:, None] * self.features[own.node] * acceleration
            table[own.row // self.count, columns[own.coefficient]] -= inertia
        return np.ascontiguousarray(np.moveaxis(table, 2, 0))

    def _sums(self, entries: Entries, coefficients: Floats, rows: int) -> Floats:
        entries = entries.take(coefficients[entries.coefficient] != 0)
        nodes, places = np.unique(entries.node, return_inverse=True)
        weights = np.zeros((len(nodes), rows))
        np.add.at(weights, (places, entries.row), entries.scale * coefficients[entries.coefficient])
        return self.features[nodes].T @ weights


def inverse_root(mass: Floats) -> Floats | None:
    """W with W M Wᵀ = I for each of the (S, n, n) matrices `mass`. None unless all are positive definite."""
    try:
        with np.errstate(all="ignore"):
            size = np.sqrt(np.einsum("sii->si", mass))
            root = np.linalg.inv(np.linalg.cholesky(mass / size[:, None] / size[:, :, None])) / size[:, None]
    except np.linalg.LinAlgError:
        return None
    return root if np.isfinite(root).all() else None
