"""Finds a posterior's parameters among draws."""
