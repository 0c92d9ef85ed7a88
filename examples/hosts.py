"""Fit one Parquet data set on several hosts. Start this on each, with its own rank.

python hosts.py COORDINATOR:PORT HOSTS RANK DATA OUT
"""

import sys

import jax

import crowdppl as cp

coordinator, hosts, rank, source, out = sys.argv[1:]
jax.distributed.initialize(
    coordinator,
    num_processes=int(hosts),
    process_id=int(rank),
    coordinator_bind_address=coordinator,  # left out, it listens on every interface
    cluster_detection_method="deactivate",
    heartbeat_timeout_seconds=20,  # how long a lost host is waited for
)
fit = cp.fit(cp.read_share(source))
cp.write(fit.probabilities, f"{out}/labels-{rank}.parquet")
