"""Sparse kernels, padding and loops, which likelihoods, engines and learners share."""
