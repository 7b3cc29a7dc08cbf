"""Checked access to a JSON document, with errors that say where the fault is."""

import dataclasses
import math
import reprlib
from collections.abc import Callable, Collection, Mapping
from types import UnionType
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import numpy as np

from geomsindy.arrays import Floats

Built = TypeVar("Built")


class Entry(NamedTuple):
    """A JSON `value`, and its `place` in the document, such as ``method.basis``."""

    value: Any
    place: str = ""

    def fault(self, complaint: str) -> ValueError:
        """An error about this entry."""
        return ValueError(f"{self.place or 'it'} {complaint}")

    def members(self, among: Collection[str] | None = None) -> dict[str, "Entry"]:
        """The members of an object, whose keys must be `among` the given ones."""
        members = self._of_type(dict, "an object")
        for key in members:
            if among is not None and key not in among:
                raise self.fault(f"has the unknown key {key!r:.80}, where {reprlib.repr(list(among))} are known")
        return {key: Entry(value, f"{self.place}.{key:.80}".removeprefix(".")) for key, value in members.items()}

    def fields(self, *keys: str, optional: Collection[str] = ()) -> dict[str, "Entry"]:
        """The members of an object that has all these `keys`, in their order, and no others but `optional` ones."""
        members = self._of_type(dict, "an object")
        if missing := [key for key in keys if key not in members]:
            raise self.fault(f"lacks {missing[0]!r}")
        return dict.fromkeys(keys, self) | self.members(dict.fromkeys((*keys, *optional)))

    def each(self, most: float = math.inf) -> list["Entry"]:
        """The items of a list."""
        items = self._of_type(list, "a list")
        if len(items) > most:
            raise self.fault(f"has {len(items):,} items, over the limit of {most:,}")
        return [Entry(value, f"{self.place}[{index}]") for index, value in enumerate(items)]

    def text(self) -> str:
        """A string."""
        return self._of_type(str, "text")

    def texts(self, most: float = math.inf) -> tuple[str, ...]:
        """A list of strings."""
        return tuple(item.text() for item in self.each(most))

    def flag(self) -> bool:
        """A boolean."""
        return self._of_type(bool, "true or false")

    def natural(self) -> int:
        """A whole number from zero."""
        if type(self.value) is not int or self.value < 0:
            raise self.wrong("a whole number from 0")
        return self.value

    def number(self) -> float:
        """A finite number."""
        if type(self.value) not in (int, float) or not math.isfinite(self.value):
            raise self.wrong("a finite number")
        return float(self.value)

    def real(self) -> float:
        """A number that need not be finite, as `plain` writes it."""
        return float(self.value) if self.value in ("inf", "-inf", "nan") else self.number()

    def size(self) -> float:
        """A `real` that is not negative."""
        if (size := self.real()) < 0:
            raise self.wrong("a number from 0")
        return size

    def array(self, *shape: int) -> Floats:
        """Nested lists of finite numbers, in a `shape` in which −1 is any length."""
        items, found = [self.value], []
        for wanted in shape:
            lengths = {len(item) if isinstance(item, list) else -2 for item in items} or {max(wanted, 0)}
            found.append(min(lengths))
            if len(lengths) > 1 or found[-1] < 0 or wanted not in (-1, found[-1]):
                break
            items = [inner for item in items for inner in item]
        else:
            if set(map(type, items)) <= {int, float} and np.isfinite(array := np.array(items, dtype=float)).all():
                return array.reshape(found)
        raise self.fault(f"must be finite, of shape {shape}")

    def typed(self, kind: Any) -> Any:
        """What `plain` wrote for a value of this type. Its numbers are not negative."""
        if kind in _SCALAR_READERS:
            return _SCALAR_READERS[kind](self)
        origin, arguments = get_origin(kind), get_args(kind)
        if dataclasses.is_dataclass(kind) and isinstance(kind, type):
            parts = {part.name: part for part in dataclasses.fields(kind)}
            given = self.fields(*(key for key, part in parts.items() if not has_default(part)), optional=parts)
            return kind(**{key: entry.typed(parts[key].type) for key, entry in given.items()})
        if origin is UnionType:
            return None if self.value is None else self.typed(arguments[0])
        if origin is Literal:
            if self.value not in arguments:
                raise self.wrong(f"one of {list(arguments)}")
            return self.value
        if origin is tuple:
            return tuple(item.typed(arguments[0]) for item in self.each())
        assert origin in (dict, Mapping)
        return {key: entry.typed(arguments[1]) for key, entry in self.members().items()}

    def build(self, make: Callable[..., Built], /, *arguments: Any, **keywords: Any) -> Built:
        """Call `make`, which checks its own arguments, and place its complaint here."""
        try:
            return make(*arguments, **keywords)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise self.fault(f"is not valid: {str(error).removesuffix('.'):.500}") from None

    def wrong(self, needed: str) -> ValueError:
        """An error that shows this entry, and what it must be."""
        return self.fault(f"must be {needed}, not {reprlib.repr(self.value):.200}")

    def _of_type(self, kind: type, needed: str) -> Any:
        if not isinstance(self.value, kind):
            raise self.wrong(needed)
        return self.value


_SCALAR_READERS = {bool: Entry.flag, int: Entry.natural, float: Entry.size, str: Entry.text}


def plain(value: Any) -> Any:
    """Dataclasses, arrays, tuples and numbers as JSON. Infinity and NaN become ``"inf"`` and ``"nan"``."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if dataclasses.is_dataclass(value):
        value = {part.name: getattr(value, part.name) for part in dataclasses.fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    return value


def has_default(field: dataclasses.Field[Any]) -> bool:
    """Whether a file may leave out this field, as one does that was written before it was added."""
    return field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
