"""Scoring texts against the true ones."""

import numpy as np
import pandas as pd

from crowdppl.data.texts import Texts
from crowdppl.data.words import Words
from crowdppl.io.readers.single_labels import Labels
from crowdppl.io.readers.texts import coded_texts
from crowdppl.summaries.fitted import Fitted
from crowdppl.summaries.open_answers import beside_truth


def score(fit: Fitted[Texts], truth: Labels) -> pd.Series:
    """Means over the items of the word error rate, GLEU, and whether every word is right."""
    codes, texts = coded_texts(pd.concat(beside_truth(fit, truth)))
    words, pairs = Words(texts), np.split(codes, 2)
    errors = words.error_rate(*pairs)
    return pd.DataFrame({"wer": errors, "gleu": words.gleu(*pairs), "exact": errors == 0}).mean()
