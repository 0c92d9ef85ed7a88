"""Models of one label an item."""
