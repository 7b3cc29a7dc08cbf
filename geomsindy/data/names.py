"""The names of variables: checks, defaults, and references by name or index."""

import numbers
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from geomsindy.checks import is_list, one_or_many


def checked_names(names: Any, dimension: int) -> tuple[str, ...] | None:
    """`names` as a tuple of `dimension` distinct strings. One string is one name."""
    if names is None:
        return None
    if not (is_list(names) or isinstance(names, str | Mapping)):
        raise TypeError(f"names must be a list of strings in the order of the variables, not {names!r}.")
    checked = tuple(map(checked_name, one_or_many(names)))
    if len(checked) != dimension:
        raise ValueError(
            f"names has {len(checked)} entries, {list(checked)}, but the data has {dimension} variables. "
            "Give one name for each, and check axis: 0 if rows are snapshots, 1 if columns are."
        )
    require_distinct(checked)
    return checked


def checked_name(name: Any) -> str:
    """`name`, or the name of a SymPy symbol, as a non-empty string."""
    if not isinstance(name, str) and not getattr(name, "is_Symbol", False):
        raise TypeError(f"A name must be a string, not {name!r}.")
    if not str(name).strip():
        raise ValueError("A name is empty. Give every variable and input a name.")
    return str(name)


def require_distinct(names: Sequence[str]) -> None:
    """Raise if a name is used twice."""
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"Duplicate name {repeated!r} in {list(names)}. Give every variable and input its own name.")


def default_names(dimension: int, hamiltonian: bool) -> tuple[str, ...]:
    """``x0, x1, …``, or ``q0, …, p0, …`` if `hamiltonian`."""
    if hamiltonian:
        return tuple(f"{letter}{j}" for letter in "qp" for j in range(dimension // 2))
    return tuple(f"x{j}" for j in range(dimension))


def column_of(variable: Any, spellings: Sequence[Sequence[str]], label: str) -> int:
    """The column that an index or a name refers to. `spellings` holds each way of naming all the columns."""
    dimension = len(spellings[0])
    if isinstance(variable, numbers.Integral) and not isinstance(variable, bool):
        if not 0 <= int(variable) < dimension:
            raise ValueError(f"{label} has the index {variable}, which is out of range. Use 0 to {dimension - 1}.")
        return int(variable)
    name = checked_name(variable)
    for names in spellings:
        if name in names:
            return names.index(name)
    raise ValueError(
        f"{label} names {name!r}, but the variables are {list(spellings[0])}. Use one of those, or names=."
    )
