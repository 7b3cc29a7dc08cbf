"""A model's forecast of measured trajectories."""
