"""Validated snapshots, trajectories and grids."""

from geomsindy.data.grids import GridData
from geomsindy.data.problem import IdentificationProblem
from geomsindy.data.training import TrainingData
from geomsindy.data.trajectory import TrajectoryData

__all__ = ["GridData", "IdentificationProblem", "TrainingData", "TrajectoryData"]
