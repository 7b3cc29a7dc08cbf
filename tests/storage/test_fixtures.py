"""Files that every later release must open. Add to them, and never write them again."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import geomsindy as gs

FIXTURES = Path(__file__).parent / "fixtures"


def test_sindy_in_format_1():
    result = gs.load(FIXTURES / "sindy-1.json")
    angle, rate, drive = 0.4, -1.5, 2.0
    acceleration = -9.81 * np.sin(angle) + 0.5002797542326399 * drive - 0.20019298129484878 * rate * abs(rate)
    expected = [1.0006179400450834 * rate, acceleration]
    np.testing.assert_allclose(result.predict([angle, rate], inputs={"u": drive}), expected, rtol=1e-14)
    assert (result.names, result.input_names, result.coefficients.shape) == (("θ", "θ rate"), ("u",), (9, 2))
    assert result.standard_errors[1, 0] == pytest.approx(5.0e-4, rel=0.02)
    assert result.diagnostics.samples_used == 400
    assert [other.nterms for other in result.alternatives] == [1, 2, 3, 5, 6, 7]
    assert result.method.fixed == {("θ rate", "sin(θ)"): -9.81}
    assert result.basis["θ"] == gs.CompoundBasis(polyorder=1).without("1")


def test_hamiltonian_sindy_in_format_1():
    result = gs.load(FIXTURES / "hamiltonian-1.json")
    q0, q1, p0, p1 = state = [0.3, -0.8, 1.1, 0.2]
    bond = np.exp(q0 - q1)
    assert result.energy(state) == pytest.approx(q0**2 + q1**2 + (p0**2 + p1**2) / 2 + bond, rel=1e-9)
    np.testing.assert_allclose(result.predict(state), [p0, p1, -2 * q0 - bond - 0.1 * p0, bond - 2 * q1], rtol=1e-9)
    method = result.method
    assert (method.integrator, method.integrator_timestep, method.picard_iterations) == (gs.Gauss(3), 0.025, 20)
    assert (method.threshold, method.forces) == (0.01, gs.PolynomialBasis(1, [2, 3]))
    assert method.basis.bases[1] == gs.ExponentialBasis(gs.Differences([0, 1]), rates=(-1, Fraction(1, 3)))
    assert not result.conservative


@pytest.mark.parametrize("name", ["sindy-1.json", "hamiltonian-1.json", "busynet-1.json"])
def test_nothing_of_format_1_is_lost_on_the_way_to_the_present_format(name, tmp_path):
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    gs.save(gs.load(FIXTURES / name), tmp_path / name)
    old, new = (json.loads((folder / name).read_bytes()) for folder in (FIXTURES, tmp_path))
    assert new["version"] == 2 and holds(new["result"], old["result"])


def test_format_1_has_standard_errors_but_no_correlations():
    result = gs.load(FIXTURES / "sindy-1.json")
    with pytest.warns(gs.IdentificationWarning, match="no correlations"):
        np.testing.assert_array_equal(result.covariance, np.diag(result.to_frame()["standard_error"] ** 2))


def test_constrained_sindy_in_format_2():
    result = gs.load(FIXTURES / "sindy-2.json")
    np.testing.assert_allclose(result.predict([1.0, 4.0]), [1 - 2, 2 - 6], rtol=0.01)
    assert result.method.constraints == (gs.Constraint({("x", "x*y"): 1, ("y", "x*y"): 1}, low=0, high=0),)
    assert result.covariance[1, 3] == pytest.approx(-result.covariance[1, 1]) and result.covariance[1, 1] > 0
    assert len(result.starts["x"]) == 4 and result.diagnostics.horizon == 12 and result.alternatives


def test_a_calibration_in_format_2():
    result = gs.load(FIXTURES / "calibration-2.json")
    np.testing.assert_allclose(np.hstack(list(result.constants.values())), [0.002, 0.4, 0.5, 7], rtol=0.02)
    np.testing.assert_allclose(result.for_run(1).predict([500, 10], inputs={"u": 2}), [-10, 7], rtol=0.01)
    assert result.outputs["cases"].subs("I", 4) == pytest.approx(2 + result.constants["base"])
    assert result.starts["S"].tolist() == [762, 762] and result.holds == {"u": "steps"}
    assert result.method.unknowns["g"] == gs.Unknown(per_run=True) and result.covariance[0, 1] > 0


def test_busynet_in_format_1():
    result = gs.load(FIXTURES / "busynet-1.json")
    assert result.parameters == {"m": 2.0, "l": 1.5, "g": 9.81}
    # The pendulum's energy in its action begins as ω I − I²/(16 m l²).
    np.testing.assert_allclose(result.coefficients[:2], [1, -1 / 16], rtol=1e-4)
    end = result.simulate([0.7, 0.0], [0.0, 5.0])[-1]
    np.testing.assert_allclose(end, [0.6900729401433252, 1.2972056100859588], rtol=1e-11)
    truth = solve_ivp(lambda t, z: [z[1] / 4.5, -29.43 * np.sin(z[0])], (0, 5), [0.7, 0.0], rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(end, truth.y[:, -1], atol=1e-4)
