"""Krogstad's exponential Runge–Kutta method, which is exact for a stiff linear part that acts on each wave alone."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from geomsindy.arrays import Floats
from geomsindy.errors import IntegrationError

Waves = NDArray[np.complex128]

# Taylor's series of this length is exact to rounding for a matrix of this norm.
_SERIES_LENGTH, _SERIES_NORM = 10, 0.125
# Twice the step has 32 times the error, if the method keeps its order of 4.
_ROOM_TO_DOUBLE = 1 / 40
_MOST_HALVINGS, _MOST_STEPS = 40, 200_000


def exponential_steps(
    rates: Callable[[float, Waves], Waves], linear: Waves, start: Waves, times: Floats, rtol: float
) -> Iterator[Waves]:
    """The (d, …) solution at each of `times` after the first. `linear` is the (d, d, …) stiff part of the `rates`.

    Each step is compared with two of half its length. Steps are the intervals over powers of 2, so few lengths occur.
    """
    functions = lru_cache(maxsize=8)(lambda step: _phi_functions(step * linear))

    def rest(time: float, state: Waves) -> Waves:
        return rates(time, state) - _apply(linear, state)

    def advance(time: float, state: Waves, first: Waves, step: float) -> Waves:
        half, whole = functions(step / 2), functions(step)
        midway = state + _apply(half[0], state) + step / 2 * _apply(half[1], first)
        second = rest(time + step / 2, midway)
        third = rest(time + step / 2, midway + step * _apply(half[2], second - first))
        euler = state + _apply(whole[0], state) + step * _apply(whole[1], first)
        fourth = rest(time + step, euler + 2 * step * _apply(whole[2], third - first))
        bend = _apply(whole[3], 4 * (first - second - third + fourth))
        return euler + step * (_apply(whole[2], 2 * (second + third) - 3 * first - fourth) + bend)

    state, halvings, sizes = start, 0, _sizes(start)
    for begin, end in pairwise(times.tolist()):
        # Rounding lets the intervals of even times share their functions.
        span, done = float(f"{end - begin:.13g}"), 0.0
        for _ in range(_MOST_STEPS):
            time, step = begin + done * span, span / 2**halvings
            with np.errstate(all="ignore"):
                first = rest(time, state)
                middle = advance(time, state, first, step / 2)
                fine = advance(time + step / 2, middle, rest(time + step / 2, middle), step / 2)
                scale = np.maximum(sizes, _sizes(fine))
                # A field that starts at zero has no size of its own as yet.
                scale = np.maximum(scale, rtol * scale.max() * (sizes == 0)) + np.finfo(float).tiny
                error = (_sizes(fine - advance(time, state, first, step)) / scale).max() / rtol
            if error <= 1:
                state, sizes, done = fine, np.maximum(sizes, _sizes(fine)), done + 0.5**halvings
                halvings -= bool(halvings and error < _ROOM_TO_DOUBLE and done * 2**halvings % 2 == 0)
            else:
                halvings += 1
            if done == 1 or halvings > _MOST_HALVINGS:
                break
        if done < 1:
            raise IntegrationError(
                time,
                "the step shrank to nothing, as it does when the fields blow up. Check that the highest derivative "
                "has the sign that damps short waves, smooth a noisy start, or raise rtol.",
            )
        yield state


def _sizes(state: Waves) -> Floats:
    return np.abs(state).reshape(len(state), -1).sum(axis=1)


def _apply(matrix: Waves, state: Waves) -> Waves:
    return (matrix * state).sum(axis=1)


def _phi_functions(matrix: Waves) -> tuple[Waves, Waves, Waves, Waves]:
    """exp(z) − 1, and φ₁ to φ₃ with φₖ = Σ zʲ / (j + k)!, of each (d, d, …) matrix z: a series, and then doublings."""

    def product(a: Waves, b: Waves) -> Waves:
        return np.einsum("ij...,jk...->ik...", a, b)

    doublings = max(math.frexp(np.abs(matrix).sum(axis=1).max() / _SERIES_NORM)[1], 0)
    small, identity = matrix / 2**doublings, np.eye(len(matrix)).reshape(*matrix.shape[:2], *[1] * (matrix.ndim - 2))
    series = [np.zeros_like(small)]
    for k in range(_SERIES_LENGTH, 0, -1):
        series.append(identity / math.factorial(k) + product(small, series[-1]))
    third, second, first = series[-3:]
    growth = product(small, first)
    for _ in range(doublings):
        third = (product(growth, third) + 2 * third + second + first / 2) / 8
        second = (product(growth, second) + 2 * second + first) / 4
        first = first + product(growth, first) / 2
        growth = 2 * growth + product(growth, growth)
    return growth, first, second, third
