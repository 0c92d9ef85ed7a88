"""`observe` and its siblings: distributions of answers, with a discrete truth summed out."""
