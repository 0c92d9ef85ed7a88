"""Models of label distributions."""
