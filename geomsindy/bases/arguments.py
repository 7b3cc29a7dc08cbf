"""Argument selections: the quantities that a family of functions is applied to."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

from sympy import Add, Expr, Symbol, sqrt

from geomsindy.bases.state import Component, select
from geomsindy.checks import as_tuple, call_text, is_list, real_numbers, set_field, whole_number
from geomsindy.console import Printable
from geomsindy.symbolic.functions import real_abs
from geomsindy.symbolic.latex_names import latex_name, latex_text
from geomsindy.symbolic.sums import Summed

_Item = TypeVar("_Item")


class BasisArguments(Printable, ABC):
    """Base class of argument selections. A subclass is a frozen dataclass that defines `of`."""

    @abstractmethod
    def of(self, state: Sequence[Symbol]) -> list[Expr]:
        """The arguments, as expressions in `state`."""

    def terms(self, values: Sequence[Expr]) -> list[Expr]:
        """The terms that one function gives, from its `values` at the arguments."""
        return list(values)

    def count(self, state: Sequence[Symbol]) -> int:
        """The number of arguments. Override it where that is known without building them."""
        return len(self.of(state))

    def latex(self) -> str:
        """The set of arguments in LaTeX, with ``z`` for the state."""
        return latex_text(repr(self))


@dataclass(frozen=True, repr=False)
class StateComponents(BasisArguments):
    """Each component on its own.

    Parameters
    ----------
    indices
        Indices from 0, or names. A name also reaches an input or the time ``t``. By default, the whole state.
    """

    indices: Sequence[Component] | None = None

    __repr__ = call_text

    def __post_init__(self) -> None:
        if self.indices is not None:
            set_field(self, "indices", _components(self.indices, "indices"))

    def of(self, state: Sequence[Symbol]) -> list[Expr]:
        return list(state) if self.indices is None else select(state, self.indices)

    def latex(self) -> str:
        return "z" if self.indices is None else _latex_block(self.indices)


WHOLE_STATE = StateComponents()


@dataclass(frozen=True, repr=False)
class Differences(BasisArguments):
    """Differences of components: z1 − z0, z2 − z0, z2 − z1, z3 − z0, …

    Parameters
    ----------
    indices
        Two or more indices or names.
    consecutive
        Form only the differences of neighbours, z1 − z0, z2 − z1, …, as in a chain.
    periodic
        Close the chain into a ring, with the first component minus the last. It implies `consecutive`.
    """

    indices: Sequence[Component]
    consecutive: bool = False
    periodic: bool = False

    __repr__ = call_text

    def __post_init__(self) -> None:
        set_field(self, "indices", _components(self.indices, "indices"))
        set_field(self, "consecutive", bool(self.consecutive or self.periodic))
        set_field(self, "periodic", bool(self.periodic))
        if len(self.indices) < 2:
            raise ValueError(f"Differences needs at least two indices, not {self.indices}. Pass a list or a range.")

    def of(self, state: Sequence[Symbol]) -> list[Expr]:
        z = select(state, self.indices)
        pairs = pairwise(z + z[:1] if self.periodic else z) if self.consecutive else _all_pairs(z)
        return [later - earlier for earlier, later in pairs]

    def count(self, state: Sequence[Symbol]) -> int:
        size = len(self.indices)
        return size - 1 + self.periodic if self.consecutive else math.comb(size, 2)

    def latex(self) -> str:
        kind = "ring" if self.periodic else "chain" if self.consecutive else "pairs"
        return rf"\Delta_{{\mathrm{{{kind}}}}}{_latex_block(self.indices)}"


@dataclass(frozen=True, repr=False)
class Norms(BasisArguments):
    """The Euclidean length of each block of components.

    Parameters
    ----------
    blocks
        Lists of indices or names, such as ``[range(6, 9), range(9, 12)]`` for the momenta of two bodies.
    """

    blocks: Sequence[Sequence[Component]]

    __repr__ = call_text

    def __post_init__(self) -> None:
        set_field(self, "blocks", _blocks(self.blocks))

    def of(self, state: Sequence[Symbol]) -> list[Expr]:
        return [_length(select(state, block)) for block in self.blocks]

    def count(self, state: Sequence[Symbol]) -> int:
        return len(self.blocks)

    def latex(self) -> str:
        return _latex_list([rf"\|{_latex_block(block)}\|" for block in self.blocks])


@dataclass(frozen=True, repr=False)
class Distances(BasisArguments):
    """The Euclidean distance between every two blocks of components, in the order of `Differences`.

    Parameters
    ----------
    blocks
        Two or more equally long lists of indices or names, such as the position of each body.
    """

    blocks: Sequence[Sequence[Component]]

    __repr__ = call_text

    def __post_init__(self) -> None:
        set_field(self, "blocks", _blocks(self.blocks))
        sizes = [len(block) for block in self.blocks]
        if len(sizes) < 2 or len(set(sizes)) > 1:
            raise ValueError(f"Distances needs two or more blocks of the same length, but their lengths are {sizes}.")

    def of(self, state: Sequence[Symbol]) -> list[Expr]:
        points = [select(state, block) for block in self.blocks]
        return [_length([b - a for a, b in zip(*pair, strict=True)]) for pair in _all_pairs(points)]

    def count(self, state: Sequence[Symbol]) -> int:
        return math.comb(len(self.blocks), 2)

    def latex(self) -> str:
        return rf"\left\|\Delta_{{\mathrm{{pairs}}}}{_latex_list(list(map(_latex_block, self.blocks)))}\right\|"


@dataclass(frozen=True, repr=False)
class Sum(BasisArguments):
    """Sum each function over the arguments, so that it has one coefficient, as for particles that are all alike.

    Parameters
    ----------
    args
        An argument selection, or a list of indices or names.
    weights
        A known factor for each argument, in their order, such as the product of two charges.

    Examples
    --------
    >>> lennard_jones = RationalBasis(Sum(Distances([[0, 1], [2, 3], [4, 5]])), powers=(6, 12))
    """

    args: BasisArguments
    weights: Sequence[float] | None = None

    __repr__ = call_text

    def __post_init__(self) -> None:
        set_field(self, "args", as_arguments(self.args))
        if isinstance(self.args, Sum):
            raise TypeError("A Sum cannot hold another Sum. Give it the arguments themselves.")
        if self.weights is not None:
            set_field(self, "weights", real_numbers(self.weights, "weights"))
            if not any(self.weights):
                raise ValueError("The weights are all 0, which leaves no term. Give some argument a weight.")

    def of(self, state: Sequence[Symbol]) -> list[Expr]:
        return self.args.of(state)

    def terms(self, values: Sequence[Expr]) -> list[Expr]:
        if self.weights is None:
            return [Summed(*values)]
        if len(self.weights) != len(values):
            raise ValueError(
                f"Sum has {len(self.weights)} weights, but {self.args!r} gives {len(values)} arguments. "
                "Give one weight for each, in their order."
            )
        return [Summed(*(weight * value for weight, value in zip(self.weights, values, strict=True) if weight))]

    def count(self, state: Sequence[Symbol]) -> int:
        return self.args.count(state)

    def latex(self) -> str:
        return rf"\sum_{{u \in {self.args.latex()}}}" + ("" if self.weights is None else " w_{u}")


def as_arguments(args: Any) -> BasisArguments:
    """`args` itself, or the `StateComponents` that a plain list of indices or names stands for."""
    if isinstance(args, BasisArguments):
        return args
    if is_list(args) or isinstance(args, str):
        return StateComponents(args)
    raise TypeError(
        f"args must be StateComponents(), Differences(…), Norms(…), Distances(…), Sum(…) or a list of indices or "
        f"names, not {args!r}. Pass rates and powers by keyword."
    )


def _components(values: Any, label: str) -> tuple[Component, ...]:
    components = tuple(map(_component, as_tuple(values, label)))
    if len(set(components)) < len(components):
        raise ValueError(f"{label} lists a component twice: {components}. List each once.")
    return components


def _component(value: Any) -> Component:
    return str(value) if isinstance(value, str | Symbol) else whole_number(value, "An index that is not a name")


def _blocks(values: Any) -> tuple[tuple[Component, ...], ...]:
    blocks = as_tuple(values, "blocks")
    if not all(map(is_list, blocks)):
        raise TypeError(f"blocks must be a list of lists of components, such as [[0, 1], [2, 3]], not {values!r}.")
    normal = tuple(_components(block, "A block") for block in blocks)
    if len(set(normal)) < len(normal):
        raise ValueError(f"blocks lists a block twice: {normal}. List each once.")
    return normal


def _all_pairs(items: Sequence[_Item]) -> Iterable[tuple[_Item, _Item]]:
    return ((earlier, later) for j, later in enumerate(items) for earlier in items[:j])


def _length(vector: Sequence[Expr]) -> Expr:
    return real_abs(vector[0]) if len(vector) == 1 else sqrt(Add(*(u**2 for u in vector)))


def _latex_block(components: Sequence[Component]) -> str:
    return _latex_list([latex_name(c) if isinstance(c, str) else f"z_{{{c}}}" for c in components])


def _latex_list(items: list[str]) -> str:
    return "(" + ", ".join(items) + ")"
