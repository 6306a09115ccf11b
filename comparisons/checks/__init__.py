"""Checks that need no Monte Carlo error, and calibration."""
