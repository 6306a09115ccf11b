"""The exact posterior of any small model, from its log density alone."""
