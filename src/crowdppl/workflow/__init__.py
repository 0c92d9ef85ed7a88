"""What to do with fits: compare, check, score and plot them, and simulate data."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["metrics", "plots"])
