"""What a model does in the long run: its sections, exponents and fixed points."""
