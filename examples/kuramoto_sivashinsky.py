"""The Kuramoto–Sivashinsky equation from a chaotic field with 20% noise, and a run of what was found."""

import numpy as np
from scipy.integrate import solve_ivp

import geomsindy as gs


def measure():
    """A noisy record of u_t = −u u_x − u_xx − u_xxxx on a ring."""
    t, x = np.linspace(0, 80, 201), np.linspace(0, 12 * np.pi, 96, endpoint=False)
    k = np.arange(49) / 6

    def rate(_, u):
        return np.fft.irfft((k**2 - k**4) * np.fft.rfft(u) - 0.5j * k * np.fft.rfft(u**2))

    u = solve_ivp(rate, (0, 80), np.cos(x / 6) * (1 + np.sin(x / 2 + 1)), "LSODA", t, rtol=1e-6, atol=1e-8).y.T
    noise = 0.2 * u.std() * np.random.default_rng(0).normal(size=u.shape)
    return gs.GridData({"u": u + noise}, t, space={"x": x}, periodic=["x"])


def main():
    """Print the model, and return it with the spreads of the data and of its own run."""
    data = measure()
    result = gs.identify(data, gs.SINDy(gs.DerivativeBasis(order=4, polyorder=3)))
    print(result)
    run = result.simulate(np.cos(data.space["x"] / 6) + np.sin(data.space["x"]), data.times, rtol=1e-4)
    spreads = data.fields["u"][100:].std(), run[100:].std()
    print("Spread of the data {:.2f}, and of a run from another start {:.2f}.".format(*spreads))
    return result, spreads


if __name__ == "__main__":
    main()
