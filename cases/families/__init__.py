"""Each family's data, and the priors that it takes."""
