"""Move a model's constants out of a poor minimum, by scanning each over its whole range."""

from collections.abc import Mapping

import numpy as np

from geomsindy.fitting.forms.projection import Form
from geomsindy.fitting.forms.ranges import Scan

# So many of the best values of a scan are refined.
_REFINED = 3
_ROUNDS = 3


def rescan(form: Form, scans: Mapping[int, Scan]) -> Form:
    """The best model with the terms of `form`. `scans` are by each constant's place among the graph's symbols.

    Each value is judged with the other constants linearised. For a frequency beside a phase, that is a periodogram.
    """
    problem = form.problem
    owners = [(part.group, place) for part in form.parts for place in part.group.inputs]
    scanned = [number for number, (group, place) in enumerate(owners) if not group.is_linear_in(place)]
    form = problem.refine(form)
    for _ in range(_ROUNDS):
        before = form.criterion
        for number in sorted(scanned, key=lambda number: not scans[owners[number][1]].dense):
            scan = scans[owners[number][1]]
            if problem.rows.is_noise(form.misfit) and not scan.dense:
                continue
            misfits = _scanned_misfits(form, number, scan.values)
            for value in scan.values[np.argsort(misfits)[:_REFINED]]:
                constants = form.constants.copy()
                constants[number] = value
                if (trial := problem.form(form.plain, form.parts_at(constants))) is not None:
                    form = min(form, problem.refine(trial), key=lambda each: each.criterion)
        if form.criterion > before - 1 or len(scanned) < 2:
            break
    return form


def _scanned_misfits(form: Form, number: int, values: np.ndarray) -> np.ndarray:
    """The least misfit at each of the `values` of one constant, with the coefficients and other constants free."""
    rows, first = form.problem.rows, 0
    for part in form.parts:
        if number < first + len(part.constants):
            break
        first += len(part.constants)
    steady, target = form.without_part(part)
    span = np.linalg.qr(steady)[0]
    grid = np.tile(part.constants, (len(values), 1))
    grid[:, number - first] = values
    misfits, known = [], len(part.sought) < len(part.members)
    for columns in part.group.scan(rows, part.members, grid, number - first):
        columns = np.concatenate([columns[:, known:], (target - columns[:, 0] * known)[:, None]], axis=1)
        columns = columns - columns @ span @ span.T
        gram = columns @ columns.transpose(0, 2, 1)
        finite = np.isfinite(gram).all(axis=(1, 2))
        gram[~finite] = 0.0
        inner = gram[:, :-1, :-1] * (1 + 1e-10 * np.eye(gram.shape[1] - 1)) + 1e-300 * np.eye(gram.shape[1] - 1)
        explained = np.einsum("gk,gk->g", np.linalg.solve(inner, gram[:, :-1, -1:])[:, :, 0], gram[:, :-1, -1])
        misfits.append(np.where(finite, gram[:, -1, -1] - explained, np.inf))
    return np.concatenate(misfits)
