"""Every Hamiltonian is an energy, whatever the parameters and the units of the data."""

import warnings
from fractions import Fraction

import numpy as np
import pint
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import geomsindy as gs
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.paper import learn_degree

TIMES = np.linspace(0, 12, 120)
# Uniform rotation at a rate that grows with the action, so that a series has several terms.
RUNS = [
    a * np.column_stack([np.cos((1 + a**2 + a**4) * TIMES), -np.sin((1 + a**2 + a**4) * TIMES)])
    for a in (0.2, 0.4, 0.6, 0.8)
]
DATA = gs.TrajectoryData.from_series(RUNS, TIMES)
POWERS = st.tuples(st.integers(-1, 1), st.integers(-3, 3), st.integers(-2, 2))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([-2.0, 0.3, 1.0, 5e4]), POWERS), min_size=2, max_size=4))
def test_the_hamiltonian_has_the_units_of_an_energy(constants):
    parameters = {
        f"c{i}": "{} kg**{} * m**{} * s**{}".format(value, *powers) for i, (value, powers) in enumerate(constants)
    }
    try:
        method = gs.BuSyNet(parameters, iterations=1)
    except ValueError as error:
        assert "energy" in str(error)
        assume(False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.IdentificationWarning)
        result = gs.identify(DATA, method)

    def energy(sizes):
        """H after the units of mass, length and time shrink by `sizes`."""
        values = {f"c{i}": value * np.prod(sizes**powers) for i, (value, powers) in enumerate(constants)}
        return float(result.hamiltonian.subs(values | {"I0": 0.1 * np.prod(sizes ** [1, 2, -1])}))

    sizes = np.array([2.0, 3.0, 7.0])
    assert energy(sizes) == pytest.approx(energy(np.ones(3)) * np.prod(sizes ** [1, 2, -2]), rel=1e-9)
    assert energy(np.ones(3)) == pytest.approx(result.energy(result.decode([0.1], [0.0])), rel=1e-9)


@pytest.mark.parametrize(
    ("parameters", "exponents"),
    [
        ({"m": "2 kg", "k": "3 N/m"}, ["1", "-1/2", "1/2"]),
        ({"m": "2 g", "k": "3 erg*cm"}, ["-2", "1", "2"]),
        ({"m": "2 kg", "c": "3 J/m**4"}, ["4/3", "-2/3", "1/3"]),
        ({"m": "2 kg", "F": "3 N"}, ["2/3", "-1/3", "2/3"]),
        ({"m": "9.1e-31 kg", "e": "1.6e-19 C", "eps": "8.85e-12 F/m"}, ["-2", "1", "4", "-2"]),
        ({"m": "2 kg", "k": "3 N/m", "kc": "1 N/m"}, ["1", "-1/2", None, None]),
        ({"m": "2 kg", "g": "9.81 m/s**2", "l": "1 m"}, [None] * 4),
    ],
)
def test_exponents_are_exact_and_the_unit_loss_finds_the_same(parameters, exponents):
    units = UnitConstraint(gs.BuSyNet(parameters).parameters)
    assert units.exponents == {
        name: text and Fraction(text) for name, text in zip(["I", *parameters], exponents, strict=True)
    }
    if exponents[0]:
        assert learn_degree(units) == Fraction(exponents[0])


def test_an_atom_sized_oscillator_in_quantities_of_another_registry():
    units = pint.UnitRegistry(system="cgs")
    mass, stiffness = units("1.2e-26 kg"), units("1900 N/m")
    rate, times = (stiffness / mass) ** 0.5, units.Quantity(np.linspace(0, 50, 200), "fs")
    phases = (rate * times).m_as("")
    q, p = units("3 pm") * np.cos(phases), -(mass * rate * units("3 pm")).to("amu*angstrom/fs") * np.sin(phases)
    states = np.array([q.magnitude, p.magnitude])
    data = gs.TrajectoryData.from_series(states, times, names=["x", "p"], units={"x": q.units, "p": p.units})
    result = gs.identify(data, gs.BuSyNet({"m": mass, "k": stiffness}))
    assert result.coefficients == pytest.approx([1], rel=1e-10)
    assert result.terms == [sympy.sympify("I0*sqrt(k)/sqrt(m)")]
    assert result.energy(states[:, 0]) / (1900 * 3e-12**2 / 2) == pytest.approx(1, rel=1e-10)
    assert result.simulate(states[:, 0], times.magnitude) == pytest.approx(states.T, abs=1e-9)
    assert result.predict([3.0, 0.0])[1] == pytest.approx(-(stiffness * units("3 pm")).m_as("amu*angstrom/fs**2"))


def test_a_noisy_pair_at_rest_does_no_harm_at_any_scale():
    times, rng = np.linspace(0, 2e-14, 2000), np.random.default_rng(0)
    sizes, phases = np.array([1e-11, 1e-11, 1e-22, 1e-22]), 1e15 * times
    states = np.column_stack([np.cos(phases), 0 * times, -np.sin(phases), 0 * times])
    data = gs.TrajectoryData.from_series((states + 1e-3 * rng.normal(size=states.shape)) * sizes, times)
    with pytest.warns(gs.IdentificationWarning, match="no orbit excites I1"):
        result = gs.identify(data, gs.BuSyNet({"m": "1e-26 kg", "k": "1e4 N/m"}))
    assert result.energy(states[0] * sizes) / 5e-19 == pytest.approx(1, rel=1e-3)


def test_the_earths_orbit_in_degrees_days_and_astronomical_units():
    gravity, sun, earth, radius = 6.6743e-11, 1.989e30, 5.972e24, 149597870700.0
    rate, days = np.sqrt(gravity * sun / radius**3), np.arange(800.0)
    states = np.column_stack(
        np.broadcast_arrays(1.0, np.degrees(rate * days * 86400) % 360, 0.0, earth * radius**2 * rate)
    )
    names, given = ["r", "λ", "p_r", "L"], {"r": "au", "λ": "deg", "t": "day"}
    data = gs.TrajectoryData.from_series(states, days, names=names, angles="λ", units=given)
    with pytest.warns(gs.IdentificationWarning, match="rank 1 of 3"):
        result = gs.identify(data, gs.BuSyNet({"G": f"{gravity} N*m**2/kg**2", "M": f"{sun} kg", "m": f"{earth} kg"}))
    assert result.terms == [sympy.sympify("G**2*M**2*m**3/(I0 + I1)**2")]
    assert result.coefficients == pytest.approx([-0.5], rel=1e-9)
    assert result.exponents == {"I": -2, "G": 2, "M": None, "m": None}
    assert "hold for m/M = 3.003e-06 only" in str(result)
    assert result.simulate(states[0], [0, 1e4])[1, 1] == pytest.approx(np.degrees(rate * 86400e4), rel=1e-9)
    assert result.predict(states[0])[1] == pytest.approx(np.degrees(rate * 86400), rel=1e-9)


@pytest.mark.parametrize(
    "text", ["1_600 kg", "1_600.0_0 kg", "1_600_000 g", "1_6e0_2 kg", ".1_6e4 kg", "1600 kg*m**-1*m"]
)
def test_underscores_group_digits(text):
    assert gs.BuSyNet({"m": text, "k": "1 N/m"}).parameters[0].value == pytest.approx(1600)


@pytest.mark.parametrize(
    "text", ["1,600 kg", "1,6 kg", "1 600 kg", "-1 600 kg", "1\u202f600 kg", "1'600 kg", "1.600.000 g"]
)
def test_other_separators_of_digits_are_refused(text):
    with pytest.raises(ValueError, match="separator"):
        gs.BuSyNet({"m": text, "k": "1 N/m"})
