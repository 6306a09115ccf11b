"""The models in PyMC, and the samplers."""
