"""The description of a dynamical system, and its vector field."""

from geomsindy.models.description import Description, hamilton_equations
from geomsindy.models.field import VectorField, vector_field

__all__ = ["Description", "VectorField", "hamilton_equations", "vector_field"]
