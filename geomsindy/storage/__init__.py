"""Results as JSON files."""

from geomsindy.storage.documents import load, save

__all__ = ["load", "save"]
