"""BuSyNet: action-angle coordinates and a Hamiltonian with the units of an energy. Torch and Pint load on first use."""

from geomsindy.busynet.dimensions import Buckingham, buckingham
from geomsindy.busynet.method import BuSyNet
from geomsindy.busynet.result import BuSyNetResult

__all__ = ["BuSyNet", "BuSyNetResult", "Buckingham", "buckingham"]
