"""Each family's exact posterior."""
