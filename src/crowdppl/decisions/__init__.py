"""What to do next, given a fit: estimates, audits, reviews, further labels and the report."""
