import numpy as np
import pytest

import geomsindy as gs

BLOCK = gs.ODESystem({"x": "v", "v": "-x - 0.3*sign(v)"})


@pytest.mark.parametrize("options", [{}, {"rtol": 1e-9}, {"atol": 1e-9}], ids=str)
def test_dry_friction_brings_a_block_to_rest(options):
    # Each swing is shorter by 0.6, until the spring is too weak.
    states = BLOCK.simulate([[2, 0], [1, 0], [0.1, 0], [0, 0]], [0, 30, 1000], **options)
    np.testing.assert_allclose(states[:, -1], [[-0.2, 0], [-0.2, 0], [0.1, 0], [0, 0]], atol=1e-7)


@pytest.mark.parametrize(("metre", "second"), [(1e-9, 1e6), (1e9, 1e-9)])
def test_sticking_does_not_depend_on_units(metre, second):
    model = gs.ODESystem({"x": "v", "v": f"(-x - {0.3 * metre}*sign(v))/{second**2}"})
    assert model.simulate([2 * metre, 0], [0, 30 * second])[-1, 0] / metre == pytest.approx(-0.2, abs=1e-9)


@pytest.mark.parametrize("rtol", [1e-12, 1e-9])
def test_a_belt_carries_a_block_until_it_slips(rtol):
    t = np.linspace(0, 20, 201)
    model = gs.ODESystem({"x": "v", "v": "-x - 0.3*sign(v - 0.1)"})
    expected = np.where(t < 3, 0.1 * t, 0.3 + 0.1 * np.sin(t - 3))
    np.testing.assert_allclose(model.simulate([0, 0.1], t, rtol=rtol)[:, 0], expected, atol=100 * rtol)


def test_a_drive_breaks_a_block_loose_and_it_sticks_again():
    model = gs.ODESystem({"v": "u - sign(v)"}, inputs=["u"])
    speeds = model.simulate([0], [0, 1, 2, 2.25, 3, 9], inputs={"u": lambda t: t if t < 2 else 0})
    np.testing.assert_allclose(speeds[:, 0], [0, 0, 0.5, 0.25, 0, 0], atol=1e-10)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_relay_follows_a_moving_target(direction):
    t = direction * np.linspace(0, 10, 1001)
    model = gs.ODESystem({"x": f"{-2 * direction}*sign(x - sin(t))"})
    np.testing.assert_allclose(model.simulate([1], t)[200:, 0], np.sin(t[200:]), atol=1e-10)


def test_a_jump_that_repels_holds_nothing():
    assert gs.ODESystem({"x": "0.5 + sign(x)"}).simulate([0], [0, 2])[-1, 0] == pytest.approx(3)


def test_two_blocks_stick_on_their_own():
    model = gs.ODESystem({"v": "-sign(v)", "w": "-0.25*sign(w) + 0.1*v"})
    np.testing.assert_allclose(model.simulate([1, 1], [0, 2, 9]), [[1, 1], [0, 0.55], [0, 0]], atol=1e-10)


def test_chatter_that_cannot_be_resolved_raises():
    model = gs.ODESystem({"x": "u - sign(x - u)"}, inputs=["u"])
    with pytest.raises(gs.IntegrationError, match="back and forth"):
        model.simulate([0.6], [0, 30], inputs={"u": lambda t: 0.5 + 0.01 * t}, rtol=1e-10)


@pytest.mark.parametrize("end", [16, 50, 5000, 1e6])
def test_every_start_comes_to_rest(end):
    starts = np.random.default_rng(1).uniform(-1.5, 1.5, (500, 2))
    x, v = BLOCK.simulate(starts, np.append(0, np.linspace(15, end, 40)))[:, 1:].T
    assert abs(x).max() <= 0.3 and np.ptp(x, axis=0).max() < 1e-12 and abs(v).max() < 1e-12 * end
