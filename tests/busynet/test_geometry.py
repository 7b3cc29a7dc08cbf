"""Conserved momenta, several wells and coupled modes, against SciPy's orbits."""

import copy
import json
import pickle
import warnings

import numpy as np
import pytest
import sympy
from scipy.spatial.transform import Rotation
from scipy.special import ellipe, ellipk

import geomsindy as gs
from geomsindy.busynet.encoder import symplectic_form

GRAVITY, BOND = {"m": "1 kg", "k": "1 J*m"}, {"m": "1 kg", "D": "1 J", "a": "1/m"}
PENDULUM = {"m": "1 kg", "g": "1 m/s**2", "l": "1 m"}


def kepler(*z):
    q, p = np.split(np.array(z), 2)
    return [*p, *(-q / np.linalg.norm(q) ** 3)]


def by_latitude(longitude, r, latitude, p_longitude, p_r, p_latitude):
    sideways = p_longitude / np.cos(latitude)
    rates = [sideways / np.cos(latitude) / r**2, p_r, p_latitude / r**2]
    return [*rates, 0, (sideways**2 + p_latitude**2) / r**3 - r**-2, -(sideways**2) * np.tan(latitude) / r**2]


def binary(x, y, u, v, *p):
    pull = np.array([u - x, v - y]) / np.hypot(u - x, v - y) ** 3
    return [*np.divide(p, [1, 1, 3, 3]), *pull, *-pull]


def double_well(q, p):
    return [p, q - q**3]


def swing(q, p):
    return [p, -np.sin(q)]


def toda(*z):
    q = np.array(z[:3])
    return [*z[3:], *(np.exp(np.roll(q, 1) - q) - np.exp(q - np.roll(q, -1)))]


def henon_heiles(x, y, p_x, p_y):
    return [p_x, p_y, -x - 2 * x * y, -y - x**2 + y**2]


def tilted(radius, speed, seed):
    return Rotation.random(random_state=seed).apply([[radius, 0, 0], [0, speed, 0]]).ravel()


RNG = np.random.default_rng(0)
# The equations, the trained starts, their span, the parameters, the angles, and other starts.
CASES = {
    "plane": (
        kepler,
        [[1, 0, 0, v] for v in (0.8, 0.9, 1.02)],
        15,
        GRAVITY,
        [],
        [[0, 4, 0.44, 0.05], [2, 1, -0.3, 0.55]],
    ),
    "space": (
        kepler,
        [tilted(1, v, seed) for seed, v in enumerate((0.8, 0.9, 1.0))],
        15,
        GRAVITY,
        [],
        [tilted(4, 0.44, 7), tilted(1, 1.1, 8), [1, 0, 0, 0, -0.9, 0], [1, 0, 0, 0, 0, 0.9], [0, 1, 0, -1, 0, 0]],
    ),
    "sphere": (
        by_latitude,
        [[0, 1, 0.2, v, 0, 0.3] for v in (0.75, -0.85, 0.95)],
        15,
        GRAVITY,
        [0],
        [[9, 1, -0.5, 0.6, 0.1, 0.5], [2, 1, 0.3, -0.8, 0, 0.2]],
    ),
    "binary": (
        binary,
        [[0, 0, 1, 0, 0.1, -v, 0.3, v] for v in (0.7, 0.78, 0.85)],
        12,
        GRAVITY,
        [],
        [[3, 1, 3, 2, 0.8, 0.1, -0.6, 0.3]],
    ),
    "wells": (
        double_well,
        [[1, 0.2], [1, 0.68], [-1, 0.3], [-1, 0.6], [0, 0.2], [0, 1.2]],
        30,
        {"m": "1 kg", "a": "1 N/m", "b": "1 N/m**3"},
        [],
        [[-1.2, 0.3], [0.4, -0.1], [0.5, -0.8]],
    ),
    "pendulum": (
        swing,
        [[0, p] for p in (0.4, 1.95, 2.05, 3, -2.5)],
        30,
        PENDULUM,
        [0],
        [[8.8, 0.2], [9, 1], [1, -2.2]],
    ),
    "toda": (toda, RNG.uniform(-0.4, 0.4, (5, 6)), 25, BOND, [], RNG.uniform(-0.3, 0.3, (2, 6))),
    "resonant": (
        henon_heiles,
        [[0.1, 0.15, 0.15, -0.1], [0, 0.1, 0.26, 0], [0.2, 0, 0, 0.2]],
        40,
        {"m": "1 kg", "k": "1 N/m", "c": "1 J/m**3"},
        [],
        [[0.1, 0.1, 0.15, 0.16], [-0.15, 0.1, 0.1, 0.1]],
    ),
}


@pytest.fixture(scope="module")
def fits(fit):
    found = {}

    def fitted(name):
        rhs, starts, span, parameters, angles, _ = CASES[name]
        if name not in found:
            found[name] = fit(rhs, starts, span, parameters, angles=angles)
        return found[name]

    return fitted


@pytest.fixture(params=CASES)
def case(request, fits):
    return fits(request.param), CASES[request.param][0], np.array(CASES[request.param][-1], float)


def test_new_orbits_and_the_field_are_right(case, forecast_error):
    result, rhs, starts = case
    for start in starts:
        assert forecast_error(result, rhs, start, 40) < 1e-8
        assert result.predict(start) == pytest.approx(rhs(*start), abs=1e-6)


def test_the_map_is_canonical_and_has_its_inverse_and_its_formula(case):
    result, _, starts = case
    for start in starts[:2]:
        (actions, angles), chart = result.encode(start), int(result.chart(start))
        back = result.decode(actions, angles, chart=chart)
        assert np.sin((back - start) / 2) == pytest.approx(0, abs=1e-9)
        steps, form = 1e-5 * np.eye(len(start)), symplectic_form(len(start) // 2)
        ahead, behind = (np.hstack(result.encode(start + sign * steps, axis=0)[::-1]) for sign in (1, -1))
        jacobian = (ahead - behind).T / 2e-5
        assert jacobian.T @ form @ jacobian == pytest.approx(form, abs=1e-4)
        values = result.parameters | {f"I{i}": action for i, action in enumerate(actions)} | {"chart": chart}
        symbols = sympy.symbols(f"I:{len(actions)}", real=True)
        energy = (
            result.hamiltonians[chart].subs(dict(zip(map(str, symbols), symbols, strict=True))).subs(result.parameters)
        )
        rates = [float(energy.diff(symbol).subs(dict(zip(symbols, actions, strict=True)))) for symbol in symbols]
        assert result.frequencies(actions, chart=chart) == pytest.approx(rates, rel=2e-3)
        assert [float(rate.subs(values)) for rate in result.equations.values()][: len(rates)] == pytest.approx(rates)


def test_a_round_trip_changes_no_number(case):
    result, _, starts = case
    record = json.loads(json.dumps(result.to_record(), allow_nan=False))
    for restored in (gs.BuSyNetResult.from_record(record), pickle.loads(pickle.dumps(result))):
        assert np.array_equal(restored.simulate(starts[0], [0, 7, -3]), result.simulate(starts[0], [0, 7, -3]))
        assert (str(restored), restored._repr_latex_()) == (str(result), result._repr_latex_())


@pytest.mark.parametrize("name", ["sphere", "binary", "resonant"])
def test_a_damaged_map_is_refused(fits, name):
    record = fits(name).to_record()
    parts = [record.get("wells") or record["oscillators"], *record["reductions"], *record["coverages"]]
    for part in [*parts, record["similarity"], *parts[0].get("profiles", [])[:1]]:
        for key, kept in copy.copy(part).items():
            part[key] = [[["x"]]]
            with pytest.raises(ValueError, match="The BuSyNet record"):
                gs.BuSyNetResult.from_record(record)
            part[key] = kept


def test_cartesian_orbits_give_keplers_formula_and_warn_at_other_eccentricities(fits):
    result = fits("space")
    assert result.terms == [sympy.sympify("k**2*m/(I0 + I1 + Abs(I2))**2")]
    assert result.coefficients == pytest.approx([-0.5], rel=1e-8)
    with pytest.warns(gs.IdentificationWarning, match="dimensionless share"):
        result.simulate(tilted(1, 0.4, 0), [0, 1])
    with pytest.warns(gs.IdentificationWarning, match="no closed orbit"):
        assert np.isnan(result.simulate(tilted(1, 1.5, 0), [0, 1])).all()


def test_a_free_centre_of_mass_has_its_own_term(fits):
    energy = fits("binary").with_constants(m="2 kg").hamiltonian.subs({"m": 2, "k": 1})
    assert float(energy.subs({"I0": 0.2, "I1": 0.8, "I2": 3, "I3": 4})) == pytest.approx(25 / 16 - 0.75, rel=1e-7)


def test_a_centre_of_mass_that_never_moved_is_doubted(fit):
    starts = np.array(CASES["toda"][1]).reshape(5, 2, 3)
    result = fit(toda, (starts - starts.mean(axis=2, keepdims=True)).reshape(5, 6) / 3, 20, BOND)
    with pytest.warns(gs.IdentificationWarning, match="does not show that it is free"):
        result.simulate([0.05, 0, -0.05, 0.1, 0.1, 0.1], [0, 1])


def test_each_side_of_a_separatrix_has_its_chart(fits, fit):
    assert fits("wells").chart(CASES["wells"][-1]).tolist() == [0, 1, 2]
    result = fits("pendulum")
    assert result.encode([0, 1])[0][0] == pytest.approx(8 / np.pi * (ellipe(0.25) - 0.75 * ellipk(0.25)), rel=1e-9)
    assert result.encode([0, -2.5])[0][0] == pytest.approx(-5 / np.pi * ellipe(0.64), rel=1e-9)
    assert set(result.to_frame().equation) == {"H0", "H1"} and "In chart 1, q0 goes round" in str(result)
    with pytest.raises(ValueError, match="chart="):
        result.decode([1.0], [0.0])
    one_well = fit(double_well, [[1, 0.2], [1, 0.6]], 20, CASES["wells"][3])
    with pytest.warns(gs.IdentificationWarning, match="in a well or beyond a separatrix"):
        one_well.simulate([-1, 0.4], [0, 1])


def test_orbits_at_the_separatrix_do_not_spoil_the_series(fit, forecast_error):
    result = fit(swing, [[0, p] for p in (0.3, 1.5, 1.9999)], 60, PENDULUM, angles=[0], samples=1200)
    assert result.coefficients[0] == pytest.approx(1, rel=2e-3) and "slowest" in str(result)
    assert forecast_error(result, swing, [0, 1.995], 100) < 1e-8


def test_the_actions_of_the_toda_ring_are_conserved_and_those_at_a_resonance_are_not(fits, solve):
    orbit = solve(toda, CASES["toda"][-1][0], np.linspace(0, 200, 30))
    assert np.ptp(fits("toda").encode(orbit)[0], axis=0).max() < 1e-6
    # The ring's Birkhoff series begins as √3 (I0 + I1) + (I0² + I1²)/12.
    assert fits("toda").coefficients[:3] == pytest.approx([3**0.5, 3**0.5, 1 / 12], rel=1e-2)
    assert "integrate" not in str(fits("toda")) and "resonance" in str(fits("resonant"))


def test_a_cause_is_named_only_if_the_data_shows_it(fit):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit(toda, 7 * np.array(CASES["toda"][1][:2]), 25, BOND, samples=800, iterations=2)
    assert caught and not any(word in str(w.message) for w in caught for word in ("is chaotic", "damped"))


def test_circular_orbits_are_not_taken_for_coupled_oscillators(fit):
    with pytest.warns(gs.IdentificationWarning) as caught:
        result = fit(kepler, [[r, 0, 0, r**-0.5] for r in (1, 1.1, 1.2)], 20, GRAVITY, iterations=1)
    assert result.coefficients == pytest.approx([-0.5], rel=1e-8)
    assert "chaotic" not in str(result) and "do not determine every coefficient" in str(caught[0].message)


def test_noisy_coupled_modes_are_fitted_whole(fit, forecast_error):
    rng, (_, starts, _, _, _, others) = np.random.default_rng(0), CASES["toda"]
    result = fit(toda, starts, 50, BOND, samples=600, spoil=lambda run: rng.normal(run, 0.003))
    assert forecast_error(result, toda, others[0], 90) < 1e-3


def test_uneven_steps_make_no_outliers(solve):
    times = np.sort(np.random.default_rng(0).uniform(0, 60, 500))
    data = gs.TrajectoryData.from_series([solve(swing, [q, 0], times) for q in (1, 2)], times, angles=[0])
    assert gs.identify(data, gs.BuSyNet(PENDULUM)).diagnostics.outliers == 0


@pytest.mark.parametrize("noise", [0, 0.01])
def test_outliers_are_left_out(fit, forecast_error, noise):
    def spoil(run):
        run = run + noise * np.random.default_rng(0).standard_normal(run.shape)
        run[[0, 400, 555], [0, 0, 1]] += [9, 20, -0.4]
        return run

    result = fit(lambda q, p: [p, -q], [[1, 0]], 30, {"m": "1 kg", "k": "1 N/m"}, samples=800, spoil=spoil)
    assert result.diagnostics.outliers == 3
    assert forecast_error(result, lambda q, p: [p, -q], [1, 0], 157) < 1e-15 + noise / 30
