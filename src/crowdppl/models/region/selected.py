"""One worker's whole drawing for each image, picked by a model of open answers."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from crowdppl.data.codes import MISSING
from crowdppl.data.open_answers import Compared
from crowdppl.data.regions import Regions
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Wrapper
from crowdppl.models.open_answer.medoid import Selector
from crowdppl.truth.open_answers import decided


@dataclass(frozen=True, eq=False, repr=False)
class Selected(Wrapper[Regions]):
    """The model sees the answers through their distance, 1 - IoU."""

    task = None

    model: Selector

    def __post_init__(self) -> None:
        for name in ("name", "methods"):
            object.__setattr__(self, name, getattr(self.model, name))

    @property
    def inner(self) -> Selector:
        return self.model

    def _compared(self, data: Regions) -> Compared:
        return self.model.prepared(data.whole_answers())

    def refusal(self, data: Regions) -> str | None:
        return self.model.refusal(data.whole_answers())

    def fit(self, data: Regions, method: str, run: Run, **options: Any) -> Posterior:
        return self.model.fit(self._compared(data), method, run, **options)

    def truth(self, posterior: Posterior, data: Regions) -> np.ndarray:
        return _as_drawings(data, self.model.truth(posterior, self._compared(data)))

    def predict(self, posterior: Posterior, data: Regions, new: Regions) -> np.ndarray:
        fitted = self._compared(data)
        beliefs = self.model.predict(posterior, fitted, fitted.align(self._compared(new)))
        return _as_drawings(new, beliefs)

    def as_program(self) -> NoReturn:
        raise InputError(f"For any draws of {self.name}, fit it to data.whole_answers().")

    def decisions(self, posterior: Posterior, data: Regions) -> list[str]:
        return self.model.decisions(posterior, self._compared(data))


def _as_drawings(data: Regions, beliefs: np.ndarray) -> np.ndarray:
    """The inner model's answers are the drawings' numbers."""
    codes = np.array([MISSING if code is None else code for code in beliefs["answer"]])
    return decided(data.named(codes), beliefs["confidence"])
