"""Fit partial differential equations to grids, in weak form."""
