"""A first fit of a crowd, which settles what its classes mean and what its answers are worth."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from crowdppl.data.annotations import Annotations
from crowdppl.data.assignment import Assignment, assignment_of, queue_by_item
from crowdppl.data.error_correlation import error_correlation
from crowdppl.data.one_class import top_classes
from crowdppl.inference.conjugate.pooling import readout, tables_at
from crowdppl.inference.conjugate.tables import log_predict
from crowdppl.inference.orientation import best_oriented
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.default import dependence
from crowdppl.models.default.dependence import Links
from crowdppl.models.default.gold_regression import unfairness
from crowdppl.models.default.pooled import MEMBERS, Pooled

FAR_APART = 0.7  # the spread of leans, in log odds a grade
FEW_ANSWERS = 3
WORTH_EXPLAINING, UNEXPLAINED = 0.02, 0.3  # an error correlation, and the share of it left
MOST_WORTH_OF_FAMILIES = 0.9  # of an answer; links that cost less cannot explain that much
ANCHOR = 5  # items' worth of pull on every member's prevalence towards the vote's


@dataclass(frozen=True, eq=False)
class Pilot:
    posterior: Posterior
    data: Annotations  # with each answer weighted by its worth
    start: np.ndarray  # the beliefs from which it was fitted
    assignment: Assignment
    repeat_correlation: float
    links: Links

    @property
    def probabilities(self) -> np.ndarray:
        return np.asarray(self.posterior.probabilities)

    @property
    def median_skill(self) -> float:
        return float(np.median(self.posterior.estimates["skill"]))

    def ignoring_gold(self) -> np.ndarray:
        """The items' probabilities from their answers alone."""
        if not self.data.hosts.any(self.data.has_gold):
            return self.probabilities
        tables, k = tables_at(self.posterior.estimates), self.data.n_classes
        logs = log_predict(tables, readout(k, 1), self.data.hold_out(gold=True))
        return softmax(logs + queue_by_item(self.data, self.assignment.queue), axis=1)

    @cached_property
    def error_correlation(self) -> float:
        """Gold changes nothing about it."""
        data, beliefs, k = self.data, self.ignoring_gold(), self.data.n_classes
        # A worker's accuracy on a class is their record, and the fit's table for a few answers.
        counts = data.hosts.total(data.class_counts(beliefs))
        counts = counts + FEW_ANSWERS * self.posterior.estimates["confusion"]
        accuracy = np.einsum("wkk->wk", counts[..., :k]) / counts[..., :k].sum(axis=2)
        return error_correlation(data, beliefs, accuracy)

    def posed(self, member: Pooled) -> Annotations:
        """The data with the covariates that a member's priors read."""
        priors, data = MEMBERS[member.member], self.data
        winners = top_classes(self.start) * (data.is_answered & self.start.any(axis=1))[:, None]
        wins, n_items = data.hosts.totals(1 / winners.sum(axis=1).clip(1) @ winners, data.n_items)
        shares = (wins + 1e-9) ** (1 - priors.evenness)
        each = (min(1, ANCHOR / n_items) + priors.anchor) * shares / shares.sum()
        anchor = np.broadcast_to(each, self.start.shape)
        if data.hosts.any(data.has_gold) and unfairness(data):  # it says nothing of the prevalence
            anchor = np.where(data.has_gold[:, None], -data.vote_shares(), anchor)
        by_item = {"queue": queue_by_item(data, self.assignment.queue), "anchor": anchor}
        referees = {"referee": self.assignment.is_referee}
        return replace(data, item_covariates=by_item, worker_covariates=referees)

    def fitted(self, member: Pooled, run: Run, **options: Any) -> "Pilot":
        posterior = member.fit_mean_field(
            self.posed(member), run._replace(beliefs=self.start), **options
        )
        return replace(self, posterior=posterior)

    def graded(self, member: Pooled, run: Run, **options: Any) -> "Pilot":
        """Where raters lean far apart, each camp's grades are a mode, so start from three."""
        fits = [self.fitted(member, run, **options)]
        if run.beliefs is None and fits[0].posterior.estimates["lean"].std() > FAR_APART:
            level = np.array(member.levels)
            for step in (-1, 1):
                moved = self.start @ ((level + step).clip(0, level.max())[:, None] == level)
                shifted = replace(
                    self, start=np.where(self.data.has_gold[:, None], self.start, moved)
                )
                fits.append(shifted.fitted(member, run, **options))
        return max(fits, key=lambda fit: np.asarray(fit.posterior.objective)[-1])


def pilot_of(
    data: Annotations, run: Run, weakest: float, member: Pooled | None = None, **options: Any
) -> Pilot:
    """Workers count as linked from a share `weakest` of errors in common, or as families."""
    member, repeats = member or Pooled(), dependence.repeat_correlation(data)
    assignment = assignment_of(data)
    weighted = data.scaled(dependence.repeat_worth(data, repeats))
    # Answers that nothing checks fit any skill, and where they prevail it drifts to chance.
    lone = (data.overlap() == 1) & ~data.has_gold
    n_lone, n_answered = data.hosts.totals(lone.sum(), data.is_answered.sum())
    if n_lone > n_answered / 2 and member.member != "rules":
        weighted = weighted.hold_out(lone[data.item])
    blank = Pilot(Posterior(), weighted, np.empty(0), assignment, repeats, dependence.NO_LINKS)

    def oriented(pilot: Pilot) -> Pilot:
        def fit_from(start: np.ndarray) -> Pilot:
            return replace(pilot, start=start).fitted(member, run, **options)

        if run.beliefs is not None:
            return fit_from(run.beliefs)
        return best_oriented(fit_from, Pilot.ignoring_gold, pilot.data)

    def briefly(discounted: Annotations) -> np.ndarray:
        pilot = replace(blank, data=discounted, start=discounted.vote_shares())
        return pilot.fitted(member, Run(progress=False), max_iter=5, tol=0).probabilities

    def linked(links: Links) -> Pilot:
        discounted = weighted.scaled(links.worth(data)[data.worker])
        return oriented(replace(blank, data=discounted, links=links))

    unlinked, pairs = oriented(blank), dependence.Pairs.of(data)
    links = dependence.find_links(data, pairs, unlinked.probabilities, briefly, weakest)
    pilot = linked(links) if len(links.shared) else unlinked
    if weakest <= dependence.NOTABLE or member.member == "rules":
        return pilot
    # Good judges share errors too, so weaker links count only if they explain most that is shared.
    if (rho := pilot.error_correlation) > WORTH_EXPLAINING:
        links = dependence.find_links(
            data, pairs, unlinked.probabilities, briefly, dependence.NOTABLE
        )
        load = data.hosts.total(data.support()["worker"])
        if load @ links.worth(data) < MOST_WORTH_OF_FAMILIES * load.sum():
            families = linked(links)
            if families.error_correlation < UNEXPLAINED * rho:
                return families
    return pilot
