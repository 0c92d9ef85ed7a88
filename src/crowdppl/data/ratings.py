"""Numbers from a crowd."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from crowdppl.data.answers import Answers
from crowdppl.data.base import array
from crowdppl.errors import counted


@dataclass(frozen=True, eq=False, repr=False)
class Ratings(Answers):
    """Who gave which number to which item. Build one with `cp.read_ratings`.

    `label` holds the numbers.
    """

    task = "rating"

    gold: np.ndarray = array("item", fill=np.nan)

    def __repr__(self) -> str:
        return "\n  ".join([f"Ratings: {self.size()}", *self.notes])

    def size(self) -> str:
        sizes = self.n_answers, self.n_items, self.n_workers
        return ", ".join(map(counted, sizes, ("rating", "item", "worker")))

    def to_frame(self) -> pd.DataFrame:
        """The ratings in long form: `item`, `worker` and `rating`."""
        names = {"item": self.items[self.item], "worker": self.workers[self.worker]}
        return pd.DataFrame({**names, "rating": self.label})
