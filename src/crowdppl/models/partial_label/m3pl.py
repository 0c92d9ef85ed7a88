"""A multiclass margin, with each item assigned to one of its candidates."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from crowdppl.data.basis import row_keys
from crowdppl.data.partial import PartialLabels
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.learners.linear import linear_scores
from crowdppl.models.feature_model import zero_weights
from crowdppl.models.partial_label.method import PartialMethod, even_shares
from crowdppl.numerics.loop import Solution, progress_bar

FIRST_COST, GROWTH = 1e-5, 1.5


@dataclass(frozen=True, eq=False, repr=False)
class M3PL(PartialMethod):
    """Alternates a Crammer-Singer SVM with an assignment that keeps each class's share of the sets.

    The SVM's cost of errors is annealed up to `cost`. Yu and Zhang (2017). Quotas may be rounded
    either way, which is always feasible, and the intercept is penalised, as in LIBLINEAR.
    """

    name = "m3pl"
    citation = "Yu and Zhang (2017)"
    methods = ("alternating",)
    most_items = 50_000
    POSITIVE = ("cost",)

    cost: float = 0.01

    def fit_alternating(
        self, data: PartialLabels, run: Run, *, max_iter: int = 3, tol: float = 1e-4
    ) -> Posterior:
        """`max_iter` and `tol` apply at each cost."""
        # Random choices go by position, so the items get an order of their own.
        order, rng = (
            np.argsort(row_keys(data.design), kind="stable"),
            np.random.default_rng(run.seed),
        )
        shares, ordered = even_shares(data)[order], replace(data, design=data.design[order])
        labels, trace = assign(shares, rng.random(shares.shape)), []
        costs = self.cost * GROWTH ** np.arange(np.log(FIRST_COST) // np.log(GROWTH), 1)
        with progress_bar(len(costs), "costs", run.progress) as bar:
            for cost in costs:
                before = np.inf
                for _ in range(max_iter):
                    weights = _multiclass_svm(ordered, labels, cost, run.seed)
                    hinges = _hinges(linear_scores(weights, ordered.design))
                    labels = assign(shares, hinges)
                    loss = (
                        np.square(weights).sum() / 2
                        + cost * hinges[np.arange(len(labels)), labels].sum()
                    )
                    trace.append(-loss)
                    if before - loss < tol * loss:
                        break
                    before = loss
                bar.update()
        return self.result({"weights": weights}, data, Solution(weights, np.array(trace), True))


def assign(shares: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Each item's class, at the least cost that gives each class its total of `shares`."""
    from scipy.optimize import linprog

    item, label = np.nonzero(shares)
    ones, pairs = np.ones(len(item)), np.arange(len(item))
    by_class = sparse.csr_array((ones, (label, pairs)), (shares.shape[1], len(item)))
    quota = shares.sum(axis=0)
    # A transportation problem: the simplex method's vertices are whole numbers.
    chosen = linprog(
        costs[item, label],
        A_ub=sparse.vstack([by_class, -by_class]),
        b_ub=np.concatenate([np.ceil(quota - 1e-9), -np.floor(quota + 1e-9)]),
        A_eq=sparse.csr_array((ones, (item, pairs))),
        b_eq=np.ones(len(shares)),
        method="highs-ds",
    ).x
    return label[chosen > 0.5]


def _hinges(scores: np.ndarray) -> np.ndarray:
    """The hinge loss of each item, were each class its label."""
    second, first = np.sort(scores, axis=1)[:, -2:].T[:, :, None]
    return np.maximum(1 - scores + np.where(scores == first, second, first), 0)


def _multiclass_svm(data: PartialLabels, labels: np.ndarray, cost: float, seed: int) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    weights, used = zero_weights(data), np.unique(labels)
    if len(used) == 1:
        weights[-1, used] = 1
        return weights
    svm = LinearSVC(C=cost, multi_class="crammer_singer", tol=0.1, random_state=seed % 2**31)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm.fit(data.design, labels)
    fitted = np.vstack([svm.coef_.T, svm.intercept_])
    weights[-1] = -2  # a class without items loses
    weights[:, used] = fitted * [-0.5, 0.5] if len(used) == 2 else fitted
    return weights
