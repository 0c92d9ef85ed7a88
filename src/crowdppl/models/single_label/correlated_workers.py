"""Groups of workers who err together, such as LLM judges of one family."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import deterministic, plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, examples
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.likelihoods.base import SITE
from crowdppl.likelihoods.grouped import GroupedResponses
from crowdppl.models.default import dependence
from crowdppl.models.default.pilot import pilot_of
from crowdppl.models.priors import Prior, resolve
from crowdppl.models.program import Program
from crowdppl.models.single_label.dawid_skene import diagonal_concentration

MAX_ENTRIES = 2 * 10**8  # (answers + items x groups) x classes x responses


@dataclass(frozen=True, eq=False, repr=False)
class CorrelatedWorkers(Program[Annotations]):
    """Each group forms one opinion of an item, and each member either repeats it or judges alone.

        prevalence            ~ Dirichlet(1)
        group_confusion[g, k] ~ Dirichlet, as in `DawidSkene`
        own_confusion[j, k]   ~ Dirichlet, likewise
        loyalty[j]            ~ Beta(2, 2), and 0 for a worker in no group
        truth[i]              ~ Categorical(prevalence), summed out
        opinion[i, g]         ~ Categorical(group_confusion[g, truth[i]]), summed out
        response[n]           = the group's opinion with probability loyalty[worker[n]],
                                and otherwise ~ Categorical(own_confusion[worker[n], truth])

    `groups` lists the members of each group, or maps workers to group names. Left out, groups are
    found as the default model finds them. `fit.workers` gains each worker's `group` and `worth`;
    the sum of `worth` is the effective size of the whole panel.
    """

    name = "correlated-workers"
    citation = "crowdppl"
    methods = ("lbfgs", "nuts", "svi")
    dims = {
        "prevalence": "class",
        "group_confusion": "response",
        "own_confusion": "response",
        "confusion": "worker true_class response",
    }

    groups: Sequence[Sequence[Any]] | dict[Any, Any] | None = None
    loyalty: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        k, group = data.n_classes, self.membership(data)
        n_groups = max(group.max() + 1, 1)
        rows = np.pad(
            diagonal_concentration(k), ((0, 0), (0, data.n_responses - k)), constant_values=1
        )
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        with plate("true_class", k, dim=-1):
            with plate("group", n_groups, dim=-2):
                shared = sample("group_confusion", dist.Dirichlet(rows))
            with plate("worker", data.n_workers, dim=-2):
                own = sample("own_confusion", dist.Dirichlet(rows))
        with plate("worker/loyalty", data.n_workers):
            loyalty = sample("loyalty", dist.Beta(2.0, 2.0)) * (group != MISSING)
        responses = GroupedResponses(data, prevalence, np.maximum(group, 0), shared, own, loyalty)
        deterministic("confusion", responses.worker_tables)
        numpyro.sample(SITE, responses, obs=data.label)

    def membership(self, data: Annotations) -> np.ndarray:
        """Each worker's group, or -1. A group of one is no group."""
        groups = self.groups if self.groups is not None else ()
        if isinstance(groups, dict):
            groups = [
                [w for w in groups if groups[w] == name] for name in dict.fromkeys(groups.values())
            ]
        workers, group = data.workers.unique(), np.full(data.n_workers, MISSING)
        for members in groups:
            if not isinstance(members, list | tuple | set | np.ndarray):
                raise InputError(
                    f"groups takes lists of workers, as in [['a', 'b']], not {members!r}."
                )
            positions = lookup(workers, list(members))
            if (positions == MISSING).any() or (group[positions] != MISSING).any():
                raise InputError(
                    f"The group {examples(members)} names a worker twice, or one who is not "
                    f"among {examples(workers, 10)}."
                )
            if len(positions) > 1:
                group[positions] = group.max() + 1
        return group

    def adapted(self, data: Annotations, run: Run) -> Self:
        """The size is checked here, since it depends on the groups."""
        if self.groups is None:
            group = pilot_of(data, Run(progress=False), dependence.NOTABLE).links.groups(
                data.n_workers
            )
            found = [data.workers[group == one] for one in np.flatnonzero(np.bincount(group) > 1)]
            return replace(self, groups=[members.tolist() for members in found]).adapted(data, run)
        rows = data.n_answers + data.n_items * max(self.membership(data).max() + 1, 1)
        if rows * data.n_classes * data.n_responses > MAX_ENTRIES:
            raise InputError(f"{data.size()} are too many for {self.name}. Use the default model.")
        return self

    def start(self, data: Annotations, run: Run) -> Run:
        """A fit in which each group has one vote, so that no clique is taken for the truth."""
        if run.beliefs is not None:
            return run
        weighted = data.scaled(self._discount(data, np.ones(data.n_workers)))
        pilot = pilot_of(weighted, Run(progress=False), weakest=np.inf)
        return run._replace(beliefs=pilot.probabilities)

    def _discount(self, data: Annotations, loyalty: np.ndarray) -> np.ndarray:
        """Two members give the same answer by loyalty at the product of their loyalties."""
        group = self.membership(data)
        first, second = (
            np.array(
                [
                    pair
                    for one in range(group.max() + 1)
                    for pair in combinations(np.flatnonzero(group == one), 2)
                ],
                int,
            )
            .reshape(-1, 2)
            .T
        )
        return dependence.Links(first, second, loyalty[first] * loyalty[second]).discount(data)

    def _fitted_discount(self, posterior: Posterior, data: Annotations) -> np.ndarray:
        fixed = resolve(
            "loyalty",
            self.loyalty,
            dist.Beta(2.0, 2.0).expand([data.n_workers]),
            data.workers,
            data.classes,
        )
        return self._discount(
            data, np.broadcast_to(posterior.estimates.get("loyalty", fixed), data.n_workers)
        )

    def worker_columns(self, posterior: Posterior, data: Annotations) -> dict[str, np.ndarray]:
        worth = np.bincount(data.worker, self._fitted_discount(posterior, data), data.n_workers)
        answers = np.bincount(data.worker, minlength=data.n_workers)
        return {"group": self._numbered(data), "worth": worth / np.maximum(answers, 1)}

    def _numbered(self, data: Annotations) -> np.ndarray:
        """Groups, with a number of their own for each worker who is in none."""
        group = self.membership(data)
        return np.where(group == MISSING, group.max() + np.cumsum(group == MISSING), group)

    def findings(self, posterior: Posterior, data: Annotations) -> list[str]:
        return dependence.describe_groups(
            data, self._numbered(data), self._fitted_discount(posterior, data)
        )
