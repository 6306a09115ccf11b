"""A finished run as a terminal table, a page, or files for other programs."""
