"""`SINDy` on a grid, and the partial differential equations that it finds."""

from geomsindy.methods.fields.identification import fit_grid
from geomsindy.methods.fields.result import FieldResult

__all__ = ["FieldResult", "fit_grid"]
