"""Checked access to a JSON document, with errors that say where the fault is."""

import math
import reprlib
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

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

    def fields(self, *keys: str) -> dict[str, "Entry"]:
        """The members of an object that has exactly these keys, in their order."""
        members = self.members()
        if missing := [key for key in keys if key not in members]:
            raise self.fault(f"lacks {missing[0]!r}")
        self.members(keys)
        return {key: members[key] for key in keys}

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

    def size(self) -> float:
        """What `size_record` wrote."""
        size = float(self.value) if self.value in ("inf", "nan") else self.number()
        if size < 0:
            raise self.wrong("a number from 0")
        return size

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


def size_record(size: float) -> float | str:
    """An error or a residual. One that the data does not bound is ``"inf"`` or ``"nan"``, which JSON lacks."""
    return float(size) if math.isfinite(size) else str(float(size))
