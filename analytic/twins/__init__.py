"""An exact twin of each of PyMC's distributions, from SciPy or the textbook formula."""
