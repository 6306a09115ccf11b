"""Reads other programs' draws, from files or from memory."""
