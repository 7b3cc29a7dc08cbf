"""Systems whose equations are written down."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import sympy
from sympy import Expr, Symbol

from geomsindy.checks import is_list, real_numbers
from geomsindy.integrators.field import HamiltonField, Source, VectorField
from geomsindy.models.model import Model
from geomsindy.symbolic.delays import require_input_delays
from geomsindy.symbolic.latex_names import latex_name
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.poisson import PoissonMatrix, hamilton_equations, read_poisson
from geomsindy.symbolic.printing import expression_text, latex_expression
from geomsindy.symbolic.sums import written_out

_UNKNOWN_NAME = "Give a constant its value with constants={name: value}, or name a drive in inputs=[name]."


class KnownSystem(Model):
    """A model that is written down, with named constants.

    Attributes
    ----------
    symbolic_equations, symbolic_hamiltonian
        `equations` and `hamiltonian`, with the constants' names in place of their values.
    """

    names: tuple[str, ...]
    input_names: tuple[str, ...]
    symbolic_equations: dict[str, Expr]
    symbolic_hamiltonian: Expr | None = None
    # The cached properties that hold the constants' values.
    _VALUED: ClassVar[tuple[str, ...]] = ("equations", "hamiltonian")

    def _declare(self, names: tuple[str, ...], inputs: Any, constants: Any) -> None:
        if not names:
            raise ValueError("The system has no variables. Give at least one.")
        if not isinstance(constants, Mapping | None):
            raise TypeError(f'constants must map each name to its value, as in {{"k": 2.5}}, not be {constants!r}.')
        self.names, self.input_names = names, read_names(inputs, "inputs")
        self._constants = _read_constants(constants or {})
        if "t" in self._constants:
            raise ValueError("A constant cannot be named 't', which is the time. Give it another name.")
        every = [*names, *self.input_names, *map(str, constants or ())]
        name, count = Counter(every).most_common(1)[0]
        if count > 1:
            raise ValueError(f"Duplicate name {name!r} in {every}. Give every variable, input and constant its own.")

    def _define(self, source: Source, parts: Sequence[Expr]) -> None:
        """Take the `source` of the field, and the expressions that it is made of."""
        require_input_delays(parts, self.input_names, self._constants)
        self._source, self._parts = source, tuple(parts)
        self._require_finite()

    @property
    def _known_names(self) -> list[str]:
        return [*self.names, *self.input_names, *self._constants, "t"]

    def _parse(self, source: str | Expr | float) -> Expr:
        return parse_expression(source, self._known_names, _UNKNOWN_NAME)

    @property
    def constants(self) -> dict[str, float]:
        """The value of each named constant."""
        return {name: float(value) for name, value in self._constants.items()}

    def with_constants(self, /, **values: float) -> Self:
        """This system with other values of some constants. It shares this one's machine code, so nothing compiles."""
        if unknown := [name for name in values if name not in self._constants]:
            raise ValueError(
                f"{unknown[0]!r} is not one of the system's constants, {list(self._constants)}. "
                "Use one of those, or declare it with constants={name: value}."
            )
        model = copy.copy(self)
        for name in self._VALUED:
            vars(model).pop(name, None)
        model._constants = self._constants | _read_constants(values)
        model._field = self._field.bound(tuple(model.constants.values()))
        model._require_finite()
        return model

    @cached_property
    def equations(self) -> dict[str, Expr]:
        """The right-hand side for each state, with the constants' values."""
        return {name: self._valued(side) for name, side in self.symbolic_equations.items()}

    @cached_property
    def hamiltonian(self) -> Expr | None:
        """H with the constants' values, or None."""
        return None if self.symbolic_hamiltonian is None else self._valued(self.symbolic_hamiltonian)

    @property
    def _energy(self) -> Expr | None:
        return self.symbolic_hamiltonian

    @cached_property
    def _field(self) -> VectorField:
        return self._field_of(self._source, self._parts, tuple(self._constants)).bound(tuple(self.constants.values()))

    def __eq__(self, other: object) -> bool:
        # The text is the call that builds the system, with every number exact.
        return self is other or (type(other) is type(self) and repr(other) == repr(self))

    def __hash__(self) -> int:
        return hash((self.names, *self._constants.items()))

    def _valued(self, expr: Expr) -> Expr:
        expr = written_out(expr)
        if not self._constants:
            return expr
        # SymPy would work out a tower of whole powers exactly, however large.
        exponents = set().union(*(power.exp.free_symbols for power in expr.atoms(sympy.Pow)))
        values = {Symbol(name): value for name, value in self._constants.items()}
        return expr.xreplace({c: sympy.S.One * (float(v) if c in exponents else v) for c, v in values.items()})

    def _require_finite(self) -> None:
        if not self._constants or np.isfinite(self._field.deferred).all():
            return
        named = set(map(Symbol, self._constants))
        for piece in (piece for part in self._parts for piece in sympy.postorder_traversal(part)):
            if piece.free_symbols <= named and not np.isfinite(self._field.number(piece)):
                values = ", ".join(f"{c} = {self._constants[c.name]:g}" for c in sorted(piece.free_symbols, key=str))
                raise ValueError(
                    f"The system is singular at {values}, where {expression_text(piece)} is infinite or undefined. "
                    "Use another value."
                )
        field = self._field
        used = [place[0] for name, place in field.graph.program(field.nodes)[0].operations if name == "deferred"]
        if not np.isfinite(field.deferred[used]).all():
            raise ValueError(f"The system is singular at {self._constants}, as when a mass is 0. Use other values.")

    def _text_of(self, expr: Expr) -> str:
        return expression_text(expr, [*self._constants, *self.names])

    def _latex_of(self, expr: Expr) -> str:
        return latex_expression(expr, [*self._constants, *self.names])

    def _keywords_text(self) -> str:
        inputs = f", inputs={list(self.input_names)}" if self.input_names else ""
        return inputs + (f", constants={self._constants}" if self._constants else "")

    def _latex(self, formula: str) -> str:
        values = (rf", \quad {latex_name(c)} = {latex_expression(sympy.S.One * v)}" for c, v in self._constants.items())
        return f"$${formula}{''.join(values)}$$"


class ODESystem(KnownSystem):
    """First-order equations, as text or SymPy expressions.

    Parameters
    ----------
    equations
        The right-hand side for each variable, in the order of the state. It may use the time ``t``.
    inputs
        The names of drives that `simulate` will be given. ``u(t - tau)`` is the input `u`, delayed.
    constants
        The value of each named constant. `with_constants` changes them.

    Examples
    --------
    >>> forced = ODESystem({"x": "v", "v": "-x - 0.1*v + cos(t)"})
    """

    conservative = False

    def __init__(self, equations: Mapping[Any, str | Expr | float], *, inputs: Any = (), constants: Any = None) -> None:
        if not isinstance(equations, Mapping):
            raise TypeError(
                f'equations must map each name to its right-hand side, as in {{"x": "-x"}}, '
                f"not be a {type(equations).__name__}."
            )
        self._declare(read_names(list(equations), "equations"), inputs, constants)
        sides = tuple(map(self._parse, equations.values()))
        self.symbolic_equations = dict(zip(self.names, sides, strict=True))
        self._define(sides, sides)

    def __repr__(self) -> str:
        texts = {name: self._text_of(side) for name, side in self.symbolic_equations.items()}
        return f"ODESystem({texts!r}{self._keywords_text()})"

    def _repr_latex_(self) -> str:
        sides = self.symbolic_equations.items()
        rows = [rf"\frac{{d}}{{dt}} {latex_name(x)} &= {self._latex_of(f)}" for x, f in sides]
        return self._latex(r"\begin{aligned}" + r" \\ ".join(rows) + r"\end{aligned}")


class HamiltonianSystem(KnownSystem):
    """Hamilton's equations, q̇ = ∂H/∂p and ṗ = −∂H/∂q. The state is ``(q, p)``.

    With a matrix `poisson`, the equations are ż = B(z) ∇H instead, in any dimension.

    Parameters
    ----------
    hamiltonian
        H, as text or a SymPy expression. It may use the time ``t``.
    q, p
        The names of the positions, and of their momenta in the same order. With `poisson`, the state is the names
        in `q` and then any in `p`.
    poisson
        The antisymmetric matrix B, as a list of rows of numbers, text or SymPy expressions.
    inputs
        The names of drives that `simulate` will be given. ``u(t - tau)`` is the input `u`, delayed.
    constants
        The value of each named constant. `with_constants` changes them.

    Examples
    --------
    >>> pendulum = HamiltonianSystem("p**2/2 - cos(q)", q=["q"], p=["p"])
    """

    symbolic_hamiltonian: Expr
    symbolic_poisson: PoissonMatrix | None = None
    conservative = True
    _VALUED = (*KnownSystem._VALUED, "poisson")

    def __init__(
        self,
        hamiltonian: str | Expr,
        q: Any,
        p: Any = (),
        *,
        poisson: Any = None,
        inputs: Any = (),
        constants: Any = None,
    ) -> None:
        positions, momenta = read_names(q, "q"), read_names(p, "p")
        if poisson is None and len(positions) != len(momenta):
            raise ValueError(
                f"q is {list(positions)} and p is {list(momenta)}. Give one momentum for each position, "
                "or a matrix poisson= if the variables are not in such pairs."
            )
        self._declare(positions + momenta, inputs, constants)
        self.symbolic_hamiltonian = energy = self._parse(hamiltonian)
        if poisson is not None:
            self.symbolic_poisson = read_poisson(poisson, len(self.names), self._known_names, _UNKNOWN_NAME)
        entries = [entry for row in self.symbolic_poisson or () for entry in row]
        self._define(HamiltonField(energy, len(self.names), self.symbolic_poisson), [energy, *entries])

    @cached_property
    def poisson(self) -> PoissonMatrix | None:  # type: ignore[override]
        """The rows of B with the constants' values, or None if the state is (q, p)."""
        return self.symbolic_poisson and tuple(tuple(map(self._valued, row)) for row in self.symbolic_poisson)

    @cached_property
    def symbolic_equations(self) -> dict[str, Expr]:  # type: ignore[override]
        """The right-hand side for each state, with the constants' names."""
        return hamilton_equations(self.symbolic_hamiltonian, self.names, self.symbolic_poisson)

    def __repr__(self) -> str:
        half, rows = len(self.names) // 2, self.symbolic_poisson
        state = f"q={list(self.names[:half])}, p={list(self.names[half:])}"
        if rows:
            state = f"{list(self.names)}, poisson={[list(map(self._text_of, row)) for row in rows]}"
        return f"HamiltonianSystem({self._text_of(self.symbolic_hamiltonian)!r}, {state}{self._keywords_text()})"

    def _repr_latex_(self) -> str:
        rows = r" \\ ".join(" & ".join(map(self._latex_of, row)) for row in self.symbolic_poisson or ())
        matrix = rows and rf", \quad B = \begin{{pmatrix}}{rows}\end{{pmatrix}}"
        return self._latex(f"H = {self._latex_of(self.symbolic_hamiltonian)}{matrix}")


def read_names(names: Any, label: str) -> tuple[str, ...]:
    """One name or several, as text."""
    items = list(names) if is_list(names) or isinstance(names, Mapping) else [names]
    if not all(isinstance(item, str | Symbol) and str(item).strip() for item in items):
        raise TypeError(f"The names in {label} must be an ordered list of non-empty strings or symbols, not {names!r}.")
    return tuple(map(str, items))


def _read_constants(constants: Mapping[Any, Any]) -> dict[str, float]:
    pairs = zip(read_names(list(constants), "constants"), constants.values(), strict=True)
    return {name: real_numbers([value], f"The constant {name!r}")[0] for name, value in pairs}
