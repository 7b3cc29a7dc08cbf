"""The crossings of a surface, found inside the compiled loop of an integrator."""
