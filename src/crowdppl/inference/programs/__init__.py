"""Any NumPyro program: its sites, its density, and its predictions."""
