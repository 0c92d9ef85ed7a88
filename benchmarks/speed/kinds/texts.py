"""Transcriptions, beside crowd-kit's ROVER."""

from designs.texts import transcripts

from speed.timing import Job


def write(folder):
    table = transcripts(400, per_item=7, words=20, seed=104_729)[0]
    table.to_csv(folder / "texts.csv", index=False)


OURS = """
import crowdppl as cp, pandas as pd
table = pd.read_csv("texts.csv")
cp.fit(cp.read_texts(table)).labels
"""
PEER = """
import pandas as pd
from crowdkit.aggregation import ROVER
table = pd.read_csv("texts.csv").rename(columns={"item": "task", "answer": "text"})
ROVER(str.split, " ".join).fit_predict(table)
"""
JOBS = [Job("Texts: 400 items, 7 answers of 20 words", write, OURS, "crowd-kit `ROVER`", PEER)]
