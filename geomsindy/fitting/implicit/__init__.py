"""What a fit needs when the model has a mass matrix: M q̈ = f is implicit, and holds for every multiple of a model."""
