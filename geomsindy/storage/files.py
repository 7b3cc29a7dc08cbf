"""Standard JSON of bounded size, and its way to and from the disk."""

import json
import math
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

# Room for over 100,000 nonzero coefficients, and read as JSON in under a second.
MAX_BYTES = 16_000_000
# Each product or `without` in a basis takes one level, and everything else under ten.
MAX_DEPTH = 64
_TOO_DEEP = f"it is nested too deeply, by more than {MAX_DEPTH} levels"


def to_json(document: Any) -> bytes:
    """`document` in UTF-8."""
    text = json.dumps(document, ensure_ascii=False, allow_nan=False, indent=1) + "\n"
    return text.encode(errors="backslashreplace")  # A lone surrogate in a name becomes its JSON escape.


def from_json(content: bytes) -> Any:
    """The document in `content`, or a `ValueError` whose message completes "Cannot load the file: "."""
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is too large, over the limit of {MAX_BYTES // 10**6} MB")
    try:
        document = json.loads(
            content, parse_int=_integer, parse_constant=_refuse_constant, object_pairs_hook=_distinct_keys
        )
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(
            f"it is not valid JSON in UTF-8 ({error}), so it is truncated, damaged or not a geomsindy model. "
            "Use a whole file that geomsindy.save wrote"
        ) from None
    level = [document]
    for _ in range(MAX_DEPTH):
        containers = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        )
        level = [item for container in containers for item in container]
    if level:
        raise ValueError(_TOO_DEEP)
    return document


def read_bounded(path: Path) -> bytes:
    """The file's content, or just enough of it to show that it is too large."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file at `path` by one that holds `content`, or else leave it as it was."""
    target = path.resolve()  # A symbolic link stays one.
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


def _integer(digits: str) -> int:
    if math.isinf(float(digits)):
        raise ValueError(f"it holds a number of {len(digits):,} digits, too large for float64")
    return int(digits)


def _refuse_constant(word: str) -> None:
    raise ValueError(f"it holds {word}, which is not standard JSON")


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"it has the key {key!r:.80} twice in one object")
        members[key] = value
    return members
