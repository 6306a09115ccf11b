"""The ways to get draws of a model."""
