import _thread
import pickle
import threading

import numpy as np
import pytest

import geomsindy as gs

RUNGE_KUTTA = [gs.ExplicitEuler(), gs.ExplicitMidpoint(), gs.RK4(), gs.ImplicitEuler(), gs.ImplicitMidpoint()]
RUNGE_KUTTA += [gs.Gauss(2), gs.Gauss(3)]
OSCILLATOR = gs.systems.oscillator()
SQUARE = gs.ODESystem({"x": "x^2"})


def name_of(method):
    return method.name


@pytest.mark.parametrize(("text", "pole"), [("x^2", 1), ("x^3", 0.5), ("1 + x^2", np.pi / 4)])
@pytest.mark.parametrize("method", RUNGE_KUTTA, ids=name_of)
def test_no_method_passes_a_pole(method, text, pole):
    for step in np.geomspace(1e-3, 0.1, 12):
        with pytest.raises(gs.IntegrationError, match="blows up") as caught:
            gs.integrate(gs.ODEProblem(gs.ODESystem({"x": text}), (0, 2), step, [1]), method)
        error = caught.value
        assert abs(error.time - pole) < (20 if method.order == 1 and method.isimplicit else 6) * step
        assert 0 <= error.time - error.partial.t[-1] < 1.01 * step and abs(error.partial.q).max() < 1e6


@pytest.mark.parametrize("method", RUNGE_KUTTA[:3], ids=name_of)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_run_that_ends_past_a_pole_raises_at_the_pole(method, direction):
    for step in (0.5, 0.3, 0.1, 0.01):
        for end in (1.05, 1.2, 2):
            with pytest.raises(gs.IntegrationError, match="blows up") as caught:
                gs.integrate(gs.ODEProblem(SQUARE, (0, direction * end), step, [direction]), method)
            assert caught.value.time == pytest.approx(direction) and abs(caught.value.partial.t[-1]) < 1
        assert gs.integrate(gs.ODEProblem(SQUARE, (0, direction * 0.98), step, [direction]), method).t.size > 2


def test_a_splitting_does_not_pass_a_pole():
    # q = 1/(1 − t) solves q'' = 2q³.
    problem = gs.HODEProblem(gs.HamiltonianSystem("p^2/2 - q^4/2", "q", "p"), (0, 1.1), 0.1, 1, 1)
    with pytest.raises(gs.IntegrationError, match="blows up") as caught:
        gs.integrate(problem, gs.StormerVerlet())
    assert caught.value.time == pytest.approx(1)


def test_an_unstable_step_is_not_taken_for_a_pole():
    with pytest.raises(gs.IntegrationError, match="too long to be stable"):
        gs.integrate(gs.ODEProblem(gs.ODESystem({"x": "-x^3"}), (0, 50), 1, [3]), gs.RK4())


def test_the_error_holds_the_solution_so_far():
    with pytest.raises(gs.IntegrationError) as caught:
        gs.integrate(gs.ODEProblem(SQUARE, (0, 1e4), 1e-3, [1]), gs.Gauss(3), save_every=100)
    error = pickle.loads(pickle.dumps(caught.value))
    np.testing.assert_allclose(error.partial.q[:, 0], 1 / (1 - np.arange(10) / 10), rtol=1e-12)
    assert "Newton" in error.cause and str(error).startswith("Integration stopped at t = 0.99")


@pytest.mark.parametrize("method", [gs.RK4(), gs.Gauss(2)], ids=name_of)
def test_an_ensemble_stops_at_its_first_failure(method):
    starts = np.linspace(0.1, 1, 30)[:, None]
    starts[21] = 2
    with pytest.raises(gs.IntegrationError, match="for start 21") as caught:
        gs.integrate(gs.ODEProblem(SQUARE, (0, 5), 1e-3, starts), method, save_every=150)
    partial = caught.value.partial
    np.testing.assert_allclose(partial.q[..., 0], 1 / (1 / starts - [0, 0.15, 0.3, 0.45]), rtol=1e-7)


@pytest.mark.parametrize("method", [gs.RK4(), gs.Gauss(2), gs.StormerVerlet(), gs.Splitting(8)], ids=name_of)
@pytest.mark.parametrize("step", [1e-3, 1e-2])
def test_a_collision_is_not_stepped_over(method, step):
    with pytest.raises(gs.IntegrationError, match=r"singularity|blows up") as caught:
        gs.integrate(gs.HODEProblem(gs.systems.kepler(), (0, 5), step, [1, 0], [0, 0]), method)
    assert caught.value.time == pytest.approx(np.pi / 8**0.5, abs=3 * step)


@pytest.mark.parametrize(("method", "step"), [(gs.StormerVerlet(), 1.99), (gs.ExplicitEuler(), 0.3)], ids=str)
def test_a_merely_coarse_run_is_returned(method, step):
    solution = gs.integrate(gs.HODEProblem(OSCILLATOR, (0, 200 * step), step, 0, 1), method)
    assert gs.compute_invariant_error(solution)[1].max() > 50


@pytest.mark.parametrize(
    ("model", "start", "method"),
    [
        (gs.systems.kepler(), [0, 0, 1, 0], gs.StormerVerlet()),
        (gs.systems.kepler(), [0, 0, 0, 0], gs.Gauss(2)),
        (gs.HamiltonianSystem("p^2/2 + sqrt(q)", "q", "p"), [-1, 0], gs.Splitting(8)),
    ],
)
def test_a_singular_start(model, start, method):
    with pytest.raises(gs.IntegrationError, match="singularity") as caught:
        gs.integrate(gs.HODEProblem(model, (0, 1), 0.1, *np.split(np.array(start), 2)), method)
    assert caught.value.time == 0 and len(caught.value.partial.t) == 1


@pytest.mark.parametrize(
    ("method", "members"), [(gs.RK4(), 1), (gs.Splitting(8), 1), (gs.Splitting(8), 500), (gs.ImplicitEuler(), 1)]
)
def test_ctrl_c_interrupts(method, members):
    model = gs.systems.oscillator(stiffness=1e4 if method.isimplicit else 1)
    arguments = (0.1, np.ones((members, 1)), [0])
    gs.integrate(gs.HODEProblem(model, (0, 1), *arguments), method)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        gs.integrate(gs.HODEProblem(model, (0, 1e12), *arguments), method, save_every=10**12)


def test_a_solution_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="save_every"):
        gs.integrate(gs.HODEProblem(OSCILLATOR, (0, 1e12), 0.01, 1, 0), gs.RK4())


@pytest.mark.parametrize("text", ["p^2/2 + q*p^3", "exp(-t)*p^2 + q^2", "(p^2 + q^2)^2"])
def test_splittings_name_gauss_for_a_hamiltonian_that_does_not_separate(text):
    problem = gs.HODEProblem(gs.HamiltonianSystem(text, "q", "p"), (0, 1), 0.1, 1, 0)
    for method in (gs.SymplecticEulerA(), gs.StormerVerlet(), gs.Splitting(6)):
        with pytest.raises(ValueError, match=r"separable.*Gauss"):
            gs.integrate(problem, method)


def solved(start=(1, 0)):
    return gs.integrate(gs.ODEProblem(OSCILLATOR, (0, 1), 0.1, start), gs.RK4())


BAD_CALLS = [
    (lambda: gs.HODEProblem(gs.systems.van_der_pol(), (0, 1), 0.1, 1, 0), TypeError, "Use ODEProblem"),
    (lambda: gs.ODEProblem(gs.systems.lorenz, (0, 1), 0.1, [1, 1, 1]), TypeError, "ODESystem"),
    (lambda: gs.ODEProblem(gs.ODESystem({"x": "u"}, inputs="u"), (0, 1), 0.1, 1), ValueError, "simulate"),
    (lambda: gs.ODEProblem(SQUARE, (1, 1), 0.1, 1), ValueError, "timespan"),
    (lambda: gs.ODEProblem(SQUARE, 5, 0.1, 1), ValueError, "timespan"),
    (lambda: gs.ODEProblem(SQUARE, (0, np.inf), 0.1, 1), ValueError, "finite"),
    (lambda: gs.ODEProblem(SQUARE, (0, 1), 0, 1), ValueError, "timestep"),
    (lambda: gs.ODEProblem(SQUARE, (0, 1), -0.1, 1), ValueError, "timestep"),
    (lambda: gs.ODEProblem(SQUARE, (0, 1), 1e-300, 1), ValueError, "too many"),
    (lambda: gs.ODEProblem(SQUARE, (0, 1), 0.1, [1, 2]), ValueError, r"shape \(2,\)"),
    (lambda: gs.ODEProblem(SQUARE, (0, 1), 0.1, np.empty((0, 1))), ValueError, "shape"),
    (lambda: gs.ODEProblem(SQUARE, (0, 1), 0.1, [np.nan]), ValueError, "finite"),
    (lambda: gs.ODEProblem(SQUARE, (0, 1), 0.1, [1j]), ValueError, "complex"),
    (lambda: gs.ODEProblem(SQUARE, (0, 1), 0.1, ["1"]), ValueError, "holds text"),
    (lambda: gs.ODEProblem(SQUARE, (0, 1), 0.1, [[1], [1, 2]]), ValueError, "ragged"),
    (lambda: gs.HODEProblem(OSCILLATOR, (0, 1), 0.1, [[1], [2]], [[1]] * 3), ValueError, "as many"),
    (lambda: gs.integrate(OSCILLATOR, gs.RK4()), TypeError, "ODEProblem"),
    (lambda: gs.integrate(solved().problem, gs.RK4), TypeError, r"RK4\(\)"),
    (lambda: gs.integrate(solved().problem, gs.StormerVerlet()), TypeError, "HODEProblem"),
    (lambda: gs.integrate(solved().problem, gs.RK4(), save_every=0), ValueError, "save_every"),
    (lambda: gs.integrate(solved().problem, gs.RK4(), save_every=1.5), TypeError, "save_every"),
    (lambda: gs.Gauss(0), ValueError, "at least 1"),
    (lambda: gs.Gauss(1000), ValueError, "at most"),
    (lambda: gs.Splitting(5), ValueError, "4, 6 and 8"),
    (lambda: gs.compute_invariant_error(solved().q), TypeError, "integrate"),
    (lambda: gs.compute_invariant_error(solved((0, 0))), ValueError, "relative=False"),
    (lambda: gs.compute_invariant_error(solved(), "z"), ValueError, "'z'"),
    (lambda: gs.compute_invariant_error(solved(), lambda: 1), TypeError, "arguments"),
    (lambda: gs.compute_invariant_error(solved(), lambda x: x), ValueError, "one number"),
    (
        lambda: gs.compute_invariant_error(gs.integrate(gs.ODEProblem(SQUARE, (0, 1), 0.1, -1), gs.RK4())),
        ValueError,
        "no Hamiltonian",
    ),
]


@pytest.mark.parametrize(("call", "kind", "message"), BAD_CALLS)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize(("method", "most"), [(gs.Splitting(8), 0), (gs.RK4(), 100)])
def test_a_sound_ensemble_is_not_retraced_as_a_whole(method, most, monkeypatch):
    model, starts = gs.systems.toda(4), np.random.default_rng(0).normal(scale=0.5, size=(2, 400, 4))
    followed = []
    monkeypatch.setattr(type(model), "simulate", lambda self, x0, *args, **options: followed.append(len(x0)))
    gs.integrate(gs.HODEProblem(model, (0, 30), 0.15, *starts), method, save_every=50)
    assert sum(followed) <= most
