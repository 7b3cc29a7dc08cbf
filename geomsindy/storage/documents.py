"""Saving and loading: the header of a file, and the kinds of result that it can hold."""

import os
import warnings
from pathlib import Path
from typing import Any

from geomsindy.busynet import BuSyNetResult
from geomsindy.busynet import record as busynet_record
from geomsindy.entries import Entry
from geomsindy.methods.result import Result
from geomsindy.storage.classes import METHODS
from geomsindy.storage.files import MAX_BYTES, from_json, read_bounded, to_json, write_atomically
from geomsindy.storage.migration import from_format_1
from geomsindy.storage.results import read_result, result_record

FORMAT, VERSION = "geomsindy", 2
_KINDS = {method.__name__: method for method in METHODS}
# A correlation takes no fewer bytes than this.
_CORRELATION_BYTES = 10


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Write a result to a JSON file, without its training data.

    The content is read back before it is written, and the file appears whole or not at all: if saving fails, a file
    already at `path` is kept.

    Parameters
    ----------
    result
        What `identify` or `load` returned.
    path
        The file to create or replace, by convention ending in ``.json``.
    """
    if not isinstance(result, Result | BuSyNetResult):
        raise TypeError(
            f"Only a result of identify can be saved, not a {type(result).__name__}. Call save(result, path)."
        )
    target = Path(path)
    try:
        content = _document("BuSyNet", result.to_record()) if isinstance(result, BuSyNetResult) else _content(result)
        _read(content)
    except ValueError as error:
        raise ValueError(f"Cannot save the result as a file that loads again: {error}.") from None
    write_atomically(target, content)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that `save` wrote. Nothing in the file is run as code.

    Raises
    ------
    ValueError
        If the file is truncated, malformed, over 16 MB, nested too deeply, in a newer format, or not a saved result.
    """
    content = read_bounded(Path(path))
    try:
        return _read(content)
    except ValueError as error:
        raise ValueError(f"Cannot load {os.fspath(path)!r}: {error}.") from None


def _document(kind: str, record: Any) -> bytes:
    return to_json({"format": FORMAT, "version": VERSION, "kind": kind, "result": record})


def _content(result: Result) -> bytes:
    """Correlations grow as the square of the terms. If they do not fit, the alternatives' go first."""
    kind = next((name for name, method in _KINDS.items() if isinstance(result.method, method)), None)
    if kind is None:
        raise ValueError(f"its method is a {type(result.method).__name__}, which no file can hold. Use pickle")
    sizes = [sum(root.size for _, root in each.correlations or ()) // 2 for each in (result, *result.alternatives)]
    for count in (len(sizes), 1):
        fits = _CORRELATION_BYTES * sum(sizes[:count]) < MAX_BYTES
        if fits and len(content := _document(kind, result_record(result, count))) <= MAX_BYTES:
            return content
    if len(content := _document(kind, result_record(result, 0))) <= MAX_BYTES:
        warnings.warn(
            f"The file has no room for this model's {sizes[0]:,} correlations, so it holds standard errors but not the "
            "covariance. Use pickle to keep that.",
            stacklevel=3,
        )
    return content


def _read(content: bytes) -> Any:
    document = from_json(content)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it is not a geomsindy model, since it lacks "format": "{FORMAT}". Use a file from save')
    version = Entry(document.get("version"), "version")
    if version.natural() > VERSION:
        raise ValueError(f"its format version, {version.value}, is newer than {VERSION}. Upgrade geomsindy to read it")
    if not version.value:
        raise version.wrong(f"1 to {VERSION}")
    _, _, kind, record = Entry(document).fields("format", "version", "kind", "result").values()
    if version.value == 1:
        record = from_format_1(kind, record)
    if kind.text() == "BuSyNet":
        return BuSyNetResult(*busynet_record.read(record))
    if kind.value not in _KINDS:
        raise kind.wrong(f"one of {[*_KINDS, 'BuSyNet']}")
    return read_result(record, _KINDS[kind.value])
