"""The variables that a basis is expanded in, and references to them by index or name."""

from collections.abc import Iterable, Sequence
from typing import Self

from sympy import Symbol

Component = int | str


class State(tuple[Symbol, ...]):
    """The symbols of the state. It also carries `extras`, the inputs and time, which only a name reaches."""

    extras: tuple[Symbol, ...]

    def __new__(cls, names: Iterable[str], extra_names: Iterable[str] = ()) -> Self:
        state = super().__new__(cls, map(Symbol, names))
        state.extras = tuple(map(Symbol, extra_names))
        return state


def variables(state: Sequence[Symbol]) -> dict[str, Symbol]:
    """Every symbol that a name reaches: the state's, then its extras."""
    return {symbol.name: symbol for symbol in (*state, *getattr(state, "extras", ()))}


def select(state: Sequence[Symbol], components: Sequence[Component]) -> list[Symbol]:
    """The symbols that `components` refer to."""
    named = variables(state)
    for component in components:
        if isinstance(component, str):
            if component not in named:
                raise ValueError(
                    f"The basis refers to {component!r}, but the variables are {list(named)}. "
                    "Use one of those, or give the data names= or inputs=."
                )
        elif component >= len(state):
            raise ValueError(
                f"The basis refers to index {component}, which is out of range for a state of dimension {len(state)}. "
                f"Indices run from 0 to {len(state) - 1}; inputs and t are reached by name."
            )
    symbols = [named[component] if isinstance(component, str) else state[component] for component in components]
    if len(set(symbols)) < len(symbols):
        raise ValueError(f"The components {list(components)} refer to one variable twice. List each once.")
    return symbols
