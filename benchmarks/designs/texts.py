"""Simulated transcriptions."""

import numpy as np
import pandas as pd

DESIGNS = {
    "3 answers an item": {},
    "2 answers an item": {"per_item": 2},
    "One word": {"words": 1},
    "A third spam": {"spammers": 4},
}


def transcripts(items, per_item=3, words=10, spammers=0, seed=0):
    """Texts from 12 workers who mistype, swap and drop words, with the truth and their rates."""
    rng, rates = np.random.default_rng(seed), np.geomspace(0.03, 0.5, 12)
    rates[12 - spammers :] = 1
    lexicon = ["".join(rng.choice([*"aeioubdgklmnprst"], 6)) for _ in range(300)]

    def heard(text, rate):
        said = np.array(text.split(), object)
        for at in np.flatnonzero(rng.random(words) < rate):
            slips = [lexicon[rng.integers(300)], said[at][:-1] + "xyz"[rng.integers(3)], ""]
            said[at] = slips[rng.integers(3 if rate < 1 else 1)]
        return " ".join(filter(None, said))

    truth = pd.Series([" ".join(rng.choice(lexicon, words)) for _ in range(items)])
    rows = [
        (item, f"w{worker:02}", heard(text, rates[worker]))
        for item, text in truth.items()
        for worker in rng.choice(12, per_item, replace=False)
    ]
    return pd.DataFrame(rows, columns=["item", "worker", "answer"]), truth, rates
