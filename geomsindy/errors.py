"""Exceptions and warnings."""

from typing import Any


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
        return f"Integration stopped at t = {self.time:.10g}: {self.cause}"
