"""The statistics of draws, and their tests."""
