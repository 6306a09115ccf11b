"""Exact posteriors, in NumPy and SciPy."""
