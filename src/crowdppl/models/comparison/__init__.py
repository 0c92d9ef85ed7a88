"""Models of votes on pairs, and of rankings."""
