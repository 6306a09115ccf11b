"""Draws and an exact posterior give a verdict; and running many of those."""
