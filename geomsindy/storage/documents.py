"""Saving and loading: the header of a file, and the kinds of result that it can hold."""

import os
from pathlib import Path
from typing import Any

from geomsindy.busynet import BuSyNetResult
from geomsindy.methods.results import HamiltonianSINDyResult, SINDyResult
from geomsindy.storage.entries import Entry
from geomsindy.storage.files import from_json, read_bounded, to_json, write_atomically
from geomsindy.storage.sparse import read_sparse, sparse_record

FORMAT, VERSION = "geomsindy", 1
_KINDS = {"SINDy": SINDyResult, "HamiltonianSINDy": HamiltonianSINDyResult, "BuSyNet": BuSyNetResult}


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
    kind = next((name for name, own in _KINDS.items() if isinstance(result, own)), None)
    if kind is None:
        raise TypeError(
            f"Only a result of identify can be saved, not a {type(result).__name__}. Call save(result, path)."
        )
    target = Path(path)
    try:
        record = result.to_record() if kind == "BuSyNet" else sparse_record(result)
        content = to_json({"format": FORMAT, "version": VERSION, "kind": kind, "result": record})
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


def _read(content: bytes) -> Any:
    document = from_json(content)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it is not a geomsindy model, since it lacks "format": "{FORMAT}". Use a file from save')
    version = Entry(document.get("version"), "version")
    if version.natural() > VERSION:
        raise ValueError(f"its format version, {version.value}, is newer than {VERSION}. Upgrade geomsindy to read it")
    if version.value != VERSION:
        raise version.wrong(str(VERSION))
    _, _, kind, record = Entry(document).fields("format", "version", "kind", "result").values()
    if kind.text() not in _KINDS:
        raise kind.wrong(f"one of {list(_KINDS)}")
    if kind.value == "BuSyNet":
        return record.build(BuSyNetResult.from_record, record.value)
    return read_sparse(record, hamiltonian=kind.value == "HamiltonianSINDy")
