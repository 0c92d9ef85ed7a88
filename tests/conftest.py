import gc
import os
import tempfile
from pathlib import Path

import jax
import matplotlib
import pytest
from helpers import SHARED, optimising, simulated
from hypothesis import settings

import crowdppl as cp

matplotlib.use("agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True)
settings.load_profile("quick")


def pytest_configure(config):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
    gc.set_threshold(20_000)  # a full collection walks every program traced so far
    # Compiling is most of the suite's time; the processes of one run share what they compile.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture
def unoptimised():
    """For a test that spends longer compiling programs than running them."""
    with optimising(False):
        yield


@pytest.fixture(scope="session")
def crowd():
    """A table of three named classes from workers of very different accuracy, and its truth."""
    return simulated([0.95, 0.9, 0.8, 0.7, 0.55, 0.35], items=150, classes=["ant", "bee", "cat"])


@pytest.fixture(scope="session")
def data(crowd):
    return cp.read(crowd[0])


@pytest.fixture(scope="session")
def gibbs_fit(data):
    return cp.fit(data, "dawid-skene", method="gibbs")


@pytest.fixture
def shared():
    """The folder of all real data."""
    if not SHARED.is_dir():
        pytest.skip("needs the real data sets")
    return SHARED


@pytest.fixture
def real(monkeypatch):
    """The folder of real crowd sets."""
    if not (SHARED / "crowd").is_dir():
        pytest.skip("needs the real data sets")
    monkeypatch.setenv("CROWDPPL_DATA", str(SHARED / "downloads"))
    return Path(SHARED / "crowd")
