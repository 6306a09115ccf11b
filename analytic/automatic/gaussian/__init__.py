"""A block of variables that is Gaussian given the others, found and integrated out."""
