"""Systems whose equations are written down."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from typing import Any

from sympy import Expr, Symbol

from geomsindy.models.model import Model
from geomsindy.symbolic.calculus import hamilton_equations
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text, latex_expression, latex_name


class ODESystem(Model):
    """First-order equations, as text or SymPy expressions.

    Parameters
    ----------
    equations
        The right-hand side for each variable, in the order of the state. It may use the time ``t``.
    inputs
        The names of drives that `simulate` will be given.

    Examples
    --------
    >>> forced = ODESystem({"x": "v", "v": "-x - 0.1*v + cos(t)"})
    """

    names: tuple[str, ...]
    input_names: tuple[str, ...]
    equations: dict[str, Expr]
    hamiltonian = None
    conservative = False

    def __init__(self, equations: Mapping[Any, str | Expr | float], *, inputs: Any = ()) -> None:
        if not isinstance(equations, Mapping):
            raise TypeError(
                f'equations must map each name to its right-hand side, as in {{"x": "-x"}}, '
                f"not be a {type(equations).__name__}."
            )
        self.names, self.input_names = _names(list(equations), "equations"), _names(inputs, "inputs")
        variables = _variables(self)
        sides = [parse_expression(side, variables) for side in equations.values()]
        self.equations = dict(zip(self.names, sides, strict=True))

    def __repr__(self) -> str:
        texts = {name: expression_text(side) for name, side in self.equations.items()}
        return f"ODESystem({texts!r}{_inputs_text(self)})"

    def _repr_latex_(self) -> str:
        rows = [rf"\frac{{d}}{{dt}} {latex_name(x)} &= {latex_expression(f)}" for x, f in self.equations.items()]
        return r"$$\begin{aligned}" + r" \\ ".join(rows) + r"\end{aligned}$$"


class HamiltonianSystem(Model):
    """Hamilton's equations, q̇ = ∂H/∂p and ṗ = −∂H/∂q. The state is ``(q, p)``.

    Parameters
    ----------
    hamiltonian
        H, as text or a SymPy expression. It may use the time ``t``.
    q, p
        The names of the positions, and of their momenta in the same order.
    inputs
        The names of drives that `simulate` will be given.

    Examples
    --------
    >>> pendulum = HamiltonianSystem("p**2/2 - cos(q)", q=["q"], p=["p"])
    """

    names: tuple[str, ...]
    input_names: tuple[str, ...]
    hamiltonian: Expr
    conservative = True

    def __init__(self, hamiltonian: str | Expr, q: Any, p: Any, *, inputs: Any = ()) -> None:
        positions, momenta = _names(q, "q"), _names(p, "p")
        if len(positions) != len(momenta):
            raise ValueError(f"q is {list(positions)} and p is {list(momenta)}. Give one momentum for each position.")
        self.names, self.input_names = positions + momenta, _names(inputs, "inputs")
        self.hamiltonian = parse_expression(hamiltonian, _variables(self))

    @cached_property
    def equations(self) -> dict[str, Expr]:
        """The right-hand side for each position and momentum."""
        return hamilton_equations(self.hamiltonian, self.names)

    def __repr__(self) -> str:
        half = len(self.names) // 2
        pairs = f"q={list(self.names[:half])}, p={list(self.names[half:])}"
        return f"HamiltonianSystem({expression_text(self.hamiltonian)!r}, {pairs}{_inputs_text(self)})"

    def _repr_latex_(self) -> str:
        return f"$$H = {latex_expression(self.hamiltonian)}$$"


def _names(names: Any, label: str) -> tuple[str, ...]:
    items = list(names) if isinstance(names, Iterable) and not isinstance(names, str | Set) else [names]
    if not all(isinstance(item, str | Symbol) and str(item).strip() for item in items):
        raise TypeError(f"The names in {label} must be an ordered list of non-empty strings or symbols, not {names!r}.")
    return tuple(map(str, items))


def _variables(model: Model) -> list[str]:
    """The names that the equations may use."""
    if not model.names:
        raise ValueError("The system has no variables. Give at least one.")
    names = [*model.names, *model.input_names]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"Duplicate name {name!r} in {names}. Give every variable and input its own name.")
    return [*names, "t"]


def _inputs_text(model: Model) -> str:
    return f", inputs={list(model.input_names)}" if model.input_names else ""
