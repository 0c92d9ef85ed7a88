"""Whom to trust: faults, copies, drift and a bar of quality."""
