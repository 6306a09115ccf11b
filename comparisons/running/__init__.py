"""Runs samplers: in batches, in stages, and in other processes."""
