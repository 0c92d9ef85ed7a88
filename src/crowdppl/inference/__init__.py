"""Kernels, likelihoods and engines. They work on arrays and name no model."""
