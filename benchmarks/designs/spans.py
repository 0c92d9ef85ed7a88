"""Crowds that mark spans. Unlike the models, they err a span at a time."""

import numpy as np
import pandas as pd
from scipy.special import expit

REAL_SHARE = 0.7  # of the stretches that tempt workers


def crowd(
    rng, items, workers, per_item, types=3, length=2, slack=0.15, tokens=25, density=0.2, haste=0
):
    """Offsets in tokens, and each item's true spans.

    Spans are `length` tokens long on average, and workers move each edge by about `slack`. Each
    stretch has an ease and a rival type, which all its workers share. `haste` lowers the log odds
    that a true span is marked.
    """
    skill, looseness = rng.normal(1, 1, workers), slack * rng.lognormal(0, 0.5, workers)
    shares, rows, truth = rng.dirichlet(np.full(types, 2.0)), [], {}
    for item in range(items):
        sizes = rng.geometric(1 / length, tokens)
        ends = np.cumsum(
            sizes + rng.geometric(density / (1 - density) / length / REAL_SHARE, tokens)
        )
        edges = np.column_stack([ends - sizes, ends])[ends <= tokens]
        kind, rival = rng.choice(types, len(edges), p=shares), rng.integers(types, size=len(edges))
        is_real, ease = rng.random(len(edges)) < REAL_SHARE, rng.normal(size=len(edges))
        truth[item] = [
            (*x, f"t{y}") for x, y in zip(edges[is_real].tolist(), kind[is_real], strict=True)
        ]
        for worker in rng.choice(workers, per_item, replace=False):
            rows.append((item, worker, None, None, None))
            is_marked = rng.random(len(edges)) < expit(
                ease + np.where(is_real, skill[worker] - haste, -2.2)
            )
            moves = rng.geometric(1 / (1 + looseness[worker]), edges.shape) - 1
            moved, last = edges + rng.choice([-1, 1], edges.shape) * moves, 0
            wrong = np.where(
                rng.random(len(edges)) < 0.6, rival, rng.integers(types, size=len(edges))
            )
            said = np.where(rng.random(len(edges)) < expit(1.2 + skill[worker] + ease), kind, wrong)
            for (start, end), label in zip(moved[is_marked], said[is_marked], strict=True):
                if max(start, last) < min(end, tokens):
                    rows.append(
                        (item, worker, max(start, last), last := min(end, tokens), f"t{label}")
                    )
    return pd.DataFrame(rows, columns=["item", "worker", "start", "end", "label"]), pd.Series(truth)


def as_tags(table, tokens):
    """The same answers with a row a token: `item`, `position`, `worker` and `label`."""
    readings = table[["item", "worker"]].drop_duplicates()
    row = pd.MultiIndex.from_frame(readings).get_indexer(table.set_index(["item", "worker"]).index)
    tags = np.full((len(readings), tokens), "O", object)
    for at, span in zip(row, table.itertuples(), strict=True):
        if pd.notna(span.start):
            tags[at, int(span.start) : int(span.end)] = f"I-{span.label}"
            tags[at, int(span.start)] = f"B-{span.label}"
    long = readings.iloc[np.arange(len(readings)).repeat(tokens)].reset_index(drop=True)
    return long.assign(position=long.index % tokens, label=tags.ravel())
