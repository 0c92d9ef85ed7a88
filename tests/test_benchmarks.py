"""The benchmark of everything leaves nothing out, and reads its clocks rightly."""

import sys
from itertools import product

import pandas as pd
from everything import CUT, ratios, time_python
from speed.jobs import PEERS, all_jobs

import crowdppl as cp


def test_the_jobs_cover_the_zoo_and_the_verbs():
    jobs = all_jobs()
    keys = {job.key for job in jobs}
    pairs = [f"{name}:{method}" for name, method in cp.zoo()["methods"].explode().items()]
    verbs = ["read", "predict", "compare", "diagnose", "save", "load", "report"]
    wanted = set(product([*pairs, *verbs], ["small", "large"], ["python", "command"]))
    unbounded = {(name, "large", "command") for name in pairs if name.endswith(":nuts")}
    assert wanted - keys == unbounded
    assert {job.name for job in jobs if (job.peer, job.size, job.interface) in keys} == set(PEERS)


def test_a_peer_that_is_cut_short_gives_a_lower_bound(tmp_path):
    row = time_python([sys.executable, "-c", "while True: pass"], tmp_path, 0.1, is_peer=True)
    assert row["status"] == CUT
    table = pd.DataFrame(
        {"name": ["ours", "theirs"], "peer": ["theirs", ""], "status": ["ok", row["status"]]}
    ).assign(size="small", interface="python", cold=[4, 40], warm=[2, 30])
    assert ratios(table).iloc[0].tolist() == [">10.0", ">15.0"]
