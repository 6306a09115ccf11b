"""A normal sample under separate priors on its mean and scale."""
