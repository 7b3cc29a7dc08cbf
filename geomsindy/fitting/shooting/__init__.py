"""The fit of a flow map to trajectories, by multiple shooting."""
