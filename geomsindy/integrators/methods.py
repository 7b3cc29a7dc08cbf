"""The integration methods: each is a tableau and a few traits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from geomsindy.checks import set_field, whole_number
from geomsindy.console import Printable
from geomsindy.integrators import tableaus
from geomsindy.integrators.tableaus import Scheme, Tableau, runge_kutta

# Order 32 reaches round-off with a few steps for each period; more stages gain nothing in float64.
_MOST_STAGES = 16
_TEXTBOOK = "Hairer, Lubich and Wanner, Geometric Numerical Integration, 2nd edition, Springer (2006)"
_BLANES_MOAN = "Blanes and Moan, Practical symplectic partitioned Runge–Kutta and Runge–Kutta–Nyström methods (2002)"
_ORDER_8 = (
    "Kahan and Li, Composition constants for raising the orders of unconventional schemes for ordinary "
    "differential equations (1997); for a quadratic kinetic energy, coefficients derived for geomsindy"
)


class IntegrationMethod(Printable):
    """A one-step method for `integrate`.

    Attributes
    ----------
    order
        The power of the step that the global error falls with.
    tableau
        Its coefficients, as a partitioned Runge–Kutta method.
    """

    issymplectic: ClassVar[bool] = False
    issymmetric: ClassVar[bool] = False
    isexplicit: ClassVar[bool] = True
    isstifflyaccurate: ClassVar[bool] = False
    # A symplectic method bounds the energy error, but none here keeps a general energy exactly.
    isenergypreserving: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def order(self) -> int: ...
        @property
        def tableau(self) -> Tableau: ...

    @property
    def isimplicit(self) -> bool:
        """Whether each step solves an equation."""
        return not self.isexplicit

    @property
    def name(self) -> str:
        """The method's name, with its parameter if it has one."""
        return type(self).__name__ + "".join(f"({value})" for value in vars(self).values())

    @property
    def description(self) -> str:
        """One sentence on what the method is."""
        return (type(self).__doc__ or self.name).splitlines()[0]

    @property
    def reference(self) -> str:
        """Where the method is published."""
        return _TEXTBOOK


@dataclass(frozen=True)
class ExplicitEuler(IntegrationMethod):
    """The explicit Euler method, of order 1."""

    order = 1
    tableau = runge_kutta([[0]], [1], [0])


@dataclass(frozen=True)
class ExplicitMidpoint(IntegrationMethod):
    """The explicit midpoint method, of order 2."""

    order = 2
    tableau = runge_kutta([[], [0.5]], [0, 1], [0, 0.5])


@dataclass(frozen=True)
class RK4(IntegrationMethod):
    """The classical Runge–Kutta method, of order 4."""

    order = 4
    tableau = runge_kutta([[], [0.5], [0, 0.5], [0, 0, 1]], [1 / 6, 1 / 3, 1 / 3, 1 / 6], [0, 0.5, 0.5, 1])


@dataclass(frozen=True)
class ImplicitEuler(IntegrationMethod):
    """The implicit Euler method, of order 1, which damps stiff components at any step."""

    order = 1
    tableau = runge_kutta([[1]], [1], [1])
    isexplicit = False
    isstifflyaccurate = True


@dataclass(frozen=True)
class ImplicitMidpoint(IntegrationMethod):
    """The implicit midpoint rule, of order 2, which is symplectic for any Hamiltonian."""

    order = 2
    tableau = runge_kutta([[0.5]], [1], [0.5])
    isexplicit = False
    issymplectic = issymmetric = True


@dataclass(frozen=True)
class Gauss(IntegrationMethod):
    """Gauss–Legendre collocation in s stages, of order 2s, which is symplectic for any Hamiltonian.

    It keeps every quadratic invariant to round-off. Choose it when the Hamiltonian is not separable.
    """

    s: int
    isexplicit = False
    issymplectic = issymmetric = True

    def __post_init__(self) -> None:
        set_field(self, "s", whole_number(self.s, "The number of stages s", least=1))
        if self.s > _MOST_STAGES:
            raise ValueError(f"Gauss takes at most {_MOST_STAGES} stages, not {self.s}. Shorten the step instead.")

    @property
    def order(self) -> int:
        return 2 * self.s

    @property
    def tableau(self) -> Tableau:
        return tableaus.gauss(self.s)


class SplittingMethod(IntegrationMethod):
    """An explicit symplectic method for a separable Hamiltonian, H = T(p) + V(q, t)."""

    issymplectic = True

    def scheme(self, quadratic: bool = False, gradients: bool = False) -> Scheme:
        """The kicks and drifts to use. A `quadratic` kinetic energy allows better ones, and so do force `gradients`."""
        raise NotImplementedError

    @property
    def tableau(self) -> Tableau:
        return self.scheme().tableau()


@dataclass(frozen=True)
class SymplecticEulerA(SplittingMethod):
    """The symplectic Euler method that moves the momenta first, of order 1."""

    order = 1

    def scheme(self, quadratic: bool = False, gradients: bool = False) -> Scheme:
        return Scheme(True, (1.0, 1.0))


@dataclass(frozen=True)
class SymplecticEulerB(SplittingMethod):
    """The symplectic Euler method that moves the positions first, of order 1."""

    order = 1

    def scheme(self, quadratic: bool = False, gradients: bool = False) -> Scheme:
        return Scheme(False, (1.0, 1.0))


@dataclass(frozen=True)
class StormerVerlet(SplittingMethod):
    """The Störmer–Verlet method (kick, drift, kick), of order 2."""

    order = 2
    issymmetric = True

    def scheme(self, quadratic: bool = False, gradients: bool = False) -> Scheme:
        return Scheme(True, (0.5, 1.0, 0.5))


_SPLITTINGS = {4: tableaus.BLANES_MOAN_4, 6: tableaus.BLANES_MOAN_6, 8: tableaus.KAHAN_LI_8}


@dataclass(frozen=True)
class Splitting(SplittingMethod):
    """An optimised symmetric splitting of order 4, 6 or 8, for a separable Hamiltonian.

    Order 8 is the fastest way to a small energy error. Its `tableau` holds for any kinetic energy; for a quadratic
    one, `integrate` uses Runge–Kutta–Nyström coefficients with a much smaller error.
    """

    order: int = 4
    issymmetric = True

    def __post_init__(self) -> None:
        set_field(self, "order", whole_number(self.order, "order"))
        if self.order not in _SPLITTINGS:
            raise ValueError(f"Splitting has orders 4, 6 and 8, not {self.order}. For order 2, use StormerVerlet.")

    def scheme(self, quadratic: bool = False, gradients: bool = False) -> Scheme:
        if quadratic and self.order == 8:
            return tableaus.FORCE_GRADIENT_8 if gradients else tableaus.NYSTROM_8
        return _SPLITTINGS[self.order]

    @property
    def reference(self) -> str:
        return _ORDER_8 if self.order == 8 else _BLANES_MOAN
