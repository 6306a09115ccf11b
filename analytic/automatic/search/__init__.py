"""Where the mass is, and whether it is finite."""
