"""Models of single labels that also read the items' features."""
