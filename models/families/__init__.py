"""Each family's PyMC model."""
