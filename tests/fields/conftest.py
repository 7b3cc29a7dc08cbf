import numpy as np
import pytest

import geomsindy as gs


@pytest.fixture(scope="session")
def burgers():
    """u_t = −u u_x + 0.1 u_xx on a period of 2π, from the Cole–Hopf transform of three decaying waves."""

    def u(t, x):
        t, waves = t[:, None], [(1, 0.75, 0.0), (2, 0.15, 1.0), (3, 0.08, 2.0)]
        heat = 1 + sum(a * np.exp(-0.1 * k**2 * t) * np.cos(k * (x - 0.2 * t) + phase) for k, a, phase in waves)
        slope = sum(-a * k * np.exp(-0.1 * k**2 * t) * np.sin(k * (x - 0.2 * t) + phase) for k, a, phase in waves)
        return 0.2 - 0.2 * slope / heat

    return u


@pytest.fixture(scope="session")
def grid():
    return np.linspace(0, 6, 90), 2 * np.pi * np.arange(128) / 128


@pytest.fixture(scope="session")
def found(burgers, grid):
    t, x = grid
    data = gs.GridData({"u": burgers(t, x)}, t, space={"x": x}, periodic="x")
    return gs.identify(data, gs.SINDy(gs.DerivativeBasis()))
