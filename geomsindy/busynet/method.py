"""The BuSyNet method: its settings and their checks."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.fit import fit_busynet
from geomsindy.busynet.quantities import Parameter, read_parameters, require_extra
from geomsindy.busynet.result import BuSyNetResult
from geomsindy.checks import finite_number, real_numbers, whole_number
from geomsindy.data import TrajectoryData
from geomsindy.methods.base import SparsificationMethod
from geomsindy.threads import serial_blas

# Layers and width.
_SIZES = {"default": (24, 8), "network": (24, 8), "paper": (4, 32)}
# The settings of the paper's recipe, where they are left out.
_RECIPE = {"loss_weights": (1.0, 1.0, 1.0), "learning_rate": 1e-3, "warm_start": True}
_FORMS = ("auto", "sum", "general")
# The training solves a dense system in the weights, whose number grows with both of these.
_MOST_DEGREES, _MOST_NEURONS = 8, 1024


@dataclass(frozen=True, init=False)
class BuSyNet(SparsificationMethod):
    """Action-angle coordinates of an integrable system, and its Hamiltonian as a formula with the units of an energy.

    Choose it for bounded, regular motion that was measured in positions and canonical momenta. It takes
    `TrajectoryData`, with one run for each orbit, and needs the extra ``geomsindy[busynet]``.

    Parameters
    ----------
    parameters
        The system's constants by name, each a Pint quantity or text such as ``"40 N/m"``, or a list of such
        values with one for each run.
    seed
        Fixes the network's initial weights, and with them the result.
    training
        ``"default"`` takes the coordinates from a fitted potential or normal form where one holds, and else trains the
        network by Levenberg–Marquardt. ``"network"`` always trains it. ``"paper"`` is the published recipe: L-BFGS on
        the unit loss, then Adam on Eq. 13.
    form
        ``"sum"`` is the paper's Eq. 8, a power of the sum of the actions, and ``"general"`` its Eq. 10. ``"auto"``
        takes the simplest form that fits, or Eq. 10 with the paper's training.
    layers, width
        The largest size of the network: 24 and 8, or the paper's 4 and 32.
    iterations
        The most training steps: 240, or 300 with over two degrees of freedom, or the paper's 1000.
    tolerance
        Levenberg–Marquardt stops once it expects this MSE/variance of a forecast of 25 periods.
    loss_weights, learning_rate
        For the paper's training: the weights in Eq. 13 of the actions, the angles' rates and the actions' rates, and
        Adam's rate. They are 1, 1, 1 and 0.001, as published.
    warm_start
        For the paper's training: whether H starts from the measured frequencies or, as published, from random numbers.
    """

    name: ClassVar[str] = "BuSyNet"
    description: ClassVar[str] = "A symplectic map to action-angle coordinates and a dimensionally consistent H(I)."
    reference: ClassVar[str] = "Discovery of Symbolic Hamiltonian Expressions with Buckingham-Symplectic Networks"
    accepts: ClassVar[tuple[type, ...]] = (TrajectoryData,)
    issymplectic = isenergypreserving = isexplicit = True
    isimplicit = False

    parameters: tuple[Parameter, ...]
    seed: int
    training: str
    form: str
    layers: int
    width: int
    iterations: int | None
    tolerance: float
    loss_weights: tuple[float, ...]
    learning_rate: float
    warm_start: bool
    by_run: tuple[tuple[float, ...], ...]

    def __init__(
        self,
        parameters: Mapping[str, Any],
        *,
        seed: int = 0,
        training: str = "default",
        form: str = "auto",
        layers: int | None = None,
        width: int | None = None,
        iterations: int | None = None,
        tolerance: float = 3e-8,
        loss_weights: Sequence[float] = (1.0, 1.0, 1.0),
        learning_rate: float = 1e-3,
        warm_start: bool = True,
    ) -> None:
        _require_extra()
        for label, value, choices in (("training", training, tuple(_SIZES)), ("form", form, _FORMS)):
            if value not in choices:
                raise ValueError(f"{label} must be one of {list(choices)}, not {value!r}.")
        if not isinstance(tolerance, numbers.Real) or not 0 <= float(tolerance) < np.inf:
            raise ValueError(f"tolerance must be a finite number of at least 0, not {tolerance!r}.")
        listed = read_parameters(parameters)
        settings = {"parameters": tuple(each[0] for each in listed), "training": training, "form": form}
        settings |= _recipe(training, loss_weights, learning_rate, warm_start)
        settings["by_run"] = tuple(tuple(parameter.value for parameter in each) for each in listed)
        given = {"layers": layers, "width": width}
        for (label, size), default in zip(given.items(), _SIZES[training], strict=True):
            settings[label] = whole_number(default if size is None else size, label, 1)
        settings["iterations"] = None if iterations is None else whole_number(iterations, "iterations", 1)
        vars(self).update(settings, seed=whole_number(seed, "seed", 0), tolerance=float(tolerance))
        if self.layers * self.width > _MOST_NEURONS:
            raise ValueError(f"layers × width is {self.layers * self.width}, but may be at most {_MOST_NEURONS}.")
        degree = UnitConstraint(self.parameters).exponents["I"]
        if degree == 0:
            raise ValueError(
                "The parameters form an energy, but no product of them and an action does, so H could not depend on "
                "the actions. Add the missing constant, such as a mass."
            )
        if degree is None and (training == "paper" or form != "auto"):
            raise ValueError(
                "The parameters form a dimensionless group with the action, so the units do not fix the exponent that "
                'Eq. 8 and Eq. 10 need. Use training="default" and form="auto", which fit a function of that group.'
            )

    def __repr__(self) -> str:
        texts = {
            p.name: [f"{value!r} {p.unit}".strip() for value in values]
            for p, values in zip(self.parameters, self.by_run, strict=True)
        }
        parameters = {name: values if len(values) > 1 else values[0] for name, values in texts.items()}
        hidden = {"parameters", "by_run", *(_RECIPE if self.training != "paper" else ())}
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items() if name not in hidden)
        return f"BuSyNet({parameters}, {settings})"

    def fit(self, problem: TrajectoryData, *, solver: Any = None, verbose: bool | None = None) -> BuSyNetResult:
        """Find the coordinates and H. `solver` is unused."""
        _require_extra()
        with serial_blas():
            return fit_busynet(self, problem, _state_names(problem), verbose)


def _require_extra() -> None:
    for module in ("torch", "pint"):
        require_extra(module, "BuSyNet")


def _recipe(training: str, loss_weights: Any, learning_rate: Any, warm_start: Any) -> dict[str, Any]:
    weights, rate = real_numbers(loss_weights, "loss_weights"), finite_number(learning_rate, "learning_rate")
    if len(weights) != 3 or min(weights) < 0 or not any(weights):
        raise ValueError(f"loss_weights must be three numbers of at least 0, and not all 0, not {loss_weights!r:.80}.")
    if rate <= 0:
        raise ValueError(f"learning_rate must be positive, not {learning_rate!r}.")
    if not isinstance(warm_start, bool):
        raise TypeError(f"warm_start must be True or False, not {warm_start!r:.80}.")
    recipe = dict(zip(_RECIPE, (tuple(map(float, weights)), rate, warm_start), strict=True))
    if training != "paper" and (changed := [name for name in recipe if recipe[name] != _RECIPE[name]]):
        raise ValueError(f'{changed[0]} belongs to the paper\'s recipe. Pass training="paper" too, or leave it out.')
    return recipe


def _state_names(problem: TrajectoryData) -> tuple[str, ...]:
    if problem.second_order:
        raise ValueError("BuSyNet needs measured momenta, not second_order=True. Add them, or use HamiltonianSINDy.")
    if problem.inputs:
        raise ValueError(f"BuSyNet needs an undriven system, but the data has the inputs {list(problem.inputs)}.")
    names = problem.state_names(hamiltonian=True)
    if len(names) > 2 * _MOST_DEGREES:
        raise ValueError(
            f"The data has {len(names) // 2} degrees of freedom, and BuSyNet takes at most {_MOST_DEGREES}. "
            "Use HamiltonianSINDy."
        )
    for column in problem.angles:
        if column >= len(names) // 2:
            raise ValueError(f"angles names {names[column]!r}, a momentum. List the positions first, then the momenta.")
    return names
