"""What the methods for label distributions that are no programs have in common."""

from dataclasses import dataclass, field

from crowdppl.data.distributions import LabelDistributions
from crowdppl.models.feature_model import Predictor


@dataclass(frozen=True, eq=False, repr=False)
class DistributionMethod(Predictor[LabelDistributions]):
    """The field's methods leave features on their own scale, unless told to `standardise`."""

    task = "distribution"

    standardise: bool = field(default=False, kw_only=True)
