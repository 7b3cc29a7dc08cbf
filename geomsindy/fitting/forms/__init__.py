"""Search over terms with constants inside them, by equation error."""
