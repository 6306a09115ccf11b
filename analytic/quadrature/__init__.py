"""Adaptive quadrature, with a bound on its error."""
