"""What a splitting needs to know of a Hamiltonian T(p) + V(q, t), read from its field."""

from geomsindy.integrators.features import functions_in
from geomsindy.integrators.field import VectorField

# Each costs tens of operations, and its derivative only a few more.
_COSTLY = {"exp", "log", "sin", "cos", "tan", "tanh", "atan"}


def require_separable(field: VectorField, method: str) -> None:
    """Raise unless the velocities depend on the momenta alone, as the named `method` needs."""
    half = field.dimension // 2
    for momentum, velocity in zip(field.names[half:], field.nodes, strict=False):
        coupled = field.graph.inputs_of([velocity]) - set(range(half, field.dimension))
        if coupled:
            raise ValueError(
                f"{method} needs a separable Hamiltonian, H = T(p) + V(q, t), but ∂H/∂{momentum} depends on "
                f"{field.graph.symbols[min(coupled)]}. Use Gauss(s), which is symplectic for any Hamiltonian."
            )


def has_quadratic_kinetic_energy(field: VectorField) -> bool:
    """Whether the velocities are linear in the momenta."""
    graph, velocities = field.graph, field.nodes[: field.dimension // 2]
    return not graph.inputs_of([slope for velocity in velocities for slope in graph.gradient(velocity).values()])


def has_plain_masses(field: VectorField) -> bool:
    """Whether each velocity is its own momentum times a number."""
    half = field.dimension // 2
    return all(field.graph.unscaled(field.nodes[i])[1] == half + i for i in range(half))


def gradients_are_cheap(field: VectorField) -> bool:
    """Whether the forces are smooth, and `force_gradients` adds little to their cost. Algebraic ones it doubles."""
    others = functions_in(field) - {"sqrt", "reciprocal"}
    return bool(others) and others <= _COSTLY


def force_gradients(field: VectorField) -> list[int]:
    """The nodes of ∇(fᵀM⁻¹f/2), for the forces f and a quadratic kinetic energy with the masses M."""
    graph, half = field.graph, field.dimension // 2
    square = graph.sum(
        graph.multiply(inverse_mass, graph.multiply(force, field.nodes[momentum]))
        for velocity, force in zip(field.nodes[:half], field.nodes[half:], strict=True)
        for momentum, inverse_mass in graph.gradient(velocity).items()
    )
    slopes = graph.gradient(graph.scale(0.5, square))
    return [slopes.get(i, graph.zero) for i in range(half)]
