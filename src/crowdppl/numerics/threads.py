"""Keeping thread pools out of each other's way."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the libraries takes longer than a small fit."""
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found)

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """NumPy, SciPy and XLA each have a pool. Called in turns, they spin against each other."""
    return _thread_pools().limit(limits=1, user_api="blas")
