"""A basis that stands for a search over forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sympy import Expr, Symbol

from geomsindy.bases.arguments import BasisArguments, as_arguments
from geomsindy.bases.base import AbstractBasis, BuiltInBasis
from geomsindy.bases.composition import CompoundBasis
from geomsindy.bases.shape_families import DEFAULT_FAMILIES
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
        The `ShapeFamily` objects to search. By default, ``OpenBasis.default_families``.
    """

    args: BasisArguments | None = None
    families: tuple[ShapeFamily, ...] | None = None

    default_families = DEFAULT_FAMILIES

    def __init__(self, args: Any = None, *, families: Any = None) -> None:
        if families is not None:
            listed = families if is_list(families) else [families]
            families = tuple(
                each() if isinstance(each, type) and issubclass(each, ShapeFamily) else each for each in listed
            )
            if wrong := [each for each in families if not isinstance(each, ShapeFamily)]:
                raise TypeError(
                    f"families holds {wrong[0]!r:.80}. Give subclasses of ShapeFamily, such as {DEFAULT_FAMILIES}. "
                    "Other bases join an OpenBasis with +."
                )
        set_field(self, "args", None if args is None else as_arguments(args))
        set_field(self, "families", families)

    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        raise TypeError(
            "OpenBasis stands for a search, and has no list of terms. Give it as the basis of SINDy or "
            "HamiltonianSINDy on TrajectoryData or TrainingData, alone or joined to others with +."
        )


def split_open(basis: AbstractBasis) -> tuple[list[OpenBasis], list[AbstractBasis]]:
    """The open parts of a `basis`, and the others."""
    parts = basis.bases if isinstance(basis, CompoundBasis) else (basis,)
    return [p for p in parts if isinstance(p, OpenBasis)], [p for p in parts if not isinstance(p, OpenBasis)]


def is_open(basis: AbstractBasis | Mapping[Any, AbstractBasis]) -> bool:
    """Whether a method's `basis` calls for a search."""
    return any(split_open(own)[0] for own in (basis.values() if isinstance(basis, Mapping) else [basis]))
