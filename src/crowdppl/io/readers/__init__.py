"""`cp.read` and its siblings: from a table to a container."""
