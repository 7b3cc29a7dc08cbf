"""Other constants and amplitudes than the trained ones, by the units alone, and `buckingham`."""

import pickle
from fractions import Fraction

import numpy as np
import pint
import pytest
import sympy
from matplotlib.figure import Figure
from scipy.special import beta

import geomsindy as gs


def quartic(m, c):
    return lambda q, p: [p / m, -c * q**3]


def swing(m, g, length):
    return lambda q, p: [p / (m * length**2), -m * g * length * np.sin(q)]


def coupled(spring):
    return lambda x, y, p_x, p_y: [p_x, p_y, -x - spring * (x - y), -y - spring * (y - x)]


@pytest.fixture(scope="module")
def series(solve):
    def series(fields, starts, span, **options):
        times = np.linspace(0, span, 400)
        runs = [solve(rhs, start, times) for rhs, start in zip(fields, starts, strict=True)]
        return gs.TrajectoryData.from_series(runs, times, **options)

    return series


@pytest.fixture(scope="module")
def swings(series):
    """Three pendulums, and the fit to them."""
    masses, lengths = [1, 2, 1.5], [1, 0.7, 2]
    fields = [swing(m, 9.81, length) for m, length in zip(masses, lengths, strict=True)]
    data = series(fields, [[0.3, 0], [1, 0], [2, 0]], 9, angles=[0])
    parameters = {"m": pint.Quantity(np.array(masses), "kg"), "g": "9.81 m/s**2", "l": [f"{x} m" for x in lengths]}
    return data, gs.identify(data, gs.BuSyNet(parameters))


def test_one_orbit_of_a_power_law_serves_every_amplitude_and_constant(fit, forecast_error):
    result = fit(quartic(1, 1), [[1, 0]], 20, {"m": "1 kg", "c": "1 J/m**4"})
    assert forecast_error(result, quartic(1, 1), [0.01, 0], 2e4) < 1e-10
    other = result.with_constants(m="30 kg", c="50 mJ/m**4")
    assert forecast_error(other, quartic(30, 0.05), [40, 100], 100) < 1e-10
    assert other.energy([40, 100]) == pytest.approx(100**2 / 60 + 0.05 * 40**4 / 4, rel=1e-9)
    assert other.predict([40, 100]) == pytest.approx(quartic(30, 0.05)(40, 100), rel=1e-9)
    assert other.coefficients == pytest.approx([(np.pi / beta(0.25, 1.5)) ** (4 / 3)], rel=1e-9)
    assert result.constants == {"m": 1, "c": 1}


def test_runs_with_their_own_constants_give_the_pendulum_at_any_others(swings, forecast_error):
    other = swings[1].with_constants(m="40 kg", g="0.5 m/s**2", l="30 m")
    assert forecast_error(other, swing(40, 0.5, 30), [1.4, 900], 1300) < 1e-12
    actions, angles = other.encode([1.4, 900])
    assert other.decode(actions, angles) == pytest.approx([1.4, 900], rel=1e-10)
    values = other.parameters | {"I0": actions[0]}
    assert float(other.hamiltonian.subs(values)) == pytest.approx(other.energy([1.4, 900]), rel=1e-5)
    assert float(other.equations["theta0"].subs(values)) == pytest.approx(other.frequencies(actions)[0], rel=1e-5)
    with pytest.warns(gs.IdentificationWarning, match="outside the trained actions"):
        other.simulate([2.6, 0], [0, 1])


def test_each_run_is_forecast_with_its_own_constants(swings):
    data, result = swings
    assert result.for_run(1).parameters == {"m": 2, "g": 9.81, "l": 0.7}
    assert result.score(data) == pytest.approx(1, abs=1e-8)
    assert result.for_run(1).score(data, x0=[1, 0]) < 0.5


def test_the_network_scales_too(pendulums, forecast_error):
    other = pendulums("network").with_constants(m="2 g", l="30 m")
    for model in (other, gs.BuSyNetResult.from_record(other.to_record())):
        assert forecast_error(model, swing(0.002, 9.81, 30), [1.2, 0], 290) < 1e-6


def test_a_group_that_differs_between_the_runs_is_interpolated_and_warns_beyond(series, forecast_error):
    springs, rng = [0.2, 0.5, 0.8, 1.1], np.random.default_rng(0)
    data = series(map(coupled, springs), rng.uniform(-1, 1, (4, 4)), 30)
    result = gs.identify(data, gs.BuSyNet({"m": "1 kg", "k": "1 N/m", "c": [f"{c} N/m" for c in springs]}))
    other = pickle.loads(pickle.dumps(result)).with_constants(c="0.65 N/m")
    assert forecast_error(other, coupled(0.65), [0.5, -0.2, 0, 0.3], 150) < 1e-12
    rates = [float(rate.subs(other.parameters)) for rate in other.equations.values()]
    assert rates == pytest.approx([1, np.sqrt(2.3), 0, 0], rel=1e-8)
    with pytest.warns(gs.IdentificationWarning, match="c/k = 0.2 to 1.1, and these constants give 3"):
        assert "outside its trained range" in " ".join(str(result.with_constants(c="3 N/m")).split())


def test_a_group_shapes_a_potential(series, forecast_error):
    def well(d):
        return lambda q, p: [p, -q - q**3 - d * q**5]

    sizes = [0.1, 0.4, 0.7, 1.0]
    data = series(map(well, sizes), [[1.2, 0], [0.5, 0], [1.1, 0], [0.9, 0]], 15)
    parameters = {"m": "1 kg", "k": "1 N/m", "c": "1 N/m**3", "d": [f"{d} N/m**5" for d in sizes]}
    other = gs.identify(data, gs.BuSyNet(parameters)).with_constants(d="0.55 N/m**5")
    assert forecast_error(other, well(0.55), [1, 0], 100) < 1e-12
    values = other.parameters | {"I0": other.encode([1, 0])[0][0]}
    assert float(other.hamiltonian.subs(values)) == pytest.approx(other.energy([1, 0]), rel=1e-4)


def test_a_position_that_the_constants_cannot_scale_is_refused(fit):
    result = fit(lambda q, p: [p, -q], [[1, 0]], 15, {"L": "1 H", "C": "1 F"})
    with pytest.raises(ValueError, match="in units="):
        result.with_constants(L="4 H")


def test_an_angle_that_was_not_declared_is_told_by_its_inertia(fit, forecast_error):
    result = fit(swing(2, 9.81, 0.5), [[0.5, 0], [1, 0], [1.5, 0]], 5, {"m": "2 kg", "g": "9.81 m/s**2", "l": "0.5 m"})
    assert forecast_error(result.with_constants(l="5 m"), swing(2, 9.81, 5), [1.2, 0], 100) < 1e-10


def test_a_charge_scales_by_its_own_unit(series, forecast_error):
    data = series([lambda q, p: [p, -q]], [[1, 0]], 15, names=["Q", "flux"], units={"Q": "C"})
    other = gs.identify(data, gs.BuSyNet({"L": "1 H", "C": "1 F"})).with_constants(L="4 H", C="9 F")
    assert forecast_error(other, lambda q, p: [p / 4, -q / 9], [30, 1], 900) < 1e-12


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ({"mass": "1 kg"}, ValueError, "not one of the constants"),
        ({"m": "1 m"}, ValueError, "units like kg"),
        ({"m": 3}, TypeError, "has no unit"),
        ({"g": "-1 m/s**2"}, ValueError, "g changes its sign"),
    ],
)
def test_bad_constants_are_refused(swings, values, error, message):
    with pytest.raises(error, match=message):
        swings[1].with_constants(**values)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"m": ["1 kg", "2 kg"], "k": "1 N/m"}, "2 values, but the data has 3 runs"),
        ({"m": ["1 kg", "2 kg"], "k": ["1 N/m"] * 3}, "one for every run"),
        ({"m": ["1 kg", "2 kg", "1 m"], "k": "1 N/m"}, "units of one kind"),
        ({"m": [], "k": "1 N/m"}, "a value for each run"),
        ({"m": "1 kg", "k": ["1 N/m", "-1 N/m", "1 N/m"]}, "k changes its sign"),
    ],
)
def test_bad_lists_are_refused(swings, parameters, message):
    with pytest.raises(ValueError, match=message):
        gs.identify(swings[0], gs.BuSyNet(parameters))


def test_a_method_with_lists_and_a_recipe_prints_as_its_call():
    method = gs.BuSyNet({"m": ["1 kg", "2 kg"], "k": "1 N/m"}, training="paper", learning_rate=0.01, warm_start=False)
    assert eval(repr(method), {"BuSyNet": gs.BuSyNet}) == method != gs.BuSyNet({"m": "1 kg", "k": "1 N/m"})


def test_buckingham_gives_exact_exponents_and_the_groups():
    found = gs.buckingham({"m": "kg", "k": "N/m", "I": "J*s"}, "J")
    assert found.exponents == {"m": Fraction(-1, 2), "k": Fraction(1, 2), "I": 1} and not found.groups
    drag = gs.buckingham({"rho": "kg/m**3", "v": "3 km/h", "d": pint.Unit("mm"), "mu": "Pa*s"}, "N")
    assert drag.product == sympy.sympify("rho*v**2*d**2") and drag.groups == [sympy.sympify("mu/(rho*v*d)")]
    assert set(drag.exponents.values()) == {None} and "f(" in str(drag)
    assert gs.buckingham({"T": "s", "g": "m/s**2", "l": "m", "m": "kg"}).exponents["m"] == 0
    with pytest.raises(ValueError, match="No product of powers of m, k has the unit J"):
        gs.buckingham({"m": "kg", "k": "N/m"}, "J")


def test_the_plot_of_actions_uses_the_constants_of_each_run(swings):
    data, result = swings
    actions = gs.plotting.plot_actions_and_angles(result, data, ax=Figure().subplots(1, 2))[0, 0]
    for line, action in zip(actions.lines, result.actions[:, 0], strict=False):
        assert line.get_ydata() == pytest.approx(action, rel=1e-6)


def test_a_group_that_only_changes_the_scales_is_absorbed(series, forecast_error):
    def planet(m):
        return lambda r, angle, p, moment: [p / m, moment / (m * r**2), moment**2 / (m * r**3) - m / r**2, 0]

    masses = [0.001, 0.02]
    starts = [[1, 0, 0, 0.9 * masses[0]], [1.3, 0, 0, 1.25 * masses[1]]]
    data = series(list(map(planet, masses)), starts, 40, angles=[1])
    parameters = {"G": "1 N*m**2/kg**2", "M": "1 kg", "m": [f"{m} kg" for m in masses]}
    with pytest.warns(gs.IdentificationWarning, match="outside its trained range"):
        other = gs.identify(data, gs.BuSyNet(parameters)).with_constants(m="0.3 kg")
    assert forecast_error(other, planet(0.3), [1, 0, 0, 0.27], 100) < 1e-8


def test_two_values_of_a_group_do_not_test_how_it_enters(series):
    data = series([coupled(0.3)] * 2 + [coupled(0.8)] * 2, [[1, 0, 0, 0], [0.2, 0.5, 0, 0.4]] * 2, 60)
    parameters = {"m": "1 kg", "k": "1 N/m", "c": [f"{c} N/m" for c in (0.3, 0.3, 0.8, 0.8)]}
    with pytest.warns(gs.IdentificationWarning, match="only two values"):
        gs.identify(data, gs.BuSyNet(parameters))


def test_a_logarithmic_potential(fit, forecast_error):
    def rhs(q, p):
        return [p, 1 / q - 1]

    result = fit(rhs, [[q, 0] for q in (1.3, 2, 3)], 30, {"m": "1 kg", "f": "1 N", "e": "1 J"})
    assert result.diagnostics.encoder == "quadrature"
    assert forecast_error(result, rhs, [2.5, 0], 150) < 1e-9
