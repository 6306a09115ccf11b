"""The checks of a distribution, a transform or a step method."""
