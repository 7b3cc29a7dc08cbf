"""Parse, differentiate, print and compile expressions."""
