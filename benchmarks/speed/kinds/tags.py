"""Tags, beside crowd-kit's Dawid-Skene run once a tag."""

from common import tag_crowd

from speed.timing import Job


def write(folder):
    table = tag_crowd(7_300, 11, 37, 4, 2, seed=104_729)[0].to_frame()
    ticked = table[table["value"] == 1].astype(str)
    lists = ("t" + ticked["tag"]).groupby([ticked["item"], ticked["worker"]]).agg("|".join)
    lists.rename("tags").reset_index().to_csv(folder / "tags.csv", index=False)


OURS = """
import crowdppl as cp, pandas as pd
table = pd.read_csv("tags.csv")
cp.fit(cp.read_tags(table)).labels
"""
PEER = """
import pandas as pd
from crowdkit.aggregation import BinaryRelevance, DawidSkene
table = pd.read_csv("tags.csv").rename(columns={"item": "task"})
table["label"] = table.pop("tags").str.split("|")
BinaryRelevance(DawidSkene()).fit_predict(table)
"""
JOBS = [Job("Tags: 7,300 items, 11 tags", write, OURS, "crowd-kit `BinaryRelevance`", PEER)]
