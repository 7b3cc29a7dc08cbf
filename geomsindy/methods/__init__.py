"""Identification methods and their results."""

from geomsindy.methods.base import SparsificationMethod, identify
