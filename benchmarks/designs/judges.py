"""Simulated judges of systems' outputs."""

import numpy as np
import pandas as pd


def lenient_judges(seed, prompts=400):
    """Three judges pass too much and err together, and one favours the last of four systems."""
    rng = np.random.default_rng(seed)
    prompt, system = np.indices((prompts, 4)).reshape(2, -1)
    quality = rng.normal(size=prompts)[prompt] + np.array([0.2, 0.5, 0.8, 0.2])[system]
    quality += rng.normal(size=len(prompt))
    looks = quality + rng.normal(0, 0.7, len(prompt))
    item, judge = np.indices((len(prompt), 3)).reshape(2, -1)
    lenience = rng.uniform(0.3, 1, 3)[judge] + 1.2 * ((judge == 0) & (system[item] == 3))
    label = looks[item] + lenience + rng.normal(0, 0.6, len(item)) > 0
    table = pd.DataFrame({"item": item, "worker": judge, "label": label * 1})
    return table, pd.Series((quality > 0) * 1), pd.Series(system), pd.Series(prompt)
