"""Operon's symbolic regression (``pip install pyoperon``) on rates from splines, one equation at a time."""

import time
import warnings
from collections.abc import Callable

import numpy as np
import sympy
from pyoperon.sklearn import SymbolicRegressor
from scipy.interpolate import make_interp_spline, make_smoothing_spline

from benchmarks.forms.systems import System
from geomsindy.fitting.noise import difference_noise

_TRIAL_EVALUATIONS = 20_000


def _states_and_rates(times: np.ndarray, column: np.ndarray) -> np.ndarray:
    exact = difference_noise(column, times, np.zeros(len(times), dtype=int)) < 1e-4 * column.std()
    spline = make_interp_spline(times, column, k=7) if exact else make_smoothing_spline(times, column)
    return np.array([spline(times), spline(times, 1)])


def _regressor(evaluations: int, noise: float = 1.0) -> SymbolicRegressor:
    return SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,constant,variable,sin,cos,exp,log,sqrt,square,tanh,abs",
        objectives=["r2", "length"],
        optimizer_iterations=5,
        max_length=20,
        population_size=500,
        generations=100_000,
        max_evaluations=evaluations,
        uncertainty=[noise],
        random_state=0,
    )


def fit_operon(seconds: float) -> Callable:
    """A fit that spends about so many `seconds` of processor time on each system."""

    def fit(system: System, runs: list[np.ndarray]) -> tuple[list[sympy.Expr], bool]:
        smoothed = [[_states_and_rates(system.times, column) for column in run.T] for run in runs]
        states, rates = np.concatenate(smoothed, axis=2).transpose(1, 2, 0)
        symbols, sides = {name: sympy.Symbol(name) for name in system.names}, []
        for rate in rates.T:
            # A short run measures the speed, and the noise by which the description length picks from the front.
            begun, trial = time.process_time(), _regressor(_TRIAL_EVALUATIONS).fit(states, rate)
            evaluations = int(_TRIAL_EVALUATIONS * seconds / len(symbols) / (time.process_time() - begun))
            noise = np.sqrt(min(model["mean_squared_error"] for model in trial.pareto_front_))
            regressor = _regressor(evaluations, max(noise, 1e-6 * rate.std())).fit(states, rate)
            with warnings.catch_warnings(action="ignore"):
                text = regressor.get_model_string(regressor.model_, 12, system.names)
            sides.append(sympy.sympify(text.replace("^", "**"), symbols))
        return sides, False

    return fit
