"""`cp.audit`: which workers are spammers, adversaries, biased or copies, and how surely."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp, softmax

from crowdppl.data.names import MISSING
from crowdppl.decisions.edges import names_or_gaps, require_fit
from crowdppl.decisions.workers.census import one_hot
from crowdppl.decisions.workers.panel import Judged, Panel, panel_of
from crowdppl.errors import require_share
from crowdppl.models.workers import accuracy_of
from crowdppl.numerics.arrays import normalise
from crowdppl.results.fit import Fit
from crowdppl.summaries.drift import has_times, known_drift, named_times

CERTAINTY = 0.9
FAULTS = ("spammer", "adversary", "biased", "copy")
FLAGS = (*FAULTS, "changed")
# The share of each kind of worker before any answer is seen, and how many workers that is worth.
USUAL = {"sound": 0.88, "spammer": 0.06, "adversary": 0.02, "biased": 0.04}
USUAL_WORKERS = 15
MIXTURE_ROUNDS = 20
# The forms that each kind takes, as shares of a worker's answers.
EXPERTISE = (0, 0.5, 0.97)  # right, where the crowd's usual worker may err
GUESSING = (0, 1 / 3, 2 / 3, 1)  # of the way down to the least skill that is still sound
LEAST_SKILL = 0.25  # Youden's J: 62% right of two classes, and 50% of three
LEANING = (0.4, 0.6, 0.8)  # given to one class, whatever the item
SPITE = (0.4, 0.7, 0.95)  # wrong on purpose


def audit(fit: Fit, certainty: float = CERTAINTY) -> pd.DataFrame:
    """By worker, the likeliest faults first: a `verdict`, its `certainty`, and each fault's chance.

    - `spammer`: the answers do not depend on the item.
    - `adversary`: they are wrong more often than guesses would be.
    - `biased`: they depend on the item, but 40% or more go to one class (`leans_to`) regardless.
    - `copy`: they repeat those of another worker (`copy_of`), mistakes included.
    - `changed`: they got worse during the job, and show none of those faults.

    A worker with none of these is `sound`, which does not mean accurate. A verdict that falls short
    of `certainty` is `unclear`. Each answer is judged by the item's other answers and its gold,
    and a worker who changed is judged on their answers `since` then. The evidence is in how often
    they give their `favourite` answer `when_true`, and `when_false`.

    For ratings, an adversary rates upside down, and a biased worker is far too harsh or lenient.
    """
    if isinstance(fit, Fit) and fit.kind.audit:
        require_share("certainty", certainty)
        fit.data.require_named_workers()
        return fit.kind.audit(fit, certainty)
    require_fit(fit)
    require_share("certainty", certainty)
    fit.data.require_named_workers()
    panel = panel_of(fit)
    jury = panel.without_spam()
    judged, drift = jury.judged(), known_drift(fit)
    if drift:
        is_current = drift.is_current(judged.answers)
        judged = Judged(judged.answers.take(is_current), judged.truth[is_current])
    evidence, favourite = _evidence(judged, jury.usual_confusion(skilled=True))
    chances = _chances(evidence)
    chances["copy"], original = _closest_copy(panel)
    chances["sound"] *= 1 - chances["copy"]
    # Copying can go with any of the other faults, and is then the one to act on.
    verdict = chances.idxmax(axis=1).mask(chances["copy"] >= certainty, "copy")
    sureness = chances.max(axis=1).mask(verdict == "copy", chances["copy"])
    is_clear = (sureness >= certainty) & (judged.answers.support()["worker"] > 0)
    verdict = verdict.where(is_clear | (chances["copy"] >= certainty), "unclear")
    if drift:
        is_worse = (drift.accuracy[:, 1] < drift.accuracy[:, 0]) & ~verdict.isin(FAULTS)
        verdict, sureness = (
            verdict.mask(is_worse, "changed"),
            sureness.mask(is_worse, 1 - drift.p_value),
        )
    said = judged.answers.worker_counts()
    favourite = np.where(verdict == "biased", favourite, said.argmax(axis=1))

    def named(names: pd.Index, chosen: np.ndarray, fault: str) -> np.ndarray:
        return names_or_gaps(names, np.where(verdict == fault, chosen, MISSING))

    table = pd.DataFrame(
        {
            "verdict": verdict,
            "certainty": sureness.where(verdict != "unclear"),
            # As in `fit.workers`, whose intervals are slow to draw for a large crowd.
            "labels": fit.data.answers_by_worker(),
            "accuracy": accuracy_of(fit.outcomes),
            "leans_to": named(panel.answers.classes, favourite, "biased"),
            "copy_of": named(fit.data.workers, original, "copy"),
            **chances[list(FAULTS)].add_prefix("p_"),
            "favourite": names_or_gaps(
                panel.answers.classes, np.where(said.any(axis=1), favourite, MISSING)
            ),
            **_use_of(favourite, judged),
        }
    )
    if has_times(fit.data):
        when = drift.when if drift else np.full(len(table), np.nan)
        table["since"] = named_times(fit.data, when)
    order = np.lexsort((-table["labels"], chances["sound"].round(3), ~verdict.isin(FLAGS)))
    return table.set_axis(fit.data.workers).iloc[order]


def _use_of(favourite: np.ndarray, judged: Judged) -> dict[str, np.ndarray]:
    """How often each worker gives that answer where the others point to it, and elsewhere."""
    data, truth = judged
    own = favourite[data.worker]
    is_true = truth[np.arange(len(own)), own] > 0.5

    def rate(rows: np.ndarray) -> np.ndarray:
        given, asked = (
            np.bincount(data.worker, data.weight * x, data.n_workers)
            for x in (rows & (data.label == own), rows)
        )
        return given / np.where(asked > 0, asked, np.nan)

    return {"when_true": rate(is_true), "when_false": rate(~is_true)}


def _evidence(judged: Judged, crowd: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each kind's log likelihoods as (form, worker), and the class that a bias would favour."""
    (data, truth), right = judged, judged.right
    k, said = data.n_classes, data.worker_counts()
    cell = data.worker * np.int64(k) + data.label

    def by_response(chance: np.ndarray) -> np.ndarray:
        return np.bincount(cell, data.weight * np.log(chance), said.size).reshape(said.shape)

    usual = np.einsum("nk,nk->n", truth, crowd.T[data.label])
    guesses = 1 / k, normalise(said.sum(axis=0) + 1)[data.label]

    def sound(expertise: float, guessing: float, guess: float | np.ndarray) -> np.ndarray:
        skill = expertise + (1 - expertise) * (crowd.trace() - 1) / (k - 1)
        guessing *= 1 - LEAST_SKILL / max(skill, LEAST_SKILL)
        return (1 - guessing) * (expertise * right + (1 - expertise) * usual) + guessing * guess

    def biased(leaning: float, expertise: float) -> np.ndarray:
        """As (worker, favourite class)."""
        rest = (1 - leaning) * sound(expertise, 0, 0)
        unfavoured = by_response(rest)
        return unfavoured.sum(axis=1, keepdims=True) - unfavoured + by_response(rest + leaning)

    def spiteful(wrong: np.ndarray) -> np.ndarray:
        return np.array([by_response(x * wrong + (1 - x) / k).sum(axis=1) for x in SPITE])

    leanings = np.array([biased(*form) for form in product(LEANING, EXPERTISE)])
    swapped = spiteful(_swapped(judged)) - k * np.log(k - 1)  # a uniform prior over swaps
    evidence = {
        "sound": np.array(
            [by_response(sound(*x)).sum(axis=1) for x in product(EXPERTISE, GUESSING, guesses)]
        ),
        "spammer": np.array([said.sum(axis=1) * -np.log(k), _any_habit(said)]),
        "adversary": np.concatenate([spiteful((1 - right) / (k - 1)), swapped]),
        "biased": logsumexp(leanings, axis=2) - np.log(k),
    }
    return evidence, logsumexp(leanings, axis=0).argmax(axis=1)


def _any_habit(said: np.ndarray) -> np.ndarray:
    """The log chance of each worker's responses, drawn from a Dirichlet(1 / k) habit."""
    prior = 1 / said.shape[1]
    return (gammaln(said + prior) - gammaln(prior)).sum(axis=1) - gammaln(said.sum(axis=1) + 1)


def _swapped(judged: Judged) -> np.ndarray:
    """Each answer's chance if its worker always gives one particular wrong class for each class."""
    data, truth = judged
    k = data.n_classes
    cells = one_hot(data.worker * np.int64(k) + data.label, data.n_workers * k)
    counts = (cells.T * data.weight) @ truth
    swap = np.where(np.eye(k), -1, counts.reshape(-1, k, k)).argmax(axis=1)  # (worker, class)
    return truth.sum(axis=1, where=swap[data.worker] == data.label[:, None])


def _chances(evidence: dict[str, np.ndarray]) -> pd.DataFrame:
    """Each worker's posterior over the kinds. How common each form is, the crowd itself shows."""
    kinds = np.repeat(list(evidence), [len(forms) for forms in evidence.values()])
    prior = np.array([USUAL[kind] / len(evidence[kind]) for kind in kinds])
    likelihood, common = softmax(np.concatenate(list(evidence.values())), axis=0), prior
    for _ in range(MIXTURE_ROUNDS):
        posterior = normalise(common[:, None] * likelihood, axis=0)
        common = USUAL_WORKERS * prior + posterior.sum(axis=1)
    return pd.DataFrame({kind: posterior[kinds == kind].sum(axis=0) for kind in evidence})


def _closest_copy(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Each worker's greatest chance of being one of a copying pair, and the other of that pair."""
    chances = panel.copies.matrix(panel.answers.n_workers)
    return chances.max(axis=1).toarray(), chances.argmax(axis=1)
