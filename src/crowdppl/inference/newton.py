"""Newton's method for votes on pairs whose logits are sums of normal effects.

    logit = gain x merit + lean,    left : right : tie = e^(logit / 2) : e^(-logit / 2) : e^tie

Each of the four is a sparse linear function of the effects. A sweep takes a Gauss-Newton step on
the evidence lower bound of independent normals, and then updates their variances and the priors'.
Averaging over those normals keeps an effect with few votes from overfitting, as it would at the
joint mode. Draws come from the full curvature at the end, so they keep the correlations.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from crowdppl.inference.posterior import DRAWN_ENTRIES, Posterior, Run
from crowdppl.numerics.gaussian import LARGEST_DENSE, Precision
from crowdppl.numerics.loop import Progress, repeat

ROLES = ("merit", "gain", "lean", "tie")
PRIOR_EFFECTS = 3  # how many effects a variance's prior is worth
NODES, NODE_WEIGHTS = np.sqrt(3) * np.array([[-1], [0], [1]]), np.array([1, 4, 1]) / 6  # Hermite's
SHARPNESS = 10.0  # of a known order, on the scale of the logits
HALVINGS, LARGEST_LOGIT = 8, 60
FEWEST_DRAWS, SPARSE_DRAWS, DENSE_DRAWS = 200, 400, 2000


class Effect(NamedTuple):
    """A site of normal effects. Row n of the votes gets sum(values[n] * effects[codes[n]])."""

    role: str
    shape: tuple[int, ...]
    codes: np.ndarray  # (row, term)
    values: np.ndarray | float  # broadcasts to the codes
    variance: float  # of the prior; if that is learned, its likeliest value beforehand
    learned: str | None = None  # the site of a learned variance
    start: np.ndarray | float = 0.0  # from the prior's mean


class Votes(NamedTuple):
    counts: np.ndarray  # (row, outcome)
    effects: Mapping[str, Effect]  # the items' scores first
    order: np.ndarray  # (pair, 2) items of which the first is known to be the better


class State(NamedTuple):
    mean: np.ndarray  # (entry,) of all the effects, end to end; a gain is 1 plus its entry
    variance: np.ndarray  # (entry,)
    prior: np.ndarray  # (site,) variances


class Moments(NamedTuple):
    """By row."""

    merit: np.ndarray
    gain: np.ndarray
    merit_variance: np.ndarray
    gain_variance: np.ndarray
    chances: np.ndarray  # (outcome, node, row)
    log_likelihood: float  # in expectation, over all rows


class Problem:
    def __init__(self, votes: Votes) -> None:
        self.effects = list(votes.effects.values())
        sizes = [int(np.prod(effect.shape)) for effect in self.effects]
        self.starts, self.site = np.cumsum([0, *sizes]), np.arange(len(sizes)).repeat(sizes)
        self.counts, self.total = votes.counts.T, votes.counts.sum(axis=1)
        self.maps = {role: self._map(role) for role in ROLES}
        self.squares = {role: self.maps[role].power(2) for role in ROLES[:3]}
        self.free = np.concatenate(
            [self._free_share(*x) for x in zip(self.effects, sizes, strict=True)]
        )
        self.order = _rows(votes.order, SHARPNESS * np.array([1, -1]), len(self.site))

    def plays(self, role: str) -> np.ndarray:
        """Mark the entries of the effects that have this role."""
        return np.array([effect.role == role for effect in self.effects])[self.site]

    def _map(self, role: str) -> sparse.csr_array:
        own = [(x, at) for x, at in zip(self.effects, self.starts, strict=False) if x.role == role]
        nothing = np.empty((len(self.total), 0), np.int32)
        codes = np.hstack([nothing, *(x.codes + int(at) for x, at in own)])
        values = np.hstack([nothing, *(np.broadcast_to(x.values, x.codes.shape) for x, _ in own)])
        return _rows(codes, values, len(self.site))

    def _free_share(self, effect: Effect, size: int) -> np.ndarray:
        """Of k merits that votes link, only k - 1 differences can show."""
        if effect.role != "merit":
            return np.ones(size)
        left, right = effect.codes[self.total > 0].T
        links = sparse.coo_array((np.ones(len(left), bool), (left, right)), (size, size))
        part = sparse.csgraph.connected_components(links, directed=False)[1]
        return 1 - 1 / np.bincount(part).clip(2)[part]

    def start(self) -> State:
        mean = np.concatenate([np.broadcast_to(x.start, x.shape).ravel() for x in self.effects])
        return State(mean, 0 * mean, np.array([effect.variance for effect in self.effects]))

    def moments(self, state: State) -> Moments:
        merit, gain, lean, tie = (self.maps[role] @ state.mean for role in ROLES)
        of_merit, of_gain, of_lean = (square @ state.variance for square in self.squares.values())
        gain += 1
        spread = np.sqrt((gain**2 + of_gain) * of_merit + of_gain * merit**2 + of_lean)
        logit = gain * merit + lean
        chances = np.empty((3, len(NODES), len(logit)))
        chances[0] = np.exp((logit + NODES * spread).clip(-LARGEST_LOGIT, LARGEST_LOGIT) / 2)
        chances[1], chances[2] = 1 / chances[0], np.exp(tie) * bool(self.maps["tie"].nnz)
        chances /= (normaliser := chances.sum(axis=0))
        logit = logit.clip(-LARGEST_LOGIT, LARGEST_LOGIT)
        left, right, ties = self.counts
        fit = (left - right) @ logit / 2 + ties @ tie
        fit -= NODE_WEIGHTS @ np.log(normaliser) @ self.total
        return Moments(merit, gain, of_merit, of_gain, chances, fit)

    def log_joint(self, state: State, at: Moments) -> float:
        """Of the votes and the effects, given the priors' variances."""
        prior = state.prior[self.site]
        effects = -np.sum((state.mean**2 + state.variance) / prior + np.log(2 * np.pi * prior)) / 2
        return at.log_likelihood + effects + log_expit(self.order @ state.mean).sum()

    def quadratic(
        self, state: State, at: Moments, jointly: bool = False
    ) -> tuple[np.ndarray, Precision]:
        """The gradient in the means, and the Gauss-Newton curvature.

        Taken `jointly`, the curvature itself holds the doubt that ties gains to merits.
        """
        (merits, gains, leans, ties), (left, right, tied) = self.maps.values(), self.counts
        lead, tie = (at.chances[0] - at.chances[1]) / 2, at.chances[2]

        def expected(values: np.ndarray) -> np.ndarray:
            return self.total * (NODE_WEIGHTS @ values)

        slope, weight = (left - right) / 2 - expected(lead), expected((1 - tie) / 4 - lead**2)
        logits = _scaled(merits, at.gain) + _scaled(gains, at.merit) + leans
        kept = expit(self.order @ state.mean)
        gradient = logits.T @ slope + ties.T @ (tied - expected(tie)) + self.order.T @ (1 - kept)
        gradient -= state.mean / state.prior[self.site]
        ridge = 1 / state.prior[self.site]

        # The Cholesky factor of each row's Fisher information in (logit, tie).
        first = np.sqrt(np.maximum(weight, 1e-30))
        roots = [_scaled(logits, first), _scaled(self.order, np.sqrt(kept * (1 - kept)))]
        if ties.nnz:
            shared = -expected(lead * tie) / first
            rest = np.sqrt(np.maximum(expected(tie * (1 - tie)) - shared**2, 0))
            roots = [roots[0] + _scaled(ties, shared), roots[1], _scaled(ties, rest)]
        if gains.nnz and not jointly:
            # Doubt about either factor of gain x merit pulls the other towards 0.
            on_merit, on_gain = first**2 * at.gain_variance, first**2 * at.merit_variance
            gradient -= merits.T @ (on_merit * at.merit) + gains.T @ (on_gain * at.gain)
            roots.append(_scaled(merits, np.sqrt(on_merit)))
            ridge += gains.T @ on_gain
        return gradient, Precision(sparse.vstack(roots, format="csr"), ridge)

    def sweep(self, state: State) -> tuple[State, Progress]:
        at = self.moments(state)
        before = self.log_joint(state, at)
        gradient, precision = self.quadratic(state, at)
        step, prior = precision.solve(gradient[:, None], relative=1e-2), state.prior[self.site]
        variance = 1 / ((precision.diagonal() - 1 / prior) / self.free + 1 / prior)
        del at, precision
        if not state.variance.any():  # the first sweep, with no merits yet to judge the gains by
            step[self.plays("gain")] = 0
        for halvings in range(HALVINGS):
            moved = state._replace(mean=state.mean + step[:, 0] / 2**halvings)
            if (height := self.log_joint(moved, self.moments(moved))) >= before:
                break
        new = self._pooled(moved._replace(variance=variance))
        if state.variance.any():  # a whole step would swing to and fro where votes are one-sided
            new = new._replace(variance=np.sqrt(variance * state.variance))
        moves = np.bincount(self.site, (new.mean - state.mean) ** 2 / variance)
        change = np.sqrt(np.max(moves / np.diff(self.starts)))
        entropy = np.log(2 * np.pi * np.e * variance).sum() / 2
        return new, Progress(change if state.variance.any() else np.inf, height + entropy)

    def _pooled(self, state: State) -> State:
        """MacKay's update, which has EM's fixed point and reaches it sooner."""
        squares = np.bincount(self.site, state.mean**2)
        determined = np.bincount(
            self.site, self.free * (1 - state.variance / state.prior[self.site])
        )
        typical, is_learned = np.array([(x.variance, bool(x.learned)) for x in self.effects]).T
        learned = (squares + PRIOR_EFFECTS * typical) / (determined + PRIOR_EFFECTS)
        return state._replace(prior=np.where(is_learned, learned, typical))


def fit(votes: Votes, run: Run, max_iter: int, tol: float, draws: int | None) -> Posterior:
    """`tol` is on the root mean square change of any site, in its effects' standard deviations."""
    problem = Problem(votes)
    state, objective, converged = repeat(
        problem.sweep, problem.start(), max_iter=max_iter, tol=tol, progress=run.progress
    )
    precision, size = problem.quadratic(state, problem.moments(state), True)[1], len(state.mean)
    starts, is_gain, is_merit = problem.starts, problem.plays("gain"), problem.plays("merit")
    del problem
    most = DENSE_DRAWS if size <= LARGEST_DENSE else SPARSE_DRAWS
    draws = draws or int(np.clip(DRAWN_ENTRIES // size, FEWEST_DRAWS, most))
    # Mirrored draws have exactly the right mean, and halve the work.
    noise = precision.draws(-(-draws // 2), np.random.default_rng(run.seed)).astype(np.float32)
    if is_gain.any():
        # Equal gain x merit is a curved ridge, from which a normal draw strays. So each draw is
        # moved along it, back to the mean size of the gains.
        gain = 1 + state.mean[is_gain]
        ridge = state.mean * is_merit - (1 + state.mean) * is_gain
        for draw in noise:
            draw += ridge * (draw[is_gain] @ np.sign(gain) / abs(gain).sum())
    estimates, values = {}, {}
    for at, (name, effect) in enumerate(votes.effects.items()):
        own = slice(*starts[at : at + 2])
        mean = state.mean[own] + (effect.role == "gain")
        estimates[name] = mean.reshape(effect.shape)
        values[name] = _mirrored(mean, noise[:, own])[:draws].reshape(1, draws, *effect.shape)
        if effect.learned:
            estimates[effect.learned] = np.array(state.prior[at])
            values[effect.learned] = np.full((1, draws), state.prior[at], np.float32)
    return Posterior(
        estimates=estimates,
        draws=values,
        objective=objective,
        n_iter=len(objective),
        converged=converged,
    )


def _mirrored(mean: np.ndarray, noise: np.ndarray) -> np.ndarray:
    draws = np.concatenate([noise, -noise])
    draws += mean
    return draws


def _rows(codes: np.ndarray, values: Sequence | np.ndarray, width: int) -> sparse.csr_array:
    """A matrix with equally many entries in each row."""
    ends = np.arange(len(codes) + 1, dtype=np.int32) * codes.shape[1]
    entries = np.broadcast_to(values, codes.shape).astype(float).ravel()
    return sparse.csr_array((entries, codes.astype(np.int32).ravel(), ends), (len(codes), width))


def _scaled(matrix: sparse.csr_array, by_row: np.ndarray) -> sparse.csr_array:
    entries = matrix.data * by_row.repeat(np.diff(matrix.indptr))
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)
