"""Tags, beside crowd-kit's Dawid-Skene run once a tag."""

from speed.inputs import tag_lists
from speed.timing import Job


def write(folder):
    tag_lists(7_300, 11, 37, 4).to_csv(folder / "tags.csv", index=False)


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
