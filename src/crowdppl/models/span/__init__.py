"""Models of spans in sequences."""
