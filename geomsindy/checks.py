"""The arguments of bases, methods and integrators: checked, made hashable, and shown."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Iterator, KeysView, Mapping, Set
from fractions import Fraction
from itertools import islice
from typing import Any

from sympy import Expr

# A dense factor of a larger library takes over 20 GB.
MAX_TERMS = 50_000

_PLAIN = (int, str, float, type(None), Expr, Fraction)


def set_field(instance: object, name: str, value: object) -> None:
    """Store the normal form of a field on a frozen dataclass."""
    object.__setattr__(instance, name, value)


def is_frozen(value: Any) -> bool:
    """Whether `value` is made of frozen dataclasses, tuples and plain values only, so that it can never change."""
    if isinstance(value, _PLAIN):
        return True
    if isinstance(value, tuple):
        return all(map(is_frozen, value))
    options = vars(type(value)).get("__dataclass_params__")
    if options is None or not options.frozen:
        return False
    return all(is_frozen(getattr(value, field.name)) for field in dataclasses.fields(value))


def either_spelling(**spellings: Any) -> Any:
    """The value of an argument that has two names, or None."""
    given = [value for value in spellings.values() if value is not None]
    if len(given) > 1:
        raise TypeError(f"{' and '.join(spellings)} are two spellings of one option. Give only one.")
    return given[0] if given else None


def is_list(value: object) -> bool:
    """Whether `value` is an ordered collection of items, and not text."""
    unordered = isinstance(value, Set | Mapping) and not isinstance(value, KeysView)
    return isinstance(value, Iterable) and not (unordered or isinstance(value, str | bytes))


def one_or_many(value: Any) -> list[Any]:
    """The items of any collection. Text, or anything else, is one item."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def as_tuple(values: Any, label: str) -> tuple[Any, ...]:
    """The items of a non-empty list, range or array. Anything else is one item."""
    items = tuple(islice(values, MAX_TERMS + 1)) if is_list(values) else (values,)
    if not items:
        raise ValueError(f"{label} is empty. Give at least one.")
    if len(items) > MAX_TERMS:
        raise ValueError(f"{label} has over {MAX_TERMS:,} entries, more than a basis may have terms. Give fewer.")
    return items


def whole_number(value: Any, label: str, least: int = 0, most: float = math.inf) -> int:
    """`value` as an int from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{label} must be a whole number, not {value!r}.")
    number = int(value)
    if number < least:
        raise ValueError(f"{label} must be at least {least}, not {number}.")
    if number > most:
        raise ValueError(
            f"{label} is {number:,}, but may be at most {most:,}: higher powers overflow, "
            f"and a basis may have at most {MAX_TERMS:,} terms. Lower it."
        )
    return number


def real_numbers(values: Any, label: str, most: float = math.inf) -> tuple[float, ...]:
    """Finite numbers of size up to `most`. Whole ones become ints, and a fraction that no float equals stays exact."""
    normal: list[Any] = []
    for value in as_tuple(values, label):
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{label} must be real numbers, not {value!r}.")
        number = float(value)
        if not math.isfinite(number):
            raise ValueError(f"{label} must be finite, not {number}.")
        if abs(number) > most:
            raise ValueError(f"{label} may be at most {most:,} in size, since higher ones overflow, not {number:g}.")
        if isinstance(value, numbers.Rational) and Fraction(value) != number:
            normal.append(Fraction(value))
        else:
            normal.append(int(number) if number.is_integer() and abs(number) < 2**53 else number)
    return tuple(normal)


def call_text(instance: Any) -> str:
    """The shortest constructor call for a dataclass: the first field by position, and no defaults."""
    arguments = []
    for position, field in enumerate(dataclasses.fields(instance)):
        value = getattr(instance, field.name)
        if value != field.default:
            arguments.append(f"{field.name}={value!r}" if position else repr(value))
    return f"{type(instance).__name__}({', '.join(arguments)})"


def finite_number(value: Any, label: str) -> float:
    """`value` as a float, or an error that names it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{label} must be a number, not {value!r:.80}.")
    if not math.isfinite(value):
        raise ValueError(f"{label} is {value}, but must be finite.")
    return float(value)


class FrozenMap(Mapping[Any, Any]):
    """A dict that cannot change, so that a method that holds one can be hashed."""

    def __init__(self, items: Any = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


NOTHING = FrozenMap()
