"""What the operations of a field say about it: whether it can jump or hide a narrow feature, and where it has poles."""

from collections import defaultdict

from geomsindy.arrays import Floats
from geomsindy.integrators.field import VectorField
from geomsindy.symbolic.program import Program, operands

_POLYNOMIAL = {"input", "constant", "deferred", "add", "sub", "neg", "mul"}
_JUMPS = {"sign", "above"}
# The power to which each operation raises its operands. Their signs do not matter to a pole.
_POWERS = {"mul": 1.0, "neg": 1.0, "abs": 1.0, "sqrt": 0.5, "reciprocal": -1.0}


def functions_in(field: VectorField) -> set[str]:
    """The operations of `field` that a polynomial does not have."""
    return field.built(_operation_names) - _POLYNOMIAL


def _operation_names(field: VectorField) -> set[str]:
    return {name for name, _ in field.graph.program(field.nodes)[0].operations}


def is_tame(field: VectorField) -> bool:
    """Whether `field` is made of polynomials and waves, which cannot be quiet in one place and wild just beside it."""
    return functions_in(field) <= {"sin", "cos"}


def can_jump(field: VectorField) -> bool:
    """Whether `field` holds a sign, or might divide by an absolute value."""
    return bool(_JUMPS & functions_in(field)) or {"abs", "reciprocal"} <= functions_in(field)


def jumps_with_state(field: VectorField) -> bool:
    """Whether `field` holds the sign of something that depends on the state."""
    moves: list[bool] = []
    for name, arguments in field.graph.program(field.nodes)[0].operations:
        is_state = name == "input" and arguments[0] < field.dimension
        moves.append(is_state or any(moves[u] for u in operands((name, arguments))))
        if name in _JUMPS and moves[-1]:
            return True
    return False


def denominators(field: VectorField) -> tuple[Program, Floats]:
    """The program of the quantities at whose zeros `field` may be infinite, and its constants.

    A sum of squares is left out, since a path seldom meets its zero. So is the v of ``v/abs(v)``, which is bounded.
    """
    program, constants = field.graph.program(field.nodes)
    operations = list(program.operations)
    found: set[int] = set()
    powers: list[dict[int, float]] = []  # Each result as a product of powers of results that are no products.
    unsigned: list[bool] = []
    whole = set(program.outputs)
    for position, operation in enumerate(program.operations):
        name, parts = operation[0], operands(operation)
        exponent = _POWERS.get(name)
        if name == "pow":
            kind, index = operations[parts[1]]
            exponent, parts = constants[index[0]] if kind == "constant" else -1.0, parts[:1]
        own: dict[int, float] = defaultdict(float)
        if exponent is not None:
            for base, power in (item for part in parts for item in powers[part].items()):
                own[base] += exponent * power
        elif name not in ("constant", "deferred"):
            own[position] = 1.0
            whole.update(parts)
        powers.append(own)
        if name in ("add", "mul", "reciprocal"):
            unsigned.append(all(unsigned[part] for part in parts) or (name == "mul" and parts[0] == parts[1]))
        else:
            unsigned.append(
                constants[operation[1][0]] > 0 if name == "constant" else name in ("abs", "sqrt", "exp", "cosh")
            )
        if name == "log":
            found.update(powers[parts[0]])
        elif name == "tan":
            found.add(len(operations))
            operations.append(("cos", parts))
    found.update(base for position in whole for base, power in powers[position].items() if power < 0)
    outputs = sorted(position for position in found if position >= len(unsigned) or not unsigned[position])
    return Program(tuple(operations), tuple(outputs)), constants
