"""The values at which a constant makes a difference to its term on given data, whatever the units."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Add, Expr, Mul, Symbol

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Constants
from geomsindy.symbolic.delays import Delayed
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.interpreter import Interpreter

# A constant is tried at these multiples of the size at which it balances what stands beside it, and of a guess.
_MULTIPLES = np.geomspace(0.02, 50, 13)
_GUESS_REACH = 6.0
_EXPONENTS = np.array([-3, -2, -1.5, -1, -0.5, 0.25, 0.5, 0.75, 1.25, 1.5, 2, 2.5, 3, 4, 6, 9])
_QUANTILES = np.linspace(0.04, 0.96, 12)
# Neighbouring frequencies drift apart by this angle over the data, which keeps one of them within the main peak.
_DRIFT = 2.0
_DELAYS = 120


class Scan(NamedTuple):
    """The `values` to try for a constant, and a `typical` one. Those of a `dense` scan are as far apart as may be."""

    values: Floats
    typical: float
    dense: bool = False


def _frequencies(samples: Floats, windows: int) -> Floats:
    """The frequencies of a wave in `samples` that so many `windows` can resolve."""
    return np.arange(0.5, np.pi * windows / _DRIFT) * _DRIFT / (np.ptp(samples) or 1.0)


def constant_scans(
    symbols: Sequence[Symbol],
    arguments: Any,
    constants: Constants,
    terms: Iterable[tuple[Expr, float]],
    windows: int,
    duration: float,
) -> list[Scan]:
    """A scan for each of the `constants` that vary, within its bounds.

    The `symbols` end in the constants, and have the values `arguments`. Each of the `terms` comes with the size that it
    must have, or NaN. There are so many `windows` on the data, whose runs last about a `duration`.
    """
    sought = [symbols[place - len(constants.names)] for place in constants.varying]
    numbers = constants.owner.searchsorted(constants.varying)
    values = {symbol: value for symbol, value in zip(symbols, arguments, strict=True) if symbol not in sought}
    with np.errstate(all="ignore"):
        scans = _Ranges(values, dict(zip(sought, constants.guess[numbers], strict=True)), windows, duration).read(terms)
    return [
        _within(scans[symbol], constants.guess[n], constants.low[n], constants.high[n])
        for symbol, n in zip(sought, numbers, strict=True)
    ]


class _Ranges:
    """Finds the `scans` of some constants by walking their terms, from the `values` of all other symbols."""

    def __init__(self, values: Mapping[Symbol, Any], guesses: Mapping[Symbol, float], windows: int, duration: float):
        self._values, self._guesses, self._windows, self._duration = dict(values), guesses, windows, duration
        self.scans: dict[Symbol, Scan] = {}

    def read(self, terms: Iterable[tuple[Expr, float]]) -> dict[Symbol, Scan]:
        """A scan for each constant of the `terms`."""
        terms = list(terms)
        while unsized := [symbol for symbol in self._guesses if symbol not in self.scans]:
            for term, size in terms:
                self._visit(term, size)
            if all(symbol not in self.scans for symbol in unsized):
                # Only a product of these is fixed by the data, so any size will do for one.
                self._note(unsized[0], _either_sign(1.0))
        return self.scans

    def _visit(self, expr: Expr, size: float) -> None:
        if not self._is_open(expr):
            return
        if expr.is_Symbol:
            if np.isfinite(size) and size > 0:
                self._note(expr, _either_sign(size))
        elif expr.is_Add or isinstance(expr, sympy.Min | sympy.Max):
            self._visit_sum(expr, size)
        elif expr.is_Mul:
            unsized = [factor for factor in expr.args if self._is_open(factor)]
            rest = self._size(Mul(*(factor for factor in expr.args if factor not in unsized)))
            for factor in unsized:
                self._visit(factor, size / rest if len(unsized) == 1 else np.nan)
        elif expr.is_Pow:
            if expr.exp.is_Symbol and self._is_open(expr.exp):
                self._note(expr.exp, Scan(_EXPONENTS, 1.0))
            self._visit(expr.exp, 1.0)
            power = np.nan if self._is_open(expr.exp) else np.mean(self._value(expr.exp))
            self._visit(expr.base, np.float64(size) ** (1 / power))
        elif isinstance(expr, Delayed):
            delays = self._duration / 3 * np.linspace(0, 1, _DELAYS) ** 2
            self._visit_linear(expr.args[1], lambda slope: Scan(delays / np.mean(slope), 0.0, True))
        elif isinstance(expr, sympy.sin | sympy.cos):
            self._visit_linear(expr.args[0], self._wave_scan)
        else:
            scale_free = isinstance(expr, sympy.Abs | sympy.sign | sympy.Heaviside)
            self._visit(expr.args[0], size if scale_free and expr.args[0].is_Add else 1.0)

    def _visit_sum(self, expr: Expr, size: float) -> None:
        """Each summand is about as large as those that are known. A lone constant may also lie among their values."""
        beside = Add(*(term for term in expr.args if not self._is_open(term)))
        for term in filter(self._is_open, expr.args):
            factor, symbol = term.as_coeff_Mul()
            if beside.free_symbols and symbol.is_Symbol and np.ptp(values := self._value(beside)) > 0:
                places = np.quantile(values, _QUANTILES) / float(-factor if expr.is_Add else factor)
                scan = _either_sign(self._size(beside / factor))
                self._note(symbol, scan._replace(values=np.concatenate([places, scan.values])))
            else:
                self._visit(term, size if beside == 0 else self._size(beside))

    def _visit_linear(self, expr: Expr, scan_of: Any) -> None:
        """Scan each constant of `expr` by the slope of `expr` in it, if that is known."""
        for symbol in sorted(filter(self._is_open, expr.free_symbols), key=str):
            slope = expr.diff(symbol)
            if self._is_open(symbol) and not self._is_open(slope):
                self._note(symbol, scan_of(self._value(slope)))
            elif self._is_open(symbol) and not self._is_open(slope := sympy.expand(slope * symbol**2)):
                scan = scan_of(self._value(slope))  # A period.
                self._note(symbol, Scan(1 / scan.values[scan.values != 0], 1 / (scan.typical or 1.0), scan.dense))
        self._visit(expr, 1.0)

    def _wave_scan(self, slope: Any) -> Scan:
        if np.ptp(slope) > 0:
            values = _frequencies(slope, self._windows)
            return Scan(values, float(values[len(values) // 10]), True)
        return Scan(np.arange(-3, 5) * np.pi / 4 / np.mean(slope), 0.0)

    def _note(self, symbol: Symbol, scan: Scan) -> None:
        guess = self._guesses[symbol]
        self.scans[symbol], self._values[symbol] = scan, scan.typical if np.isnan(guess) else guess

    def _is_open(self, expr: Expr) -> bool:
        return not expr.free_symbols <= self._values.keys()

    def _value(self, expr: Expr) -> Any:
        graph = Graph(list(self._values))
        node = graph.node(expr.replace(Delayed, lambda signal, _: signal))
        return Interpreter(graph, [node])(list(self._values.values()))[0]

    def _size(self, expr: Expr) -> float:
        values = np.abs(np.atleast_1d(self._value(expr)))
        values = values[np.isfinite(values) & (values > 0)]
        return float(np.quantile(values, 0.7)) if len(values) else np.nan


def _within(scan: Scan, guess: float, low: float, high: float) -> Scan:
    """The values of `scan` that the bounds allow, and near a `guess` if there is one, which then comes first."""
    values, typical = scan.values, scan.typical if np.isnan(guess) else guess
    if scan.dense and guess < 0:
        values = -values
    if scan.dense and guess and not np.isnan(guess):
        values = values[np.abs(np.log(np.abs(values / guess))) <= np.log(_GUESS_REACH)]
    elif guess and not np.isnan(guess) and scan.typical:
        ratios = values / guess
        near = values[(ratios > 1 / _GUESS_REACH) & (ratios < _GUESS_REACH)]
        values = np.concatenate([guess * np.geomspace(1 / _GUESS_REACH, _GUESS_REACH, 8), near])
    if np.isfinite(high - low):
        values = np.concatenate([values, np.linspace(low, high, 11)[1:-1]])
    elif np.isfinite(low) or np.isfinite(high):
        values = np.concatenate([values, (low if np.isfinite(low) else high) + values[: 0 if scan.dense else None]])
    values = np.unique(values[(values > low) & (values < high)])
    if not low <= typical <= high:
        inside = low + abs(low) / 10 if np.isfinite(low) else high - abs(high) / 10
        typical = float(values[np.abs(np.abs(values) - abs(typical)).argmin()]) if len(values) else inside
    return Scan(np.concatenate([[typical], values[values != typical]]), typical, scan.dense)


def _either_sign(size: float) -> Scan:
    return Scan(np.concatenate([size * _MULTIPLES, -size * _MULTIPLES]), size) if np.isfinite(size) else _either_sign(1)
