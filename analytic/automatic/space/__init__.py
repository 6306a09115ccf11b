"""The parameters as columns, coordinates and states, and the density over them."""
