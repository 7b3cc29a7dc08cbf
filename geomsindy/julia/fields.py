"""Vector fields and Hamiltonians with Julia's calling conventions, which write into their first argument."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr

from geomsindy.arrays import Floats
from geomsindy.bases import AbstractBasis, CustomBasis, evaluate, hamiltonian_basis
from geomsindy.checks import whole_number
from geomsindy.data.names import default_names
from geomsindy.fitting.equation_error.layout import field_values
from geomsindy.methods import HamiltonianSINDy, HamiltonianSINDyResult, SINDyResult
from geomsindy.structures import Variables


class SINDyVectorField:
    """The field of a `SINDyResult`, called as ``f(dy, y, params, t)``. It fills `dy` and returns it."""

    def __init__(self, result: SINDyResult) -> None:
        self.result = result

    def __call__(self, dy: Floats, y: ArrayLike, params: Any = None, t: float = 0.0) -> Floats:
        return _filled(dy, self.result.rhs(t, y))


class HamiltonianSINDyVectorField:
    """The field J∇H of a `HamiltonianSINDyResult`, called as ``f(dz, z)``. It fills `dz` and returns it."""

    def __init__(self, result: HamiltonianSINDyResult) -> None:
        self.result = result

    def __call__(self, dz: Floats, z: ArrayLike, params: Any = None, t: float = 0.0) -> Floats:
        return _filled(dz, self.result.rhs(t, z))


class HamiltonianFunctions:
    """H(z; a) = Σ aₖ φₖ(z) and its derivatives, compiled, for any coefficients.

    ``params`` holds the coefficients as ``params.a`` or ``params["a"]``.

    Attributes
    ----------
    d
        The number of degrees of freedom.
    nparam
        The number of coefficients.
    terms
        The SymPy terms φₖ.
    """

    def __init__(self, basis: AbstractBasis, names: Sequence[str]) -> None:
        self.basis, self._names = basis, tuple(names)
        self._family = HamiltonianSINDy(basis).family(Variables(self._names))
        self.terms: list[Expr] = list(self._family.structure.tables[0].terms)
        self.d, self.nparam = len(names) // 2, len(self.terms)

    def H(self, t: float, q: ArrayLike, p: ArrayLike, params: Any) -> float:
        """The energy."""
        values = evaluate(self._state(q, p), self._varying, names=self._names)[0]
        return float(values @ self._coefficients(params))

    def v(self, v: Floats, t: float, q: ArrayLike, p: ArrayLike, params: Any) -> Floats:
        """Fill `v` with ∂H/∂p."""
        return _filled(v, self.zdot(np.empty(2 * self.d), self._state(q, p), params)[: self.d])

    def f(self, f: Floats, t: float, q: ArrayLike, p: ArrayLike, params: Any) -> Floats:
        """Fill `f` with −∂H/∂q."""
        return _filled(f, self.zdot(np.empty(2 * self.d), self._state(q, p), params)[self.d :])

    def zdot(self, out: Floats, z: ArrayLike, a: Any) -> Floats:
        """Fill `out` with J∇H. Also spelled ``ż``."""
        return _filled(out, field_values(self._family, self._coefficients(a), self._state(z)[:, None])[:, 0])

    ż = zdot

    @cached_property
    def _varying(self) -> AbstractBasis:
        return CustomBasis(self.terms)

    def _state(self, *parts: Any) -> Floats:
        state = np.hstack(parts).astype(float, casting="same_kind")
        if state.shape != (2 * self.d,):
            raise ValueError(
                f"The state has shape {state.shape}, but must hold {self.d} positions and {self.d} momenta."
            )
        return state

    def _coefficients(self, params: Any) -> Floats:
        values = np.asarray(params["a"] if isinstance(params, Mapping) else getattr(params, "a", params), dtype=float)
        if values.shape != (self.nparam,):
            raise ValueError(f"The coefficients have shape {values.shape}, but there are {self.nparam} terms.")
        return values


def hamiltonian_functions(*arguments: Any) -> HamiltonianFunctions:
    """The `HamiltonianFunctions` for ``(basis, d)`` or ``(d, polyorder, trig_wave_num)``, without constant terms."""
    if len(arguments) not in (2, 3):
        raise TypeError("Call hamiltonian_functions(basis, d) or hamiltonian_functions(d, polyorder, trig_wave_num).")
    basis, d = arguments if len(arguments) == 2 else (hamiltonian_basis(*arguments[1:]), arguments[0])
    return HamiltonianFunctions(basis, default_names(2 * whole_number(d, "d", least=1), hamiltonian=True))


def hamilGrad_func_builder(d: int, polyorder: int, trig_wave_num: int) -> Any:
    """J∇H of the parametrised Hamiltonian, called as ``out = f(out, z, a)``."""
    return hamiltonian_functions(d, polyorder, trig_wave_num).zdot


def functions(result: HamiltonianSINDyResult) -> HamiltonianFunctions:
    """The `HamiltonianFunctions` whose coefficients are ``parameters(result)``."""
    if not isinstance(result, HamiltonianSINDyResult):
        raise TypeError(f"functions takes a result of HamiltonianSINDy, not {type(result).__name__}.")
    return HamiltonianFunctions(CustomBasis(result.terms), result.names)


def _filled(out: Floats, values: Floats) -> Floats:
    if isinstance(out, np.ndarray) and out.dtype.kind in "iub":
        raise TypeError(f"The output array has dtype {out.dtype}, which would truncate the result. Use np.empty(d).")
    out[:] = values
    return out
