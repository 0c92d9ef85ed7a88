"""Engines for conjugate programs: EM, mean field, Gibbs and belief propagation."""
