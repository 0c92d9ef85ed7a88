"""Models in which workers or items have random effects on the log odds of a response."""
