"""Priors as declarations, with no mathematics."""
