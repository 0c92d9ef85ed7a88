"""Spans, beside crowd-kit's Dawid-Skene on their tokens: it has no model of sequences."""

import numpy as np
from designs.spans import as_tags, crowd

from speed.timing import Job


def write(folder):
    table, _ = crowd(np.random.default_rng(0), 10_000, 40, 5, types=4)
    as_tags(table, 25).to_csv(folder / "spans.csv", index=False)


OURS = """
import crowdppl as cp, pandas as pd
table = pd.read_csv("spans.csv")
cp.fit(cp.read_spans(table)).to_frame()
"""
PEER = """
import pandas as pd
from crowdkit.aggregation import DawidSkene
table = pd.read_csv("spans.csv")
table["task"] = table["item"] * 25 + table["position"]
DawidSkene().fit_predict(table)
"""
JOBS = [
    Job("Spans: 1,250,000 token answers", write, OURS, "crowd-kit `DawidSkene` on tokens", PEER)
]
