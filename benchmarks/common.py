"""What the studies share: inputs, a clock, and crowd-kit behind one call."""

import re
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"  # docs/reference.md says what it holds
IMAGES = ROOT / "docs" / "images"

warnings.filterwarnings("ignore", ".*(repeat|converged)")
warnings.filterwarnings("ignore", module="crowdkit")


def public_sets():
    """The 17 public sets by name, as (data, truth)."""
    import crowdppl as cp

    return {name: cp.datasets.load(name) for name in cp.datasets.names()}


FAMILIES = {
    "sentiment": ["cf", "cf_amt", "sp", "sp_amt", "senti_1k"],
    "links": ["zc_all", "zc_in", "zc_us", "product", "rte"],
    "relevance": ["trec", "web", "adult"],
    "media": ["ms", "face", "bird", "dog", "labelme", "eidolon16"],
    "quizzes": ["quiz_chinese", "quiz_medicine", "quiz_science"],
    "LLM panels": ["llmbar", "llmjudge", "framing", "cebab_stars"],
    "rules": ["lf_youtube", "lf_trec"],
}
TAG_SETS = "sonyc_coarse", "sonyc_fine", "affective", "medical_relex", "screening", "football"


def real_sets(folder=DATA, **options):
    """Every set of `FAMILIES`, from the `crowd` and `panels` of a folder, as (data, truth)."""
    import crowdppl as cp

    def read(name):
        labels = next(Path(folder).glob(f"[cp]*/{name}/labels.csv*"))
        answers, truth = (
            pd.read_csv(x, dtype=str, keep_default_na=False)
            for x in (labels, labels.with_name("truth.csv"))
        )
        data = cp.read(
            answers, **{"abstain": "abstain"} if name in FAMILIES["rules"] else {}, **options
        )
        truth = truth.set_index("item")["label"]
        return data, truth[truth.isin(data.classes) & truth.index.isin(data.items)]

    return {name: read(name) for names in FAMILIES.values() for name in names}


def large_table(items=200_000, workers=5_000, classes=5, answers_per_item=5, seed=0):
    """Answers with text ids, in shuffled rows."""
    rng, size = np.random.default_rng(seed), items * answers_per_item
    item = rng.permutation(size) % items
    worker, guess = rng.integers(workers, size=size), rng.integers(classes, size=size)
    knows = rng.random(size) < rng.uniform(0.4, 0.9, workers)[worker]
    codes = {
        "item": item,
        "worker": worker,
        "label": np.where(knows, rng.integers(classes, size=items)[item], guess),
    }
    return pd.DataFrame({name: name[0] + pd.Series(x).astype("str") for name, x in codes.items()})


def timed(function, repeats=1):
    """The result and the seconds of the quickest run."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        runs.append((function(), time.perf_counter() - start))
    return min(runs, key=lambda run: run[1])


def crowd_kit(model, table, **options):
    """Probabilities from the crowd-kit class of that name."""
    from crowdkit import aggregation

    return getattr(aggregation, model)(**options).fit_predict_proba(
        table.rename(columns={"item": "task"})
    )


def tag_sets(names=TAG_SETS):
    """Real sets of tags by name, as (data, truth)."""
    import crowdppl as cp

    return {
        name: (
            cp.read_tags(next(DATA.glob(f"multilabel/{name}/labels.csv*"))),
            pd.read_csv(DATA / "multilabel" / name / "truth.csv", dtype=str),
        )
        for name in names
    }


def tag_crowd(items, tags, workers, answers_per_item, tags_per_item=1.5, seed=0):
    """Decent workers on items whose tags come in a few usual sets, as (data, truth)."""
    import crowdppl as cp

    rng = np.random.default_rng(seed)
    usual = np.zeros((8, tags), bool)
    for cluster, size in enumerate(np.diff(np.round(np.arange(9) * tags_per_item)).astype(int)):
        usual[cluster, (np.arange(size) + cluster * size) % tags] = True
    finds, invents = (
        rng.uniform(0.65, 0.9, workers),
        rng.uniform(0.1, 0.45, workers) * tags_per_item / tags,
    )
    sites = {
        "tag_rate": np.where(usual, 0.9, 0.1 * tags_per_item / tags),
        "cluster_share": 1 / 8,
        "confusion": np.array([[1 - invents, invents], [1 - finds, finds]]).transpose(2, 0, 1),
    }
    sizes = {"items": items, "tags": tags, "workers": workers, "answers_per_item": answers_per_item}
    return cp.simulate(cp.models.TagMixture(8), **sizes, parameters=sites, seed=seed)[:2]


def joined(values, spec=".3f"):
    """Several figures in one cell."""
    return " / ".join(format(x, spec) for x in values)


def ten_folds(size):
    from sklearn.model_selection import KFold

    return list(KFold(10, shuffle=True, random_state=0).split(np.arange(size)))


def peak_gigabytes():
    """The most memory that this process has held, on Linux. `getrusage` adds its parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20
