"""Faults of the recording, which must not be taken for physics."""
