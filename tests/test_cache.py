"""Compiled code is kept between processes, and never changes a result."""

import json
import os
import subprocess
import sys

import pytest
from helpers import ROOT

from crowdppl.numerics import cache

SCRIPT = """
import json, jax, numpy as np, crowdppl as cp
from crowdppl.numerics.compiling import compiled

settings, compiles = dict(jax.config.values), []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **x: compiles.append(x["fun_name"]) if "backend_compile" in event else None
)
one, two, heard = np.ones(3, "f4"), np.full(3, 2, "f4"), []
pick = compiled(lambda first, a, b: 3 * (a if first else b), static=0)
results = [
    pick(True, one, two),
    pick(False, one, two),  # the same program, but for the argument that it drops
    compiled(lambda x: x + np.full(3, {constant}, "f4"))(one),
    compiled(lambda x: pick(True, x, x) + 1, options={{"xla_cpu_enable_fast_min_max": True}})(one),
]
assert jax.typeof(results[0]) == jax.typeof(one)
fit = cp.fit("examples/pets.csv", "dawid-skene")
n_compiles = len(compiles)
compiled(lambda x: jax.debug.callback(heard.append, x))(one)
jax.effects_barrier()
assert len(heard) == 1 and jax.config.values == settings
print(json.dumps([n_compiles, [float(x[0]) for x in results], fit.probabilities.values.tolist()]))
"""


def in_a_new_process(folder, constant=5):
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"CROWDPPL_CACHE": str(folder), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-c", SCRIPT.format(constant=constant)]
    run = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=ROOT)
    assert (run.returncode, run.stderr) == (0, "")
    return json.loads(run.stdout)


def test_a_later_process_compiles_only_what_changed_or_was_damaged(tmp_path):
    n_compiles, results, probabilities = in_a_new_process(tmp_path)
    entries = sorted(tmp_path.glob("compiled/*"), key=lambda path: path.stat().st_mtime_ns)
    assert results == [3, 6, 6, 4]
    assert len(entries) == n_compiles == 5
    whole = entries[0].stat().st_size
    entries[0].write_bytes(entries[0].read_bytes()[: whole // 2])
    assert in_a_new_process(tmp_path, constant=7) == [2, [3, 6, 8, 4], probabilities]
    assert cache.read(entries[0])


def test_the_folder_can_be_moved_or_switched_off(monkeypatch, tmp_path):
    monkeypatch.setenv("CROWDPPL_CACHE", str(tmp_path))
    assert cache.folder() == tmp_path / "compiled"
    monkeypatch.setenv("CROWDPPL_CACHE", "off")
    assert cache.folder() is None


def test_a_folder_that_cannot_be_made_only_costs_time(tmp_path):
    (tmp_path / "file").write_text("in the way")
    cache.write(path := cache.entry(tmp_path / "file" / "compiled", "key"), b"code")
    assert cache.read(path) is None


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="files have no owner")
def test_another_users_code_is_not_run(monkeypatch, tmp_path):
    cache.write(path := cache.entry(tmp_path, "key"), b"code")
    assert cache.read(path) == b"code"
    monkeypatch.setattr(os, "getuid", lambda: path.stat().st_uid + 1)
    assert cache.read(path) is None


def test_a_full_folder_keeps_what_was_used_last(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    read, old, new = (cache.entry(tmp_path, key) for key in range(3))
    for time, path in enumerate([read, old]):
        cache.write(path, bytes(1000))
        os.utime(path, (time, time))
    cache.read(read)
    cache.write(new, bytes(1000))
    assert set(tmp_path.iterdir()) == {read, new}
