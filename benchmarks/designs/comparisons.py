"""Simulated votes on pairs."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax


def crowd(rng, items, votes, workers=20, spread=0.0, ties=False, prompts=0, pair_a_prompt=False):
    """Votes, and the true scores. Workers differ by `spread`, and items vary by any prompts."""
    score, left = rng.normal(size=items), rng.integers(items, size=votes)
    right, worker = (
        (left + rng.integers(1, items, votes)) % items,
        rng.integers(workers, size=votes),
    )
    if pair_a_prompt:
        left, right = (x[np.arange(votes) % prompts] for x in (left, right))
    gain, lean, tie = rng.normal(0, spread, (3, workers))
    gap, columns, true = score[left] - score[right], {}, score
    if prompts:
        columns["prompt"] = prompt = np.arange(votes) % prompts
        form = rng.normal(size=(prompts, items))
        gap += form[prompt, left] - form[prompt, right]
        # The scores that endless votes over all prompts would give.
        gaps = score[:, None, None] - score[:, None] + rng.normal(0, 2**0.5, 1000)
        wins, true = expit(gaps).mean(axis=(1, 2)), np.zeros(items)
        for _ in range(300):
            true += 3 * (wins - expit(true[:, None] - true).mean(axis=1))
    logit = (1 + gain - gain.mean())[worker] * gap + spread + lean[worker]
    weights = [logit / 2, -logit / 2, tie[worker] - (0.5 if ties else np.inf)]
    outcome = (rng.random(votes) > softmax(weights, axis=0).cumsum(axis=0)[:2]).sum(axis=0)
    names = np.array([f"item {at:05}" for at in range(items)])
    winner = np.choose(outcome, [names[left], names[right], "tie"])
    columns |= {"worker": worker, "left": names[left], "right": names[right], "winner": winner}
    return pd.DataFrame(columns), pd.Series(true - true.mean(), names)
