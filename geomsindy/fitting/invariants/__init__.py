"""Conserved quantities, straight from trajectories."""
