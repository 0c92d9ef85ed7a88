import gc
import os
from pathlib import Path

import jax
import matplotlib
import pytest
from helpers import ROOT, SHARED, optimising, simulated
from hypothesis import settings

import crowdppl as cp
from crowdppl.numerics.cache import trim

COMPILED, MAX_COMPILED_BYTES = ROOT / ".jax_cache", 2**28

matplotlib.use("agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True)
settings.load_profile("quick")


def pytest_configure(config):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
    gc.set_threshold(20_000)  # a full collection walks every program traced so far
    # Compiling is most of the suite's time, so all its processes and runs share what they compile.
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(COMPILED)
        trim(COMPILED, MAX_COMPILED_BYTES)
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])


@pytest.hookimpl(tryfirst=True)  # before -m reads the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if {"real", "shared"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # Workers take runs of neighbouring tests, and the contract's tests of one model share its fits.
    items.sort(key=zoo_entry)


def zoo_entry(item):
    entry = item.callspec.params.get("entry") if hasattr(item, "callspec") else None
    return entry.name if entry else ""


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
