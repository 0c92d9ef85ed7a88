"""The models of texts on real and simulated crowds, and how well the default ranks its errors."""

import pandas as pd
from common import DATA
from designs import texts

import crowdppl as cp

MODELS = "calibrated-texts", "rover", "weighted-medoid", "medoid", "rasa", "hrrasa"
REAL = {"speech_clean": "wer", "wsa_j1": "gleu", "wsa_t1": "gleu"}
FORMATS = {f"`{x}`": ".1f" for x in (*MODELS, "mas")} | {"Doubted fifth": ".1f"}


def scores(answers, truth, metric, *more):
    data = cp.read_texts(answers)
    fits = {f"`{x}`": cp.fit(data, x) for x in (*MODELS, *more)}
    row = {name: 100 * cp.metrics.score(fit, truth)[metric] for name, fit in fits.items()}
    default = fits["`calibrated-texts`"]
    doubted = default.to_frame()["confidence"].nsmallest(len(truth) // 5).index
    return row | {"Doubted fifth": 100 * cp.metrics.score(default, truth[doubted])[metric]}


def study():
    rows = {}
    for name, metric in REAL.items():
        folder = DATA / "open" / name
        answers = pd.read_csv(next(folder.glob("answers.*")), keep_default_na=False)
        truth = pd.read_csv(folder / "truth.csv", index_col="item")["answer"]
        rows[f"`{name}`, {metric.upper()}"] = scores(answers, truth, metric, "mas")
        if metric == "wer":
            three = answers.sample(frac=1, random_state=0).groupby("item").head(3)
            rows[f"`{name}` at 3 answers an item, WER"] = scores(three, truth, metric)
    for name, design in texts.DESIGNS.items():
        rows[f"{name}, WER"] = scores(*texts.transcripts(1000, **design, seed=1)[:2], "wer")
    return pd.DataFrame(rows).T.rename_axis("Crowd")
