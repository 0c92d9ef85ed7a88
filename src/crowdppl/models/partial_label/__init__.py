"""Models of candidate sets."""
