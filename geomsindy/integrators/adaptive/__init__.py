"""Integration with error control."""
