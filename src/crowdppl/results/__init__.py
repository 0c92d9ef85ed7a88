"""The result of a fit: its tables, its diagnosis, its ArviZ form and its file."""
