"""Checks that the analyses share."""

from typing import Any

import numpy as np

from geomsindy.integrators.drives import Drive
from geomsindy.models.model import Model


def timeless_drives(model: Model, inputs: Any) -> list[Drive]:
    """The drives of `model`, which must be functions or constants, since there are no times to place samples at."""
    if not isinstance(model, Model):
        raise TypeError(
            f"The first argument must be a result or a system, as in gs.systems.lorenz(), not a {type(model).__name__}."
        )
    drives = model._drives(inputs)
    for drive in drives:
        if not callable(drive.signal) and np.size(drive.signal) != 1:
            raise ValueError(f"{drive.label} is given as samples, which have no times here. Pass a function of time.")
    return drives
