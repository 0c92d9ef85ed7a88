"""Models of open answers: any with a distance, and texts."""
