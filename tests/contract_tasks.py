"""Each kind of data, as the contract in `test_contract.py` needs to know it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from helpers import blobs, simulated, table, tag_crowd
from scipy.special import rel_entr, softmax
from sklearn.metrics import f1_score

import crowdppl as cp


@dataclass(frozen=True, eq=False)
class Task:
    read: Callable  # makes the container from tables
    tables: dict  # with one gold label that is wrong, where the task has gold
    names: dict  # new names for the classes, which sort in another order
    truth: pd.DataFrame  # shaped like probabilities, for the fitted items and the new ones
    score: Callable  # of probabilities against the truth; 1 is flawless
    floor: float  # the score that every engine must beat on the fitted items
    new: pd.DataFrame  # something to predict
    new_floor: float
    tiny: dict  # cases by name: the arguments of `read`, and the first item's obvious label
    gold: pd.DataFrame | None = None  # shaped like probabilities
    praise: object = None  # gold by which the last worker, who is the worst, is always right

    def data(self, **changes):
        return self.read(**self.tables | changes)

    def shuffled(self):
        tables = enumerate(self.tables.items())
        return self.read(**{name: x.sample(frac=1, random_state=at) for at, (name, x) in tables})

    def renamed(self):
        def rename(x):
            x = x.replace(self.names)
            return x.rename(columns=self.names).sort_index(axis=1) if x.ndim == 2 else x

        return self.read(**{name: rename(x) for name, x in self.tables.items()})


def accuracy(found, truth):
    return np.mean(found.idxmax(axis=1) == truth.idxmax(axis=1))


def micro_f1(found, truth):
    return f1_score(truth, found > 0.5, average="micro")


def divergence_removed(found, truth):
    """The share of the divergence that a constant prediction would leave."""
    truth = truth.to_numpy()
    return 1 - rel_entr(truth, found.to_numpy()).sum() / rel_entr(truth, truth.mean(axis=0)).sum()


def single_labels():
    """Two classes, since some models take no more."""
    answers, truth = simulated([0.9, 0.85, 0.8, 0.7, 0.6], items=120, per_item=4)
    gold = pd.Series({"i0000": "no" if truth.iloc[0] == "yes" else "yes", **truth[1:16]})
    new = table([("a", "w00", "yes"), ("b", "stranger", "no"), ("c", "w00", "no")])

    def tiny(said):
        """Cases of one shape, so that they share compiled code."""
        rows = [*zip("aabbcd", [0, 1, 0, 1, 2, 0], [*said, None], strict=True)]
        return {"source": table(rows), "classes": ["x", "y"], "abstain": "?"}, "x"

    return Task(
        read=cp.read,
        tables={"source": answers, "gold": gold},
        names={"no": "zero", "yes": "one"},
        truth=pd.get_dummies(pd.concat([truth, new.set_index("item")["label"]])),
        score=accuracy,
        floor=0.8,
        new=new,
        new_floor=0.99,
        tiny={"gaps": tiny("xxy??"), "unanimous": tiny("xxxx?"), "one-label": tiny("x????")},
        gold=pd.get_dummies(gold),
        praise=answers.query("worker == 'w04'").set_index("item")["label"][:16],
    )


def with_features(crowd):
    noise = np.random.default_rng(0).normal(size=(len(crowd.truth), 2))
    features = pd.DataFrame(noise + 3 * crowd.truth[["yes"]].to_numpy(), crowd.truth.index, [*"uv"])
    few = features[:4].set_axis([*"abcd"])
    added = {
        "gaps": {"features": few, "gold": {"b": "y", "c": "x"}},
        "unanimous": {"features": 0 * few},
        "one-label": {"features": few},
    }
    return replace(
        crowd,
        tables=crowd.tables | {"features": features.drop(crowd.new["item"])},
        new=crowd.new.join(features, on="item"),
        tiny={case: (tables | added[case], label) for case, (tables, label) in crowd.tiny.items()},
    )


def tags():
    """Four tags, since a model of whole sets costs four times as much for each further one."""
    answers, truth = (x.drop(columns="ski") for x in tag_crowd(200))
    gold = pd.concat([~truth[:1], truth[1:4]])
    new = pd.DataFrame({"item": [*"aabb"], "worker": [0, 1, 0, "stranger"]})
    new_truth = pd.DataFrame([[1, 1, 0, 0], [0, 0, 1, 0]], [*"ab"], truth.columns).astype(bool)

    def tiny(values):
        """Nobody is asked about z."""
        rows = zip("aaabc", [0, 1, 1, 0, 2], "xxyyy", [*values, None], strict=True)
        source = pd.DataFrame(rows, columns=["item", "worker", "tag", "value"])
        return {"source": source, "tags": [*"xyz"]}

    return Task(
        read=cp.read_tags,
        tables={"source": answers, "gold": gold},
        names={"beach": "sand", "sea": "wave", "snow": "ice", "dog": "hound"},
        truth=pd.concat([truth, new_truth]),
        score=micro_f1,
        floor=0.8,
        new=new.assign(tags=["sea|beach"] * 2 + ["snow"] * 2),
        new_floor=0.99,
        tiny={
            "gaps": (tiny([1, 1, 0, 0]), [True, False, False]),
            "no-ticks": (tiny([0, 0, 0, 0]), [False, False, False]),
        },
        gold=gold,
        praise=answers.query("worker == 5").set_index("item")[truth.columns][:16],
    )


CLASSES = ["ant", "bee", "cat", "dog"]
RENAMED = dict(zip(CLASSES, ["emmet", "drone", "tabby", "hound"], strict=True))
X, TRUTH = blobs(160)
FEATURES = pd.DataFrame(X, [f"i{at}" for at in range(160)], [*"xyz"])


def by_class(values):
    return pd.DataFrame(values, FEATURES.index, CLASSES)


def tiny_examples(keyword, labels):
    cases = {"three-items": [[0, 1], [0, 2], [0, 4]], "alike": [[1, 1]] * 3, "one-item": [[5, 5]]}
    return {name: ({"features": x, keyword: labels[: len(x)]}, 0) for name, x in cases.items()}


def candidate_sets():
    sets, truth = by_class(cp.corrupt(X, TRUTH).candidates), by_class(np.eye(4, dtype=bool)[TRUTH])
    gold = pd.concat([(sets & ~truth)[:1], truth[1:4]])
    return Task(
        read=cp.PartialLabels,
        tables={"features": FEATURES[:120], "candidates": sets[:120], "gold": gold.idxmax(axis=1)},
        names=RENAMED,
        truth=truth,
        score=accuracy,
        floor=0.85,
        new=FEATURES[120:],
        new_floor=0.75,
        tiny=tiny_examples("candidates", np.array([[1, 0, 0, 0], [0, 1, 1, 0], [1, 1, 1, 0]])),
        gold=gold,
    )


def distributions():
    means = softmax(X @ np.array([X[k == TRUTH].mean(axis=0) for k in range(4)]).T / 8, axis=1)
    degrees = by_class([np.random.default_rng(at).dirichlet(100 * x) for at, x in enumerate(means)])
    shares = np.array([[6, 0, 0, 0], [0, 3, 3, 0], [2, 2, 2, 0]]) / 6
    return Task(
        read=cp.LabelDistributions,
        tables={"features": FEATURES[:120], "distributions": degrees[:120]},
        names=RENAMED,
        truth=by_class(means),
        score=divergence_removed,
        floor=2 / 3,
        new=FEATURES[120:],
        new_floor=2 / 3,
        tiny=tiny_examples("distributions", shares),
    )


TASKS = {
    "single-label": single_labels(),
    "with-features": with_features(single_labels()),
    "multi-label": tags(),
    "partial-label": candidate_sets(),
    "distribution": distributions(),
}
