"""What a problem is: data, priors, and how they are read."""
