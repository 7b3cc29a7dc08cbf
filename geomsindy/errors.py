"""Exceptions and warnings."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from geomsindy.console import printable

_SILENT = ContextVar("silent", default=False)


class IdentificationWarning(UserWarning):
    """A fit finished, but the data gives reason to doubt it. The message names the cause and what to try."""


class IntegrationError(RuntimeError):
    """An integration could not go on.

    Attributes
    ----------
    time
        The last time that was reached.
    cause
        What stopped it, and what to try.
    partial
        The solution up to `time`.
    """

    def __init__(self, time: float, cause: str, partial: Any = None) -> None:
        super().__init__(time, cause, partial)
        self.time = time
        self.cause = cause
        self.partial = partial

    def __str__(self) -> str:
        return printable(f"Integration stopped at t = {self.time:.10g}: {self.cause}")


@contextmanager
def unwarned() -> Iterator[None]:
    """Silence `warn_of` for the package's own trial calls. Unlike a filter, this leaves other threads alone."""
    token = _SILENT.set(True)
    try:
        yield
    finally:
        _SILENT.reset(token)


def is_unwarned() -> bool:
    """Whether `warn_of` is silent here, so that a costly check may be skipped."""
    return _SILENT.get()


def warn_of(doubt: str) -> None:
    """Raise an `IdentificationWarning` at the line that called into the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("geomsindy."):
        frame, level = frame.f_back, level + 1
    if not _SILENT.get():
        warnings.warn(doubt, IdentificationWarning, stacklevel=level)
