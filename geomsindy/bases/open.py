"""A basis that stands for a search over forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sympy import Expr, Symbol

from geomsindy.bases.arguments import BasisArguments, as_arguments
from geomsindy.bases.base import AbstractBasis, BuiltInBasis
from geomsindy.bases.composition import CompoundBasis
from geomsindy.bases.shape_families import FAMILIES
from geomsindy.bases.shapes import ShapeFamily
from geomsindy.checks import is_list, set_field


@dataclass(frozen=True, repr=False, init=False)
class OpenBasis(BuiltInBasis):
    """A search over polynomials and over shapes with constants inside them, for `SINDy` and `HamiltonianSINDy`.

    Choose it when the form of the equations is not known. It joins other bases with ``+``.

    Parameters
    ----------
    args
        What the shapes are functions of: an argument selection, or a list of indices or names. By default, each
        state and input, and time. A Hamiltonian also gets the distances between its positions and from the origin.
    families
        The families of shapes: names from ``OpenBasis.default_families``, which is the default, and your own
        subclasses of `ShapeFamily`.
    """

    args: BasisArguments | None = None
    families: tuple[str | ShapeFamily, ...] | None = None

    default_families = tuple(FAMILIES)

    def __init__(self, args: Any = None, *, families: Any = None) -> None:
        if families is not None:
            families = tuple(map(_family, families if is_list(families) else [families]))
        set_field(self, "args", None if args is None else as_arguments(args))
        set_field(self, "families", families)

    @property
    def searched(self) -> list[ShapeFamily]:
        """The families that are searched."""
        listed = self.default_families if self.families is None else self.families
        return [FAMILIES[each] if isinstance(each, str) else each for each in listed]

    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        raise TypeError(
            "OpenBasis stands for a search, and has no list of terms. Give it as the basis of SINDy, or of "
            "HamiltonianSINDy without poisson, on TrajectoryData or TrainingData, alone or joined to others with +."
        )


def _family(given: Any) -> str | ShapeFamily:
    if isinstance(given, type) and issubclass(given, ShapeFamily):
        return given()
    if isinstance(given, ShapeFamily) or (isinstance(given, str) and given in FAMILIES):
        return given
    raise ValueError(
        f"families holds {given!r:.80}. Give names from {list(FAMILIES)}, or subclasses of ShapeFamily. "
        "Other bases join an OpenBasis with +."
    )


def split_open(basis: AbstractBasis) -> tuple[list[OpenBasis], list[AbstractBasis]]:
    """The open parts of a `basis`, and the others."""
    parts = basis.bases if isinstance(basis, CompoundBasis) else (basis,)
    return [p for p in parts if isinstance(p, OpenBasis)], [p for p in parts if not isinstance(p, OpenBasis)]


def is_open(basis: AbstractBasis | Mapping[Any, AbstractBasis]) -> bool:
    """Whether a method's `basis` calls for a search."""
    return any(split_open(own)[0] for own in (basis.values() if isinstance(basis, Mapping) else [basis]))
