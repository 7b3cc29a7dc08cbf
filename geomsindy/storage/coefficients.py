"""The numbers of one fit as JSON: coefficients, constants and their correlations."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.entries import Entry, plain
from geomsindy.fitting.outcome import CovarianceBlock
from geomsindy.methods.uncertainty import Blocks


class Labels(NamedTuple):
    """The labels of an array of coefficients: the row of each term's text, and the column of each equation."""

    rows: dict[str, int]
    columns: dict[str, int]

    @classmethod
    def of(cls, texts: Sequence[str], equations: Sequence[str]) -> "Labels":
        """The labels in this order."""
        rows, columns = ({label: index for index, label in enumerate(labels)} for labels in (texts, equations))
        if len(rows) < len(texts) or len(columns) < len(equations):
            raise ValueError(f"it lists {'a term' if len(rows) < len(texts) else 'an equation'} twice")
        return cls(rows, columns)

    def record(self, coefficients: Floats, errors: Floats) -> dict[str, Any]:
        """By equation and by term, the entries that are not zero."""
        texts = list(self.rows)
        return {
            name: {texts[row]: _number(values[row], own[row]) for row in np.flatnonzero(values)}
            for name, values, own in zip(self.columns, coefficients.T, errors.T, strict=True)
        }

    def read(self, entry: Entry) -> tuple[Floats, Floats]:
        """The inverse of `record`."""
        coefficients, errors = np.zeros((2, len(self.rows), len(self.columns)))
        for name, equation in entry.fields(*self.columns).items():
            for text, term in equation.members(self.rows).items():
                place = self.rows[text], self.columns[name]
                coefficients[place], errors[place] = _read_number(term)
        return coefficients, errors


def _number(value: float, error: float) -> dict[str, Any]:
    return {"value": float(value), "standard_error": plain(error)}


def _read_number(entry: Entry) -> tuple[float, float]:
    value, error = entry.fields("value", "standard_error").values()
    return value.number(), error.size()


def constants_record(values: Mapping[str, Any], errors: Mapping[str, Any]) -> dict[str, Any]:
    """By name, a value with its error, or a list of them with one for each run."""
    return {
        name: list(map(_number, value, errors[name])) if np.ndim(value) else _number(value, errors[name])
        for name, value in values.items()
    }


def read_constants(entry: Entry, names: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inverse of `constants_record`."""
    values: dict[str, Any] = {}
    errors: dict[str, Any] = {}
    for name, each in entry.fields(*names).items():
        by_run = isinstance(each.value, list) and each.value
        values[name], errors[name] = np.array(list(map(_read_number, each.each()))).T if by_run else _read_number(each)
    return values, errors


def correlations_record(blocks: Blocks) -> list[Any]:
    """Each block's members, and the rows of its lower triangle."""
    return [
        {"members": members.tolist(), "root": [row[: i + 1] for i, row in enumerate(root.tolist())]}
        for members, root in blocks
    ]


def read_correlations(entry: Entry, count: int) -> Blocks:
    """The inverse of `correlations_record`, for a fit of `count` numbers."""
    blocks, unused = [], set(range(count))
    for block in entry.each():
        listed, rows = block.fields("members", "root").values()
        members = listed.typed(tuple[int, ...])
        if len(set(members) & unused) < len(members) or len(rows.each()) != len(members):
            raise listed.wrong(f"numbers below {count} that are in no other block, one for each row of root")
        unused -= set(members)
        triangle = [row.array(i + 1) for i, row in enumerate(rows.each())]
        root = np.zeros((len(members), len(members)))
        for i, row in enumerate(triangle):
            if not math.isclose(math.hypot(*row.tolist()), 1.0):
                raise rows.wrong("rows of length 1")
            root[i, : i + 1] = row
        blocks.append(CovarianceBlock(np.array(members, dtype=np.intp), root))
    return tuple(blocks)
