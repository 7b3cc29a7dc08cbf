"""The misfit of the accelerations M⁻¹ f at given states, averaged over windows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.implicit.scale import normalised, with_scale_held
from geomsindy.fitting.implicit.terms import Sampled, inverse_root
from geomsindy.fitting.noise import root_mean_square, spread
from geomsindy.fitting.objective import Objective, Point
from geomsindy.regression.factor import merge_factors, reduce_matrix

# The terms of one batch of windows hold about this many numbers.
_BATCH_SIZE = 1 << 23
# Central differences over this share of a constant keep ten digits.
_DIFFERENCE = 1e-6


class Windows(NamedTuple):
    """W windows of L samples each. A snapshot is a window of one.

    Attributes
    ----------
    arguments
        Gives the (symbols, W × L) values of the family's symbols, for the constants that are sought.
    accelerations
        (W × L, n) as measured.
    shares
        (W, L) the weight of each sample in its window's mean.
    """

    arguments: Callable[[Floats], Floats]
    accelerations: Floats
    shares: Floats


@dataclass(frozen=True, eq=False)
class Residual(Point):
    """A `Point` with the (W, n) measured less modelled accelerations."""

    residuals: Floats


class Balance(Objective[Residual]):
    """The least-squares problem on `windows`, weighted by each acceleration's `noise`, at first its `size`."""

    def __init__(self, family: ModelFamily, windows: Windows, constants: Constants) -> None:
        self.family, self.windows, self.constants = family, windows, constants
        count, length = windows.shares.shape
        self.arguments = lru_cache(maxsize=1)(lambda key: windows.arguments(np.frombuffer(key)))
        self.speeds = spread(self.arguments(np.nan_to_num(constants.guess).tobytes())[: family.dimension].T)
        self.speeds = self.speeds[family.dimension // 2 :]
        # An acceleration that is nothing but rounding borrows the others' time scale.
        size = root_mean_square(_means(windows.shares, windows.accelerations))
        self.noise = self.size = np.maximum(size, _DIFFERENCE * self.speeds * ((size / self.speeds).max() or 1.0))
        batch = max(_BATCH_SIZE // (length * len(size) * (family.size + len(size))), 1)
        self._batches = range(0, count, batch)
        self._sampled = lru_cache(maxsize=1)(self._sample)
        self._few = lru_cache(maxsize=1)(lambda key: Sampled.few(family, self.arguments(key)))

    @property
    def rows(self) -> int:
        return len(self.windows.shares) * len(self.noise)

    def few(self, constants: Floats) -> Sampled:
        """The terms at some of the states."""
        return self._few(constants.tobytes())

    def linearise(
        self, parameters: Parameters, members: Indices | None = None, as_measured: bool = False
    ) -> Residual | None:
        """The derivatives by `members`, which are the model's own by default. None unless M is positive definite.

        `as_measured` gives the problem M⁻¹ (f' − M' q̈) = 0 for another model, in the measured q̈. That is biased by
        noise, but is linear however far off the present model is.
        """
        parameters = normalised(self.family, parameters)
        members = np.flatnonzero(parameters.support) if members is None else members
        try:
            with np.errstate(all="ignore"):
                parts = [self._linearise(parameters, members, as_measured, first) for first in self._batches]
                factor = merge_factors(factor for factor, _ in parts)
                factor = with_scale_held(factor, self.few(parameters.constants), parameters, members)
                residuals = np.concatenate([residuals for _, residuals in parts])
                misfit = float(np.sum((residuals / self.noise) ** 2))
        except FloatingPointError:
            return None
        return Residual(parameters, members, misfit, factor, residuals) if np.isfinite(misfit) else None

    def moved(self, here: Residual, parameters: Parameters, change: Floats, share: float) -> Residual | None:
        # To first order, adding the present model changes nothing. So where a step would make some masses negative,
        # the others grow instead.
        few = self.few(here.parameters.constants)
        root = inverse_root(few.mass(here.coefficients))
        assert root is not None
        least = np.linalg.eigvalsh(root @ few.mass(parameters.coefficients) @ root.transpose(0, 2, 1)).min()
        if least <= 0:
            parameters = parameters._replace(coefficients=parameters.coefficients + (1 - least) * here.coefficients)
        return self.linearise(parameters, here.members)

    def _linearise(
        self, parameters: Parameters, members: Indices, as_measured: bool, first: int
    ) -> tuple[Floats, Floats]:
        """The factor and the residuals of the batch that begins with the window `first`."""
        coefficients, _, constants = parameters
        shares = self.windows.shares[first : first + self._batches.step]
        measured = self.windows.accelerations[first * shares.shape[1] :][: shares.size]

        def accelerations(values: Floats) -> tuple[Floats, Floats]:
            sampled = self._sampled(values.tobytes(), first)
            if (root := inverse_root(sampled.mass(coefficients))) is None:
                raise FloatingPointError
            inverse = root.transpose(0, 2, 1) @ root
            return np.einsum("sij,sj->si", inverse, sampled.force(coefficients)), inverse

        columns = []
        for shift in np.diag(_DIFFERENCE * np.where(constants != 0, constants, 1.0)):
            change = accelerations(constants + shift)[0] - accelerations(constants - shift)[0]
            columns.append(change[..., None] / (2 * shift.sum()))
        modelled, inverse = accelerations(constants)
        imbalances = self._sampled(constants.tobytes(), first).imbalances(
            measured if as_measured else modelled, members
        )
        columns = [_means(shares, each) for each in (*columns, inverse @ imbalances, (measured - modelled)[..., None])]
        rows = (np.concatenate(columns, axis=2) / self.noise[:, None]).reshape(len(shares) * len(self.noise), -1)
        return reduce_matrix(rows), columns[-1][..., 0]

    def _sample(self, key: bytes, first: int) -> Sampled:
        length = self.windows.shares.shape[1]
        return Sampled(self.family, self.arguments(key)[:, first * length : (first + self._batches.step) * length])


def _means(shares: Floats, values: Floats) -> Floats:
    """The (W, …) means of (W × L, …) `values`."""
    return (shares[:, None] @ values.reshape(*shares.shape, -1)).reshape(len(shares), *values.shape[1:])
