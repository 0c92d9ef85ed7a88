"""The two studies of the LDL-KQA paper: its ablation, and learning from the clearer items."""

import warnings

import pandas as pd
from studies.kinds.distributions import by_fold, scores

import crowdppl as cp
from crowdppl.models import LDLKQA

SETS = "SJAFFE", "Yeast_alpha", "Yeast_cold", "Yeast_diau", "Yeast_elu"
BASELINE = LDLKQA(weighting=False, alignment=0)
VARIANTS = {"full": LDLKQA(), "weighted": LDLKQA(alignment=0), "aligned": LDLKQA(weighting=False)}


def gain_from_clear_items(train, test):
    """Accuracy from the clearer half of each top label's items, less that from the other half."""
    groups = cp.metrics.ambiguity(train).groupby(train.distributions.idxmax(axis=1))
    clear = (groups.rank(method="first") <= groups.transform("size") / 2).to_numpy()
    first, second = (scores(train.subset(x), test, "sa-bfgs")["accuracy"] for x in (clear, ~clear))
    return first - second


def gains(train, test):
    baseline = scores(train, test, BASELINE)
    found = {name: scores(train, test, x) - baseline for name, x in VARIANTS.items()}
    return {
        "Accuracy, full": found["full"]["accuracy"],
        **{f"Laloss, {name}": x["laloss"] for name, x in found.items()},
        "Accuracy, clear items": gain_from_clear_items(train, test),
    }


def study():
    warnings.filterwarnings("ignore", ".*same kurtosis")
    rows = {
        name: (100 * by_fold(name, gains)).apply(lambda x: f"{x.mean():+z.1f} ({x.sem():.1f})")
        for name in SETS
    }
    return pd.DataFrame(rows).T.rename_axis("Set")
