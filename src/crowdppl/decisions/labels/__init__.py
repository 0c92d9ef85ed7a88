"""What to do with the labels: explain, review, accept, or buy more."""
