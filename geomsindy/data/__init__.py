"""Validated snapshots and trajectories."""

from geomsindy.data.problem import IdentificationProblem
from geomsindy.data.training import TrainingData
from geomsindy.data.trajectory import TrajectoryData

__all__ = ["IdentificationProblem", "TrainingData", "TrajectoryData"]
