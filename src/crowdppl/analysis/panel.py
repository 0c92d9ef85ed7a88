"""The workers as their answers show them, whatever model was fitted.

A vote cannot see an adversary, one coin cannot see a bias, and most models take copies for skill.
So decisions that hang on such things share one pooled Dawid-Skene fit with copies discounted.
"""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import expit, logsumexp, xlogy

from crowdppl.data.agreement import shared_items
from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError
from crowdppl.models.single_label import dependence
from crowdppl.models.single_label.dependence import Links
from crowdppl.models.single_label.pooling import Loop, normalise
from crowdppl.results.fit import Fit

LOOP = Loop(max_iter=200, tol=1e-4, progress=None)
# The share of the disagreements of two independent workers that is left between two who are not.
LEFT_BY_COPIES = np.linspace(0.002, 0.3, 16)
LEFT_BY_OTHERS = np.linspace(0.4, 1, 16)
COPIERS = 0.02  # the share of workers, before their answers are seen


@dataclass(frozen=True, eq=False)
class Panel:
    """For tags, each tag of each item is an item here."""

    answers: Annotations  # without abstentions
    discounted: Annotations  # the same, each weighted by its worth
    confusion: np.ndarray  # (worker, class, response)
    beliefs: np.ndarray  # (item, class)
    links: Links

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each worker, shared by those who err together."""
        return self.links.groups(self.answers.n_workers)

    @cached_property
    def error_correlation(self) -> float:
        return dependence.error_correlation(self.discounted, self.beliefs, self.groups)

    @cached_property
    def copies(self) -> Links:
        """The linked pairs, with the chance that one copies the other in place of `shared`."""
        first, second, _ = self.links
        if not len(first):
            return self.links
        linked = self.answers.take(np.isin(self.answers.worker, [first, second]))
        overlaps = shared_items(linked)
        overlap = overlaps[first, second]
        differing = (overlap - shared_items(linked, agreeing=True)[first, second]).clip(0)
        expected = overlap * (1 - self._agreement(first, second))

        def evidence(left: np.ndarray) -> np.ndarray:
            rate = left[:, None] * expected + 1e-9
            return logsumexp(xlogy(differing, rate) - rate, axis=0)  # Poisson

        partners = (overlaps.count_nonzero(axis=1) - 1)[[first, second]].mean(axis=0)
        log_odds = np.log(COPIERS / partners) + evidence(LEFT_BY_COPIES) - evidence(LEFT_BY_OTHERS)
        return Links(first, second, expit(log_odds))

    @cached_property
    def voices(self) -> np.ndarray:
        """A number for each worker, shared by those who are more likely copies than not."""
        likely = self.copies.shared > 0.5
        return Links(*(x[likely] for x in self.copies)).groups(self.answers.n_workers)

    def _agreement(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """How often each pair would agree if they erred independently."""
        tables = self.confusion
        return np.einsum("k,pkr,pkr->p", self.beliefs.mean(axis=0), tables[first], tables[second])


_PANELS: WeakKeyDictionary[Fit, Panel] = WeakKeyDictionary()


def has_panel(fit: Fit) -> bool:
    """Whether there are workers, and a choice for them to get wrong."""
    return bool(fit.data.n_workers) and fit.data.single_labels().n_classes > 1


def panel_of(fit: Fit) -> Panel:
    """The panel behind a fit's answers, kept for as long as the fit is."""
    if fit not in _PANELS:
        answers = fit.data.single_labels().without_abstentions()
        if answers.n_classes == 1:
            raise InputError(answers.ONE_CLASS)
        _, links, fitted, discounted = dependence.discounted_fit(answers, LOOP, None)
        confusion = normalise(np.exp(fitted.tables.log_confusion.astype(float)))
        _PANELS[fit] = Panel(answers, discounted, confusion, fitted.probabilities, links)
    return _PANELS[fit]
