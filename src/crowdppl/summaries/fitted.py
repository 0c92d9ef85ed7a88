"""What the summaries see of a `Fit`, which itself stands above them."""

from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from crowdppl.data.base import Data
from crowdppl.inference.posterior import Posterior
from crowdppl.models.base import Model
from crowdppl.truth.base import Probabilities, Truth

if TYPE_CHECKING:
    from crowdppl.inference.programs.draws import Draws


@runtime_checkable
class Fitted[Container: Data](Protocol):
    @property
    def data(self) -> Container: ...
    @property
    def model(self) -> Model: ...
    @property
    def method(self) -> str: ...
    @property
    def posterior(self) -> Posterior: ...
    @property
    def truth(self) -> Truth: ...
    @property
    def discrete(self) -> Probabilities: ...
    @property
    def probabilities(self) -> pd.DataFrame: ...
    @property
    def outcomes(self) -> np.ndarray: ...
    @property
    def out_of_fold(self) -> np.ndarray: ...
    def draws(self, most: int | None = None) -> "Draws": ...
    def apply_to(self, new: Data, /) -> tuple[Container, np.ndarray]: ...
