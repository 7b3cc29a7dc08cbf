"""Plots of data, models and solutions. Each takes Matplotlib axes as `ax`, or makes a figure, and returns the axes."""

from geomsindy.plotting.actions import plot_actions_and_angles
from geomsindy.plotting.fields import plot_fields
from geomsindy.plotting.forecast import plot_forecast
from geomsindy.plotting.invariants import plot_invariant_error
from geomsindy.plotting.portrait import plot_phase_portrait
from geomsindy.plotting.section import plot_section
from geomsindy.plotting.terms import plot_alternatives, plot_coefficients

__all__ = [
    "plot_actions_and_angles",
    "plot_alternatives",
    "plot_coefficients",
    "plot_fields",
    "plot_forecast",
    "plot_invariant_error",
    "plot_phase_portrait",
    "plot_section",
]
