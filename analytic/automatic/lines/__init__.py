"""Adaptive quadrature of many one-dimensional densities at once."""
