"""Clocks and tables that the speed benchmarks share. Times are wall-clock seconds."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    """The time of one call, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def best_time(function: Callable[[], Any], budget: float = 1.0, most_calls: int = 50) -> float:
    """The shortest of as many calls as start within `budget` seconds."""
    times = [timed(function)[0]]
    while sum(times) < budget and len(times) < most_calls:
        times.append(timed(function)[0])
    return min(times)


def first_and_warm(function: Callable[[], Any], budget: float = 1.0) -> tuple[float, float, Any]:
    """The time of the first call, the best time of later ones, and the result."""
    first, result = timed(function)
    return first, best_time(function, budget), result


def format_time(seconds: float) -> str:
    """Three digits, in s, ms or µs."""
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def format_ratio(theirs: float, ours: float) -> str:
    """How many times faster `ours` is."""
    ratio = theirs / ours
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.1f}×"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
