"""BuSyNet."""
