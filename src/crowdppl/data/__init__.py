"""Containers of answers, one for each kind. pandas and NumPy only."""
