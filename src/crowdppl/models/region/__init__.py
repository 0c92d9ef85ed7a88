"""Models of boxes and masks."""
