"""The default for single labels, agreement and shares."""

import numpy as np
import pandas as pd
from designs.judges import lenient_judges

from speed.inputs import SEED, answers
from speed.timing import Job


def write_answers(folder):
    answers(61_000, 4, 1_300, 4).to_csv(folder / "answers.csv", index=False)


def write_panel(folder):
    answers(61_000, 4, 23, 5).to_csv(folder / "answers.csv", index=False)


def write_judged(folder):
    table, truth, system, _ = lenient_judges(SEED, prompts=25_000)
    table.to_csv(folder / "answers.csv", index=False)
    gold = truth.where(np.random.default_rng(SEED).random(len(truth)) < 0.01)
    pd.DataFrame({"system": system, "gold": gold}).to_csv(folder / "items.csv", index=False)


OURS = """
import crowdppl as cp, pandas as pd
table = pd.read_csv("answers.csv")
"""
DAWID_SKENE = """
import pandas as pd
from crowdkit.aggregation import DawidSkene
table = pd.read_csv("answers.csv").rename(columns={"item": "task"})
DawidSkene().fit_predict_proba(table)
"""
IRRCAC = """
import pandas as pd
from irrCAC.raw import CAC
table = pd.read_csv("answers.csv")
def agreement():
    found = CAC(table.pivot(index="item", columns="worker", values="label"))
    return found.conger(), found.fleiss(), found.krippendorff(), found.gwet()
agreement()
"""
SHARES = """
items = pd.read_csv("items.csv")
gold = items["gold"].dropna().astype(int)
cp.class_shares(cp.fit(cp.read(table, gold=gold), "majority-vote"), by=items["system"])
"""
PPI = """
import pandas as pd
from ppi_py import ppi_mean_ci
table, items = pd.read_csv("answers.csv"), pd.read_csv("items.csv")
def interval(rows):
    gold, rest = rows[rows["gold"].notna()], rows[rows["gold"].isna()]
    return ppi_mean_ci(*(x.to_numpy() for x in (gold["gold"], gold["vote"], rest["vote"])), 0.1)
def shares():
    voted = items.assign(vote=table.groupby("item")["label"].mean())
    return [interval(rows) for _, rows in voted.groupby("system")]
shares()
"""
JOBS = [
    Job(
        "Single labels: 244,000 answers",
        write_answers,
        OURS + "cp.fit(table).probabilities",
        "crowd-kit `DawidSkene`",
        DAWID_SKENE,
    ),
    Job("Agreement: 61,000 items", write_panel, OURS + "cp.agreement(table)", "irrCAC", IRRCAC),
    Job("Shares by group, on the vote: 100,000 items", write_judged, OURS + SHARES, "ppi_py", PPI),
]
