"""What reports show, as plain data."""
