"""The default model of single labels."""

from dataclasses import dataclass, replace
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import deterministic, plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate import updates as conjugate
from crowdppl.inference.conjugate.engines import FEWEST_CLASSES_FOR_COINS
from crowdppl.inference.conjugate.updates import Tables
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.draws import ProgramDraws
from crowdppl.likelihoods.classes import observe
from crowdppl.models.program import Program
from crowdppl.models.single_label import dependence, pooling
from crowdppl.models.single_label.calibration import (
    MISFIT,
    Dependence,
    Evidence,
    final_probabilities,
    gold_findings,
    recalibrated,
    weigh,
)
from crowdppl.models.single_label.dawid_skene import diagonal_concentration
from crowdppl.models.single_label.dependence import Links, scaled
from crowdppl.models.single_label.pooling import ABILITY_PRIOR, CELL_PRIOR, Loop, Pooled
from crowdppl.models.workers import Accuracy, accuracy_of

# Tables past both sizes are slow, and hold next to nothing but their prior.
LARGE_TABLES, SPARSE_TABLES = 2 * 10**7, 10  # entries, and entries an answer


@dataclass(frozen=True, eq=False, repr=False)
class Calibrated(Program[Annotations]):
    """Pooled Dawid-Skene over clear and contested items, tempered by how much workers err together.

        prevalence              ~ Dirichlet(1)
        kind_share[k]           ~ Dirichlet(1, 1)       clear or contested
        crowd_confusion[k]      ~ Dirichlet, as in `DawidSkene`
        ability[j]              ~ Beta, worth 5 answers, around the crowd's
        kind_confusion[j, g, k] ~ Dirichlet, worth 3 answers a cell, around the crowd's pattern
                                  of mistakes at worker j's ability
        truth[i], kind[i]       ~ prevalence[k] * kind_share[k, g], summed out
        response[n]             ~ Categorical(kind_confusion[worker[n], kind, truth])

    Mean field adds what the program does not say: it starts with one kind of item and with
    spammers, discounts repeats and copies, and tempers the result (see docs/default-model.md).
    NUTS and SVI give the program's own posterior, without those steps.
    """

    name = "calibrated"
    citation = "crowdppl"
    methods = ("mean-field", "nuts", "svi")
    exchangeable = ("kind_share", "kind_confusion")
    dims = {
        "prevalence": "class",
        "kind_share": "kind",
        "crowd_confusion": "response",
        "kind_confusion": "response",
        "confusion": "worker true_class response",
    }

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        with plate("true_class", k):
            share = sample("kind_share", dist.Dirichlet(np.ones(2)))
            crowd = sample("crowd_confusion", dist.Dirichlet(diagonal_concentration(k)))
        typical = jnp.trace(crowd) / k
        with plate("worker/ability", data.n_workers):
            ability = sample(
                "ability", dist.Beta(1 + ABILITY_PRIOR * typical, 1 + ABILITY_PRIOR * (1 - typical))
            )
        rows = CELL_PRIOR * k * pooling.centre(crowd, typical, ability)
        rows = jnp.pad(rows, ((0, 0), (0, 0), (0, data.n_responses - k)), constant_values=1)
        with (
            plate("worker", data.n_workers, dim=-3),
            plate("kind", 2, dim=-2),
            plate("true_class", k, dim=-1),
        ):
            tables = sample("kind_confusion", dist.Dirichlet(rows[:, None]))
        deterministic("confusion", jnp.einsum("kg,wgkr->wkr", share, tables))
        states = (prevalence * share.T).ravel()
        observe(
            data,
            states,
            tables.reshape(data.n_workers, 2 * k, -1),
            readout=pooling.readout(k, 2 * k),
        )

    def fit_mean_field(
        self, data: Annotations, run: Run, *, max_iter: int = 500, tol: float = 1e-4
    ) -> Posterior:
        """`tol` applies to the mean change of an item's probabilities."""
        return recalibrated(partial(self._fit, Loop(max_iter, tol, run.progress)), data, run)

    def suits(self, data: Annotations) -> bool:
        entries = data.n_workers * data.n_classes * data.n_responses
        is_sparse = entries > max(LARGE_TABLES, SPARSE_TABLES * data.n_answers)
        return 2 * entries <= conjugate.MAX_TABLE_ENTRIES and not (
            is_sparse and data.n_classes >= FEWEST_CLASSES_FOR_COINS
        )

    def _fit(self, loop: Loop, data: Annotations, run: Run) -> Posterior:
        repeats, links, plain, weighted = dependence.discounted_fit(
            _teaching(data), loop, run.beliefs
        )
        # Unclamped, so that a crowd gets the same figure with gold as without.
        beliefs = (
            plain.probabilities
            if (data.gold < 0).all()
            else pooling.ignoring_gold(plain, data=weighted)
        )
        rho = dependence.error_correlation(weighted, beliefs, links.groups(data.n_workers))
        fitted = (
            plain
            if rho <= MISFIT
            else loop.oriented(weighted, pooling.contested_stage(data), run.beliefs)
        )
        factors = _factors(fitted, data.n_classes)
        estimates = {name: x / x.sum(axis=-1, keepdims=True) for name, x in factors.items()}
        posterior = Posterior(
            fitted.probabilities,
            estimates=_with_confusion(estimates),
            factors=factors,
            tables=fitted.tables._asdict(),
            learned=Dependence(rho, repeats, links._asdict()),
            objective=fitted.objective,
            n_iter=len(fitted.objective),
            converged=fitted.converged,
        )
        return replace(posterior, probabilities=self.predict(posterior, data, data))

    def evidence(self, posterior: Posterior, new: Annotations) -> Evidence:
        """Weigh new answers, and score them under the fitted tables."""
        learned, k = posterior.found(Dependence), new.n_classes
        worth = dependence.repeat_worth(new, learned.repeat_correlation)
        new = scaled(new.hold_out(gold=True), worth * Links(**learned.links).discount(new))
        tables = Tables(**posterior.tables)
        log_probabilities = conjugate.log_predict(
            tables, pooling.readout(k, len(tables.log_prevalence)), new
        )
        answered = posterior.estimates["confusion"][..., :k]
        excess = np.einsum("wkk->w", answered) - answered.sum(axis=(1, 2)) / k
        return weigh(log_probabilities, new, np.maximum(excess, 0) / (k - 1), learned)

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        if posterior.learned is None:
            return super().predict(posterior, data, new)
        return final_probabilities(self.evidence(posterior, new), posterior.found(Dependence))

    def draws(
        self, posterior: Posterior, data: Annotations, seed: int = 0, most: int | None = None
    ) -> ProgramDraws:
        """The factors treat each worker's prior table as known; its ability's error is put back."""
        draws = ProgramDraws.of(self, data, posterior, seed, most)
        if not posterior.factors:
            return draws
        tables, accuracy = (
            draws.values["kind_confusion"],
            accuracy_of(self.outcomes(posterior, data)),
        )
        kinds = len(posterior.tables["log_prevalence"]) // data.n_classes
        assumed = posterior.factors["kind_confusion"][:, :kinds].sum(axis=(1, 2, 3))
        answers, rng = data.support()["worker"] + ABILITY_PRIOR, np.random.default_rng([seed, 1])
        missing = np.maximum(1 / answers - 1 / assumed, 0)
        spread = np.sqrt(missing / np.maximum(accuracy * (1 - accuracy), 0.1))  # in log odds
        # Log odds cannot move a flawless record, so it gets half an error that has not come yet.
        unseen = np.maximum(0.5 - (1 - accuracy) * answers, 1e-3)
        odds, slip = (
            x.astype(tables.dtype)[..., None, None, None]
            for x in (
                np.exp(rng.normal(0, spread, tables.shape[:3])),
                rng.beta(unseen, answers, tables.shape[:3]),
            )
        )
        right = np.eye(data.n_classes, data.n_responses) > 0
        tables = pooling.normalise(np.where(right, tables * odds, tables))
        tables += slip * (pooling.normalise((~right).astype(tables.dtype)) - tables)
        return replace(draws, values=_with_confusion({**draws.values, "kind_confusion": tables}))

    def outcomes(self, posterior: Posterior, data: Annotations) -> np.ndarray:
        if not posterior.factors:
            return super().outcomes(posterior, data)
        return posterior.estimates["prevalence"][:, None] * posterior.estimates["confusion"]

    def accuracy(self, posterior: Posterior, data: Annotations) -> Accuracy | None:
        """As sure as the worker's answers and their prior ability make it, like `draws`."""
        if not posterior.factors:
            return None
        mean = accuracy_of(self.outcomes(posterior, data))
        answers = _teaching(data).without_abstentions().support()["worker"] + ABILITY_PRIOR
        # A flawless record is no surer than one with half an error.
        return Accuracy(mean, np.stack([mean * answers, (1 - mean) * answers], axis=1).clip(0.5))

    def findings(self, posterior: Posterior, data: Annotations) -> list[str]:
        if posterior.learned is None:
            return ["This is the program's own posterior; only mean-field calibrates it."]
        learned = posterior.found(Dependence)
        links, rho = Links(**learned.links), learned.error_correlation
        lines = dependence.describe_groups(data, links.groups(data.n_workers), links.discount(data))
        verdict = (
            "items are clear or contested, and evidence is tempered"
            if rho > MISFIT
            else "they count as independent"
        )
        lines.append(f"Across the crowd, errors on one item correlate by {rho:.3f}, so {verdict}.")
        if (repeats := learned.repeat_correlation) < 1:
            lines.append(f"A worker's repeats vary, so two count as {2 / (1 + repeats):.1f} votes.")
        return lines + gold_findings(learned, data)


def _teaching(data: Annotations) -> Annotations:
    """Answers that nothing checks fit any accuracy, and where they prevail it drifts to chance."""
    lone = (data.overlap() == 1) & ~data.has_gold
    return data.hold_out(lone[data.item]) if lone.sum() > data.is_answered.sum() / 2 else data


def _factors(fitted: Pooled, k: int) -> dict[str, np.ndarray]:
    """Dirichlets whose means are the fitted tables. A fit of one kind has no contested items."""
    prevalence = np.exp(fitted.tables.log_prevalence.astype(float)).reshape(-1, k)
    share = (fitted.totals.reshape(-1, k) + 1).T
    weight = fitted.counts.sum(axis=-1, keepdims=True) + CELL_PRIOR * k
    tables = (np.exp(fitted.tables.log_confusion) * weight).reshape(
        len(weight), len(prevalence), k, -1
    )
    return {
        "prevalence": prevalence.sum(axis=0) * (fitted.totals.sum() + k),
        "kind_share": np.pad(share, ((0, 0), (0, 2 - len(prevalence))), constant_values=1e-6),
        "kind_confusion": np.broadcast_to(tables, (len(tables), 2, *tables.shape[2:])),
    }


def _with_confusion(sites: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    share, tables = sites["kind_share"], sites["kind_confusion"]
    return sites | {
        "confusion": np.einsum("...kg,...wgkr->...wkr", share.astype(tables.dtype), tables)
    }
