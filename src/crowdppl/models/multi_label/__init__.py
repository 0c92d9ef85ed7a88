"""Models of tag sets."""
