"""Simulated jobs on which a default could go wrong."""
