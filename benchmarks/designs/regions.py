"""Simulated crowds that draw boxes and outlines. None is drawn from a model of the zoo."""

import numpy as np
import pandas as pd
from scipy.special import expit

from crowdppl.data.regions import overlaps

CORNERS = ["x0", "y0", "x1", "y1"]
BLANK = [np.nan] * 4
BOXES = {
    "typical": {},
    "3 workers": {"per_item": 3},
    "2 workers": {"per_item": 2},
    "careful": {"skill": 4.0, "spread": 0.5, "noise": 0.03, "false": 0.05},
    "3 careful": {"per_item": 3, "skill": 4.0, "spread": 0.5, "noise": 0.03, "false": 0.05},
    "misses much": {"per_item": 9, "skill": 0.0, "spread": 2.0},
    "crowded": {"objects": 25, "field": 350, "items": 60},
    "spammers": {"spammers": 0.35},
    "3 with spammers": {"per_item": 3, "spammers": 0.3},
    "shared decoys": {"per_item": 7, "skill": 3.0, "spread": 0.5, "decoys": 4},
    "sloppy": {"noise": 0.16},
    "mostly empty": {"objects": 0.4, "items": 400},
}
OUTLINES = {
    "typical": {},
    "3 workers": {"per_item": 3},
    "careful": {"noise": 0.02, "astray": 0.0},
    "spammers": {"spammers": 0.35},
    "3 with spammers": {"per_item": 3, "spammers": 0.3},
    "loose and tight": {"looseness": 0.15},
    "15 workers": {"per_item": 15},
}


def _scattered(rng, count, field):
    size = rng.lognormal(4, 0.5, (count, 1)) * rng.lognormal(0, 0.3, (count, 2))
    centre = rng.uniform(0, field, (count, 2))
    return np.hstack([centre - size / 2, centre + size / 2])


def boxes(
    items=150, workers=30, per_item=5, objects=5, field=800, skill=2.0, spread=1.0, noise=0.07,
    false=0.4, spammers=0.0, decoys=0, seed=0,
):  # fmt: skip
    """The answers and the truth. `decoys` an image each fool a worker one time in seven."""
    rng = np.random.default_rng(seed)
    skills = rng.normal(skill, 0.8, workers)
    noises, strays = (x * rng.lognormal(0, 0.4, workers) for x in (noise, false))
    is_spammer = np.arange(workers) < spammers * workers
    skills[is_spammer], strays[is_spammer] = -3, 12
    answers, truth = [], []
    for item in range(items):
        true, lures = (_scattered(rng, rng.poisson(x), field) for x in (objects, decoys))
        ease = rng.normal(0, spread, len(true))
        truth += [(item, *box) for box in true] or [(item, *BLANK)]
        for worker in rng.choice(workers, per_item, replace=False):
            seen = true[rng.random(len(true)) < expit(skills[worker] + ease)]
            seen = np.vstack([seen, lures[rng.random(len(lures)) < 1 / 7]])
            size = np.tile(seen[:, 2:] - seen[:, :2], 2)
            seen = seen + noises[worker] * size * rng.standard_t(5, seen.shape)
            drawn = np.vstack([seen, _scattered(rng, rng.poisson(strays[worker]), field)])
            drawn = np.sort(drawn.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
            answers += [(item, worker, *box) for box in drawn] or [(item, worker, *BLANK)]
    return (
        pd.DataFrame(answers, columns=["item", "worker", *CORNERS]),
        pd.DataFrame(truth, columns=["item", *CORNERS]),
    )


def outlines(
    items=60, workers=20, per_item=5, noise=0.07, looseness=0.03, astray=0.05, spammers=0.0, seed=0
):
    """Blobs in a 256 x 256 image. A worker who goes `astray` outlines something else."""
    rng = np.random.default_rng(seed)
    angle = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    noises, margins = noise * rng.lognormal(0, 0.5, workers), rng.normal(0, looseness, workers)
    slips = np.where(np.arange(workers) < spammers * workers, 0.9, astray)

    def wave():
        return sum(rng.normal(0, 0.7) * np.cos(k * angle + rng.uniform(0, 7)) for k in range(1, 5))

    def blob():
        return rng.uniform(90, 166, 2), rng.uniform(15, 50) * np.exp(0.15 * wave())

    def polygon(centre, radius):
        points = centre + radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
        return " ".join(f"{x:.1f}" for x in points.clip(0, 256).ravel())

    answers, truth = [], []
    for item in range(items):
        true = blob()
        truth.append((item, polygon(*true)))
        for worker in rng.choice(workers, per_item, replace=False):
            centre, radius = blob() if rng.random() < slips[worker] else true
            radius = radius * np.exp(margins[worker] + noises[worker] * wave())
            answers.append((item, worker, polygon(centre, radius)))
    return (
        pd.DataFrame(answers, columns=["item", "worker", "answer"]),
        pd.DataFrame(truth, columns=["item", "answer"]),
    )


def calibration_error(found, truth):
    """Over ten bins of `probability`. In each image, the likeliest box claims a true one first."""
    found = found.dropna(subset="x0").sort_values("probability", ascending=False)
    true = {str(item): x[CORNERS].dropna().to_numpy() for item, x in truth.groupby("item")}
    is_right = np.zeros(len(found))
    for at, (item, *box) in enumerate(found[CORNERS].itertuples()):
        iou = overlaps(np.array([box]), true[str(item)])[0]
        if iou.max(initial=0) >= 0.5:
            is_right[at], true[str(item)] = 1, np.delete(true[str(item)], iou.argmax(), axis=0)
    chance = found["probability"].to_numpy()
    return abs(np.bincount((10 * chance).astype(int), chance - is_right)).sum() / len(found)
