"""A user's own PyMC model, as plain functions for the solver."""
