"""Partial differential equations, solved by SciPy with no help from this package."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp
from scipy.io import loadmat

import geomsindy as gs


@dataclass
class Case:
    """Exact `fields`, their true `equations` as {field: {term: coefficient}}, and the `basis` to search."""

    fields: dict
    t: np.ndarray
    space: dict
    equations: dict
    basis: gs.AbstractBasis
    options: dict = field(default_factory=dict)

    def data(self, noise=0.0, seed=0):
        """With Gaussian noise of that share of each field's standard deviation, in the inputs too."""
        random = np.random.default_rng(seed)

        def noisy(arrays):
            return {name: u + noise * u.std() * random.normal(size=u.shape) for name, u in arrays.items()}

        options = self.options | {"inputs": noisy(self.options.get("inputs", {}))}
        return gs.GridData(noisy(self.fields), self.t, space=self.space, **options)


def ring(count, length):
    """A periodic axis, and the function that gives derivatives along it."""
    k = 2j * np.pi * np.fft.rfftfreq(count, length / count)

    def d(u, order=1, axis=-1):
        return np.fft.irfft(np.fft.rfft(np.swapaxes(u, axis, -1)) * k**order, count).swapaxes(axis, -1)

    return length * (np.arange(count) / count - 0.5), d


def solve(rates: Callable, start, t, method="DOP853"):
    """The (fields, time, *space) solution."""
    start = np.array(start)

    def flat(_, y):
        return np.ravel(rates(*y.reshape(start.shape)))

    states = solve_ivp(flat, t[[0, -1]], start.ravel(), method, t, rtol=1e-9, atol=1e-10).y
    return np.moveaxis(states.reshape(*start.shape, -1), -1, 1).copy()


def random_field(shape, modes, seed):
    """Smooth and periodic, with a standard deviation of 1."""
    k = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in shape), indexing="ij")
    white = np.fft.fftn(np.random.default_rng(seed).normal(size=shape))
    u = np.fft.ifftn(white * np.exp(-sum(own**2 for own in k) / modes**2)).real
    return (u - u.mean()) / u.std()


def public(path: Path, name: str):
    """burgers.mat or kdv.mat, from examples/data of github.com/dynamicslab/pysindy (MIT licence)."""
    file = loadmat(path / f"{name}.mat")
    equation = {"burgers": {"u*u_x": -1, "u_xx": 0.1}, "kdv": {"u*u_x": -6, "u_xxx": -1}}[name]
    return Case({"u": file["usol"].real.T}, file["t"].ravel(), {"x": file["x"].ravel()}, {"u": equation}, _USUAL)


_USUAL, _SECOND = gs.DerivativeBasis(4, 3), gs.DerivativeBasis(2, 3)
_X, _XY = {"periodic": ["x"]}, {"periodic": ["x", "y"]}


@cache
def fisher():
    (x, d), t = ring(256, 40), np.linspace(0, 10, 151)
    start = 0.6 * np.exp(-((x + 6) ** 2)) + 0.1 * np.exp(-((x - 8) ** 2) / 3)
    [u] = solve(lambda u: 0.2 * d(u, 2) + u - u**2, [start], t)
    return Case({"u": u}, t, {"x": x}, {"u": {"u_xx": 0.2, "u": 1, "u**2": -1}}, _USUAL)


@cache
def porous():
    """Barenblatt's solution of u_t = (u²)_xx, which has a corner at each front."""
    x, t = np.linspace(-6, 6, 256), np.linspace(0.5, 3, 128)
    u = np.maximum(1 - x**2 / (12 * t[:, None] ** (2 / 3)), 0) / t[:, None] ** (1 / 3)
    return Case({"u": u}, t, {"x": x}, {"u": {"u*u_xx": 2, "u_x**2": 2}}, _SECOND + gs.CustomBasis(["u_x**2"]))


@cache
def porous_smooth():
    (x, d), t = ring(128, 10), np.linspace(0, 1.5, 151)
    start = 0.1 + np.exp(-((x + 2) ** 2)) + 0.5 * np.exp(-2 * (x - 2) ** 2)
    [u] = solve(lambda u: 0.5 * d(u**2, 2), [start], t)
    return Case({"u": u}, t, {"x": x}, {"u": {"u*u_xx": 1, "u_x**2": 1}}, _USUAL + gs.CustomBasis(["u_x**2"]), _X)


@cache
def wave():
    (x, d), t = ring(128, 20), np.linspace(0, 10, 151)
    u, v = solve(lambda u, v: [v, 2.25 * d(u, 2)], [np.exp(-(x**2)), 0.3 * random_field((128,), 4, 0)], t)
    return Case({"u": u, "v": v}, t, {"x": x}, {"u": {"v": 1}, "v": {"u_xx": 2.25}}, _USUAL)


@cache
def wave_alone():
    both = wave()
    equations = {"u": {"u_dot": 1}, "u_dot": {"u_xx": 2.25}}
    return Case({"u": both.fields["u"]}, both.t, both.space, equations, _SECOND, {"second_order": True})


@cache
def schrodinger():
    (x, d), t = ring(256, 20), np.linspace(0, np.pi, 251)

    def rates(u, v):
        return [-0.5 * d(v, 2) - (u**2 + v**2) * v, 0.5 * d(u, 2) + (u**2 + v**2) * u]

    u, v = solve(rates, [2 / np.cosh(x), 0 * x], t)
    equations = {"u": {"v_xx": -0.5, "u**2*v": -1, "v**3": -1}, "v": {"u_xx": 0.5, "u**3": 1, "u*v**2": 1}}
    return Case({"u": u, "v": v}, t, {"x": x}, equations, _SECOND)


@cache
def spiral():
    """The λ–ω reaction–diffusion pair."""
    (x, d), t = ring(96, 20), np.linspace(0, 8, 81)
    z = x[:, None] + 1j * x
    start = np.tanh(abs(z)) * np.exp(1j * (np.angle(z) - abs(z)) - (abs(z) / 8) ** 8)

    def rates(u, v):
        square = u**2 + v**2
        reactions = (1 - square) * u + square * v, (1 - square) * v - square * u
        return [0.1 * (d(w, 2) + d(w, 2, 0)) + own for w, own in zip((u, v), reactions, strict=True)]

    u, v = solve(rates, [start.real, start.imag], t)
    equations = {
        "u": {"u_xx": 0.1, "u_yy": 0.1, "u": 1, "u**3": -1, "u*v**2": -1, "u**2*v": 1, "v**3": 1},
        "v": {"v_xx": 0.1, "v_yy": 0.1, "v": 1, "v**3": -1, "u**2*v": -1, "u**3": -1, "u*v**2": -1},
    }
    return Case({"u": u, "v": v}, t, {"x": x, "y": x}, equations, _SECOND)


@cache
def vorticity():
    (x, d), t = ring(64, 2 * np.pi), np.linspace(0, 5, 81)
    square = np.fft.fftfreq(64, 1 / 64)[:, None] ** 2 + np.arange(33) ** 2

    def velocities(w):
        stream = np.fft.irfft2(np.fft.rfft2(w) / np.maximum(square, 1))
        return d(stream, 1, -1), -d(stream, 1, -2)

    def rates(w):
        u, v = velocities(w)
        return -u * d(w, 1, 0) - v * d(w) + 0.02 * (d(w, 2) + d(w, 2, 0))

    [w] = solve(rates, [2 * random_field((64, 64), 3, 1)], t)
    equations = {"w": {"u*w_x": -1, "v*w_y": -1, "w_xx": 0.02, "w_yy": 0.02}}
    options = _XY | {"inputs": dict(zip("uv", velocities(w), strict=True))}
    return Case({"w": w}, t, {"x": x, "y": x}, equations, gs.DerivativeBasis(2, 2), options)


@cache
def kuramoto():
    (x, d), t = ring(256, 32 * np.pi), np.linspace(0, 100, 251)
    start = np.cos(x / 16) * (1 + np.sin(x / 16)) + 0.1 * random_field((256,), 10, 0)
    [u] = solve(lambda u: -u * d(u) - d(u, 2) - d(u, 4), [start], t, "LSODA")
    return Case({"u": u}, t, {"x": x}, {"u": {"u*u_x": -1, "u_xx": -1, "u_xxxx": -1}}, _USUAL)


def _on_a_ring(rates, start, equations, length, end, basis=_USUAL, count=128, method="LSODA", **options):
    """`rates` takes the derivative and the fields, and `start` takes x and a smooth random field."""
    (x, d), t = ring(count, length), np.linspace(0, end, 161)
    run = solve(lambda *fields: rates(d, *fields), start(x, random_field((count,), 5, 3)), t, method)
    return Case(
        dict(zip([name for name in equations if "_dot" not in name], run, strict=False)),
        t,
        {"x": x},
        equations,
        basis,
        options,
    )


@cache
def allen_cahn():
    equations = {"u": {"u_xx": 0.05, "u": 1, "u**3": -1}}
    return _on_a_ring(lambda d, u: 0.05 * d(u, 2) + u - u**3, lambda x, r: [0.2 * r], equations, 12, 6, **_X)


@cache
def swift_hohenberg():
    equations = {"u": {"u": -0.5, "u_xx": -2, "u_xxxx": -1, "u**3": -1}}
    return _on_a_ring(lambda d, u: -0.5 * u - 2 * d(u, 2) - d(u, 4) - u**3, lambda x, r: [r], equations, 30, 8)


@cache
def sine_gordon():
    equations, basis = (
        {"u": {"u_dot": 1}, "u_dot": {"u_xx": 1, "sin(u)": -1}},
        _SECOND + gs.CustomBasis(["sin(u)", "cos(u)"]),
    )
    return _on_a_ring(
        lambda d, u, v: [v, d(u, 2) - np.sin(u)],
        lambda x, r: [2 * r, 0 * r],
        equations,
        30,
        15,
        basis,
        second_order=True,
    )


@cache
def advection():
    return _on_a_ring(lambda d, u: -1.3 * d(u), lambda x, r: [20 + r], {"u": {"u_x": -1.3}}, 10, 5)


@cache
def fitzhugh_nagumo():
    def rates(d, u, v):
        return [0.3 * d(u, 2) + u - u**3 - v, 0.2 * u - 0.1 * v]

    equations = {"u": {"u_xx": 0.3, "u": 1, "u**3": -1, "v": -1}, "v": {"u": 0.2, "v": -0.1}}
    return _on_a_ring(rates, lambda x, r: [0.6 * r, 0.2 * np.roll(r, 40)], equations, 30, 30, _SECOND)


@cache
def shallow_water():
    def rates(d, h, u):
        return [-d(h * u), -u * d(u) - d(h) + 0.05 * d(u, 2)]

    equations = {"h": {"h*u_x": -1, "u*h_x": -1}, "u": {"u*u_x": -1, "h_x": -1, "u_xx": 0.05}}
    return _on_a_ring(
        rates, lambda x, r: [1 + 0.3 * r, 0 * r], equations, 15, 6, gs.DerivativeBasis(2, 2), 256, "DOP853"
    )


@cache
def cahn_hilliard():
    equations = {"u": {"u_xx": -1, "u_xxxx": -0.5, "u**2*u_xx": 3, "u*u_x**2": 6}}
    basis = _USUAL + gs.CustomBasis(["u_x**2", "u*u_x**2"])
    return _on_a_ring(lambda d, u: d(u**3 - u - 0.5 * d(u, 2), 2), lambda x, r: [0.2 * r], equations, 30, 15, basis)


@cache
def modified_kdv():
    equations = {"u": {"u**2*u_x": -6, "u_xxx": -1}}
    return _on_a_ring(
        lambda d, u: -6 * u * u * d(u) - d(u, 3), lambda x, r: [0.4 * r], equations, 40, 10, method="DOP853"
    )


@cache
def ginzburg_landau():
    def rates(d, u, v):
        z = u + 1j * v
        rate = z + (1 + 2j) * (d(u, 2) + 1j * d(v, 2)) - (1 - 1j) * abs(z) ** 2 * z
        return [rate.real, rate.imag]

    equations = {
        "u": {"u": 1, "u_xx": 1, "v_xx": -2, "u**3": -1, "u*v**2": -1, "u**2*v": -1, "v**3": -1},
        "v": {"v": 1, "v_xx": 1, "u_xx": 2, "v**3": -1, "u**2*v": -1, "u**3": 1, "u*v**2": 1},
    }
    return _on_a_ring(rates, lambda x, r: [0.5 * r, 0.5 * np.roll(r, 50)], equations, 50, 25, _SECOND, method="DOP853")


@cache
def brusselator():
    def rates(d, u, v):
        return [0.2 * d(u, 2) + 1 - 4 * u + u * u * v, 0.5 * d(v, 2) + 3 * u - u * u * v]

    equations = {"u": {"u_xx": 0.2, "1": 1, "u": -4, "u**2*v": 1}, "v": {"v_xx": 0.5, "u": 3, "u**2*v": -1}}
    return _on_a_ring(rates, lambda x, r: [1 + 0.3 * r, 3 + 0.5 * np.roll(r, 30)], equations, 30, 12, _SECOND)


@cache
def heat_between_walls():
    x, t, k = np.linspace(0, 1, 80), np.linspace(0, 0.5, 100), np.arange(1, 8)
    u = (np.exp(-0.05 * np.outer(t, (np.pi * k) ** 2)) * np.cos(k * k) / k) @ np.sin(np.pi * np.outer(k, x))
    return Case({"u": u}, t, {"x": x}, {"u": {"u_xx": 0.05}}, _USUAL)


@cache
def burgers_in_a_plane():
    (x, d), t = ring(64, 2 * np.pi), np.linspace(0, 2, 61)

    def rates(u, v):
        return [-u * d(w, 1, 0) - v * d(w) + 0.08 * (d(w, 2) + d(w, 2, 0)) for w in (u, v)]

    u, v = solve(rates, [0.5 * random_field((64, 64), 2.5, seed) for seed in (4, 5)], t)
    equations = {w: {f"u*{w}_x": -1, f"v*{w}_y": -1, f"{w}_xx": 0.08, f"{w}_yy": 0.08} for w in "uv"}
    return Case({"u": u, "v": v}, t, {"x": x, "y": x}, equations, gs.DerivativeBasis(2, 2), _XY)


CASES = [fisher, porous, porous_smooth, wave, wave_alone, schrodinger, spiral, vorticity, kuramoto]
CASES += [allen_cahn, swift_hohenberg, sine_gordon, advection, fitzhugh_nagumo, shallow_water]
# These played no part in choosing the method's constants.
HELD_OUT = [cahn_hilliard, modified_kdv, ginzburg_landau, brusselator, heat_between_walls, burgers_in_a_plane]
