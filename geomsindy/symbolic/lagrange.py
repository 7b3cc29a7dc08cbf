"""The Euler–Lagrange equations in a graph, whose first inputs are the positions and then their velocities.

The mass matrix is factorised in the graph, where the cost grows at most as n³. In SymPy it grows exponentially.
"""

from collections.abc import Sequence

from geomsindy.symbolic.graph import Graph


class EulerLagrange:
    """The parts of M q̈ = f for the node `lagrangian` of `count` positions. `time` is the index of that input.

    Attributes
    ----------
    momenta
        ∂L/∂q̇.
    mass
        The rows of M = ∂²L/∂q̇².
    forces
        f: ∂L/∂q, less the change of the momenta at constant velocities.
    """

    def __init__(self, graph: Graph, lagrangian: int, count: int, time: int | None) -> None:
        slopes = graph.gradient(lagrangian)
        self.momenta = [slopes.get(count + i, graph.zero) for i in range(count)]
        self.mass: list[list[int]] = []
        self.forces: list[int] = []
        for i, momentum in enumerate(self.momenta):
            changes = graph.gradient(momentum)
            self.mass.append([changes.get(count + j, graph.zero) for j in range(count)])
            drift = [
                slope if j == time else graph.multiply(slope, count + j)
                for j, slope in changes.items()
                if j < count or j == time
            ]
            self.forces.append(graph.sum([slopes.get(i, graph.zero), graph.scale(-1, graph.sum(drift))]))


class MassFactors:
    """M = Uᵀ D U, with ones on the diagonal of U, for the symmetric `mass` of the coordinates `names`."""

    def __init__(self, graph: Graph, mass: Sequence[Sequence[int]], names: Sequence[str]) -> None:
        self._graph = graph
        self._inverse_pivots: list[int] = []
        self._upper: list[dict[int, int]] = []
        rows = [list(row) for row in mass]
        for k, row in enumerate(rows):
            if row[k] == graph.zero:
                raise ValueError(
                    f"The mass matrix is singular or indefinite: {names[k]} has no inertia of its own. "
                    f"Give L a term in the square of its velocity, or remove {names[k]} from q."
                )
            self._inverse_pivots.append(inverse := graph.reciprocal(row[k]))
            ratios = {j: graph.multiply(row[j], inverse) for j in range(k + 1, len(rows)) if row[j] != graph.zero}
            self._upper.append(ratios)
            for i, ratio in ratios.items():
                for j in (j for j in ratios if j >= i):
                    rows[i][j] = self._less(rows[i][j], ratio, row[j])

    def solve(self, vector: Sequence[int]) -> list[int]:
        """M⁻¹ `vector`."""
        solution = list(map(self._graph.multiply, self._reduced(vector), self._inverse_pivots))
        for k in reversed(range(len(solution))):
            for j, ratio in self._upper[k].items():
                solution[k] = self._less(solution[k], ratio, solution[j])
        return solution

    def kinetic_energy(self, momenta: Sequence[int]) -> int:
        """½ pᵀ M⁻¹ p."""
        graph, pairs = self._graph, zip(self._reduced(momenta), self._inverse_pivots, strict=True)
        return graph.sum(graph.scale(0.5, graph.multiply(graph.multiply(y, y), inverse)) for y, inverse in pairs)

    def _reduced(self, vector: Sequence[int]) -> list[int]:
        """U⁻ᵀ `vector`."""
        reduced = list(vector)
        for k, ratios in enumerate(self._upper):
            for j, ratio in ratios.items():
                reduced[j] = self._less(reduced[j], ratio, reduced[k])
        return reduced

    def _less(self, node: int, a: int, b: int) -> int:
        return self._graph.sum([node, self._graph.scale(-1, self._graph.multiply(a, b))])
