"""Models that are NumPyro programs.

NumPyro is imported where it is used, since a program's own engine may do without it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from crowdppl.data.base import Data
from crowdppl.inference.orientation import starting_beliefs
from crowdppl.inference.posterior import SUMMARY_DRAWS, Engine, Posterior, Run
from crowdppl.inference.programs.resizing import EVERY_AXIS
from crowdppl.lazy import Imported
from crowdppl.models.base import Model
from crowdppl.models.workers import outcomes_at
from crowdppl.truth.base import TRUTH

if TYPE_CHECKING:
    from crowdppl.inference.programs.tracing import Values
    from crowdppl.models.priors import Prior


@dataclass(frozen=True, eq=False, repr=False)
class Program[Container: Data](Model[Container]):
    """A generative model. Subclasses write `program`, and a field for each site a user may set.

    The object is itself the NumPyro program, with those fields applied.

    `dims` names each site's axes that no plate does, as in `{"confusion": "response"}`. To declare
    it beside `program` is to promise that items, workers and answers serve only as plates and
    indices. The engines then pad those axes and drop their names, so that compiled code serves
    similar data.
    """

    is_generative = True
    methods: ClassVar[tuple[str, ...]] = ("nuts", "svi", "lbfgs")
    engines: ClassVar[Mapping[str, Engine]] = Imported(
        "crowdppl.inference.gradient",
        {"nuts": "nuts:sample", "svi": "svi:fit", "lbfgs": "lbfgs:fit"},
    )
    dims: ClassVar[Mapping[str, str] | None] = None

    abstention: "Prior" = field(default=None, kw_only=True)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "program" in vars(cls):  # a parent's promise does not cover another program
            own = vars(cls).get("dims")
            cls.dims = None if own is None else {"abstention": "choice", **own}

    def program(self, data: Container) -> None:
        """The model with its default priors, in plain NumPyro."""
        raise NotImplementedError

    def __call__(self, data: Container) -> None:
        from crowdppl.likelihoods.base import WeighAnswers, mend_numpyro
        from crowdppl.models.priors import WithPriors

        mend_numpyro()
        with WithPriors(self.arguments, data), WeighAnswers(data):
            self.program(data)

    def as_program(self) -> Self:
        return self

    def free_axes(self, data: Container) -> set[str]:
        """The axes that can be renamed and padded without changing what the program means."""
        from crowdppl.models.priors import tied_axes

        return set() if self.dims is None else EVERY_AXIS - tied_axes(self.arguments, data)

    def start(self, data: Container, run: Run) -> Run:
        """Where every engine starts: beliefs about a discrete truth, and values of some sites."""
        return run._replace(beliefs=starting_beliefs(data)) if run.beliefs is None else run

    def starting_values(self, data: Container, run: Run) -> "Values":
        """A value of every latent site, from which NUTS and SVI start."""
        from crowdppl.inference.gradient import lbfgs

        return lbfgs.starting_values(self, data, run)

    def truth(self, posterior: Posterior, data: Container) -> np.ndarray:
        if posterior.probabilities is not None:
            return posterior.probabilities
        values = posterior.draws.get(TRUTH, posterior.estimates[TRUTH])  # an estimate is one draw
        return values.reshape(-1, data.n_items).T

    def predict(self, posterior: Posterior, data: Container, new: Any) -> np.ndarray:
        from crowdppl.inference.programs import prediction

        draws = self.draws(posterior, data, most=SUMMARY_DRAWS)
        return prediction.predict(draws.for_new_items(), new)

    def outcomes(self, posterior: Posterior, data: Container) -> np.ndarray:
        return self.draws(posterior, data, most=SUMMARY_DRAWS).mean(outcomes_at)
