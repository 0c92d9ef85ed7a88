"""Predictors from features, and other methods on plain arrays."""
