"""Comparisons and ratings, each by the peer's own model."""

import numpy as np
from designs import comparisons, ratings

from speed.inputs import SEED
from speed.timing import Job


def write_votes(folder):
    table = comparisons.crowd(np.random.default_rng(SEED), 100, 10**6)[0]
    table.to_csv(folder / "votes.csv", index=False)


def write_ratings(folder):
    table = ratings.crowd(np.random.default_rng(SEED), 6_100, 130, 20, grades=True)[0]
    table.to_csv(folder / "ratings.csv", index=False)


BRADLEY_TERRY = """
import crowdppl as cp, pandas as pd
table = pd.read_csv("votes.csv")
cp.fit(cp.read_comparisons(table), "bradley-terry").to_frame()
"""
EVALICA = """
import evalica, numpy as np, pandas as pd
table = pd.read_csv("votes.csv")
def bootstrap():
    won = table["winner"] == table["left"]
    counts = table.assign(won=won).groupby(["left", "right", "won"]).size().reset_index(name="n")
    sides = [evalica.Winner.X if x else evalica.Winner.Y for x in counts["won"]]
    index, rng = pd.Index(counts["left"].unique()), np.random.default_rng(0)
    for weights in rng.multinomial(len(table), counts["n"] / len(table), 100):
        evalica.bradley_terry(counts["left"], counts["right"], sides, index, weights.tolist())
bootstrap()
"""
P913 = """
import crowdppl as cp, pandas as pd
table = pd.read_csv("ratings.csv")
cp.fit(cp.read_ratings(table), "p913").to_frame()
"""
SUREAL = """
import types, pandas as pd
from sureal.dataset_reader import RawDatasetReader
from sureal.subjective_model import SubjectMLEModelProjectionSolver
table = pd.read_csv("ratings.csv", dtype={"worker": str})
videos = [
    {"content_id": 0, "asset_id": item, "path": "", "os": dict(zip(x["worker"], x["rating"]))}
    for item, x in table.groupby("item")
]
sources = [{"content_id": 0, "content_name": "", "path": ""}]
dataset = types.SimpleNamespace(dis_videos=videos, ref_videos=sources)
SubjectMLEModelProjectionSolver(RawDatasetReader(dataset)).run_modeling()
"""
JOBS = [
    Job(
        "`bradley-terry` with intervals: a million votes",
        write_votes,
        BRADLEY_TERRY,
        "evalica, 100 bootstrap rounds on counts",
        EVALICA,
    ),
    Job("`p913`: 122,000 ratings", write_ratings, P913, "SUREAL", SUREAL),
]
