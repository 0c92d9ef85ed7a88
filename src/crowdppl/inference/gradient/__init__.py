"""Engines that differentiate a program's density: NUTS, SVI and L-BFGS."""
