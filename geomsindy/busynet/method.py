"""The BuSyNet method: its settings, and the steps of a fit."""

import importlib
import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from geomsindy.busynet import diagnostics
from geomsindy.busynet.coverage import measure_coverage
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.formula import write_formula
from geomsindy.busynet.framing import fit_frame
from geomsindy.busynet.head import HeadFit, Spectrum, fit_head
from geomsindy.busynet.orbits import read_orbits
from geomsindy.busynet.quantities import Parameter, read_parameters, si_factors
from geomsindy.busynet.result import BuSyNetResult
from geomsindy.busynet.tori import Torus, fit_tori
from geomsindy.data import TrajectoryData
from geomsindy.methods.base import SparsificationMethod
from geomsindy.progress import progress
from geomsindy.threads import serial_blas

if TYPE_CHECKING:
    from geomsindy.busynet.training import Training

# Layers and width.
_SIZES = {"default": (24, 8), "paper": (4, 32)}
# The default steps for one or two degrees of freedom and for more, and the paper's epochs.
_STEPS, _MORE_STEPS, _EPOCHS = 240, 300, 1000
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
        The system's constants by name, each a Pint quantity or text such as ``"40 N/m"``.
    seed
        Fixes the network's initial weights, and with them the result.
    training
        ``"default"`` is Levenberg–Marquardt on points of the fitted tori. ``"paper"`` is the published recipe: L-BFGS
        on the unit loss, then Adam on Eq. 13.
    form
        ``"sum"`` is the paper's Eq. 8, a power of the sum of the actions, and ``"general"`` its Eq. 10. ``"auto"``
        takes the simplest form that fits, or Eq. 10 with the paper's training.
    layers, width
        The largest size of the network: 24 and 8, or the paper's 4 and 32.
    iterations
        The most training steps: 240, or 300 with over two degrees of freedom, or the paper's 1000.
    tolerance
        The default training stops once it expects this MSE/variance of a forecast of 25 periods.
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
    ) -> None:
        _require_extra()
        for label, value, choices in (("training", training, tuple(_SIZES)), ("form", form, _FORMS)):
            if value not in choices:
                raise ValueError(f"{label} must be one of {list(choices)}, not {value!r}.")
        if not isinstance(tolerance, numbers.Real) or not 0 <= float(tolerance) < np.inf:
            raise ValueError(f"tolerance must be a finite number of at least 0, not {tolerance!r}.")
        settings = {"parameters": read_parameters(parameters), "training": training, "form": form}
        given = {"layers": layers, "width": width}
        for (label, size), default in zip(given.items(), _SIZES[training], strict=True):
            settings[label] = _whole(default if size is None else size, label, 1)
        settings["iterations"] = None if iterations is None else _whole(iterations, "iterations", 1)
        vars(self).update(settings, seed=_whole(seed, "seed", 0), tolerance=float(tolerance))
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
        parameters = {p.name: f"{p.value!r} {p.unit}".strip() for p in self.parameters}
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items() if name != "parameters")
        return f"BuSyNet({parameters}, {settings})"

    def fit(self, problem: TrajectoryData, *, solver: Any = None, verbose: bool | None = None) -> BuSyNetResult:
        """Fit a torus to each run, H to their actions and frequencies, and then the encoder. `solver` is unused."""
        _require_extra()
        names = _state_names(problem)
        factors, second = si_factors(problem.units, names)
        runs = [(problem.elapsed[a:b] * second, problem.states[a:b] * factors) for a, b in pairwise(problem.run_starts)]
        units = UnitConstraint(self.parameters)
        with _one_thread():
            tori = fit_tori(read_orbits(runs, problem.angles, names), names)
            irregular = diagnostics.data_doubt(tori, names)
            head, training = self._train(tori, units, irregular is None, verbose)
            coverage = measure_coverage(training.encoder, tori)
        doubts = [*diagnostics.formula_doubts(head, units, tori), *diagnostics.encoder_doubts(training)]
        if self.training == "paper":
            doubts = [f"{doubt} The default training is more accurate than the paper's recipe." for doubt in doubts]
        rank, unknowns = diagnostics.determined(head, units)
        noise = np.sqrt(np.mean([torus.gather(attrgetter("noise")) ** 2 for torus in tori], axis=0)) / factors
        report = diagnostics.BuSyNetDiagnostics(
            warnings=(irregular,) if irregular else tuple(doubts),
            notes=tuple(diagnostics.formula_notes(head, units)),
            form=head.form.name,
            rank=rank,
            unknowns=unknowns,
            frequency_error=head.misfit,
            forecast_error=diagnostics.forecast_error(head, training),
            noise=tuple(noise.tolist()),
            samples=sum(len(torus.orbit.times) for torus in tori),
            iterations=training.iterations,
            converged=training.error < max(self.tolerance, 10 * training.floor),
        )
        formula = write_formula(head, units)
        return BuSyNetResult(names, problem.angles, factors, second, formula, training.encoder, coverage, report)

    def _train(
        self, tori: list[Torus], units: UnitConstraint, regular: bool, verbose: bool | None
    ) -> tuple[HeadFit, "Training"]:
        from geomsindy.busynet.paper import learn_degree, train_as_published
        from geomsindy.busynet.training import assess, train

        frame, spectrum, published = fit_frame(tori), Spectrum(tori), self.training == "paper"
        degree = learn_degree(units) if published else units.exponents["I"]
        # A series would bend to whatever irregular motion gives it.
        head = fit_head(
            spectrum, degree, "general" if self.form == "auto" and (published or not regular) else self.form
        )
        curvatures = head.curvatures * spectrum.rate / spectrum.action
        network: dict[str, Any] = {"layers": self.layers, "width": self.width, "rng": np.random.default_rng(self.seed)}
        steps = self.iterations or (_EPOCHS if published else _STEPS if len(frame.kinds) <= 2 else _MORE_STEPS)
        with progress("Training BuSyNet", steps, verbose) as advance:
            if published:
                encoder, head = train_as_published(frame, tori, head, epochs=steps, advance=advance, **network)
                return head, assess(encoder, tori, curvatures, steps)
            # Motion that is not regular has no tori to learn in detail.
            steps = steps if regular else steps // 10
            return head, train(
                frame, tori, curvatures, iterations=steps, tolerance=self.tolerance, advance=advance, **network
            )


def _require_extra() -> None:
    for module in ("torch", "pint"):
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ImportError(f"BuSyNet needs {module}. Install it with: pip install 'geomsindy[busynet]'") from error


def _whole(value: Any, label: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{label} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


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


@contextmanager
def _one_thread() -> Iterator[None]:
    """The arrays are too small to gain from threads, and one thread gives the same result on any number of cores."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with serial_blas(), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
