"""`observe` and its siblings: distributions of answers, with a discrete truth summed out."""

# Under ArviZ's lazy loader, NumPyro must be loaded whole before any of its submodules.
from numpyro import sample as _sample  # noqa: F401
