"""Files to tables, tables to answers, and results to files. pandas and NumPy only."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["datasets"])
