"""The path from a grid to its equations."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from geomsindy.bases import CustomBasis
from geomsindy.bases.derivatives import HIGHEST_ORDER
from geomsindy.data import GridData
from geomsindy.data.names import require_distinct
from geomsindy.fitting.settings import Settings
from geomsindy.fitting.within_bounds import within_bounds
from geomsindy.methods.fields.result import FieldResult
from geomsindy.regression.solvers import DIRECT
from geomsindy.structures.field import FieldVariables
from geomsindy.threads import serial_blas


def fit_grid(method: Any, data: GridData, solver: Any, verbose: bool | None) -> FieldResult:
    """What `method`, a `SINDy`, finds in `data`."""
    from geomsindy.fitting.fields.fit import fit_fields

    given = [name for name in ("unknowns", "outputs", "starts", "conserved") if getattr(method, name, None)]
    if given := given + ["solver"] * (solver not in (None, DIRECT)):
        raise ValueError(
            f"{given[0]}= does not apply to GridData, on which only coefficients are sought. Leave it out."
        )
    variables = _variables(method.basis, data)
    for basis in method.basis.values() if isinstance(method.basis, Mapping) else [method.basis]:
        _require_known_derivatives(basis, variables)
    family = method.family(variables)
    bounded = method._constrained(family)
    if family.delayed:
        raise ValueError("A term delays an input, which GridData does not allow. Shift the input's array instead.")
    with serial_blas():
        fit, closed = fit_fields(family, data, Settings(method.threshold, method.nloops, verbose=verbose))
    grid: dict[str, Any] = {"space": data.space, "periodic": data.periodic, "closed": tuple(closed)}
    return FieldResult.of(method, family.structure, within_bounds(bounded, fit), **grid, second_order=data.second_order)


def _variables(basis: Any, data: GridData) -> FieldVariables:
    """With a dict of bases, the fields that have none are inputs."""
    keys = {str(key).removesuffix("_dot" * data.second_order) for key in basis} if isinstance(basis, Mapping) else set()
    fields = [name for name in data.fields if name in keys or not keys or not keys <= set(data.fields)]
    inputs = [name for name in (*data.fields, *data.inputs) if name not in fields]
    variables = FieldVariables.of(fields, inputs, list(data.space), data.second_order)
    require_distinct(variables.all_names)
    return replace(variables, turns=tuple(data.turns.items()))


def _require_known_derivatives(basis: Any, variables: FieldVariables) -> None:
    fields, known = (*variables.names, *variables.inputs), set(variables.all_names)
    for name in sorted(set(_written_names(basis)) - known):
        if field := max((field for field in fields if name.startswith(f"{field}_")), key=len, default=None):
            example = f"{field}_{variables.axes[0]}{variables.axes[-1]}"
            raise ValueError(
                f"The basis holds {name!r}, which is no derivative along the axes of space, {list(variables.axes)}. "
                f"Name up to {HIGHEST_ORDER} of those in that order, as in {example}, or add the axis to the data. "
                f"For the rate {field}_dot, pass second_order=True to GridData."
            )


def _written_names(part: Any) -> Iterator[str]:
    """The words in each `CustomBasis` within a basis."""
    if isinstance(part, CustomBasis):
        yield from (name for term in part.expressions for name in re.findall(r"\w+", str(term)))
    for inner in part if isinstance(part, tuple) else getattr(part, "__dict__", {}).values():
        yield from _written_names(inner)
