"""The exact side of the hard targets for samplers."""
