"""PyMC's distributions, transforms and step methods, as the audit calls them."""
