"""What could be wrong with a fit, in plain words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy import sparse

from crowdppl.data.agreement import agreement_by_worker
from crowdppl.data.one_class import credit
from crowdppl.errors import InputError, counted, examples
from crowdppl.inference.conjugate.updates import MAX_TABLE_ENTRIES
from crowdppl.inference.orientation import DECISIVE, GOLD_MARGIN, workers_against_chance
from crowdppl.results.validation import can_judge

if TYPE_CHECKING:
    from crowdppl.results.fit import Fit

MAX_R_HAT = 1.01
MIN_EFFECTIVE_DRAWS = 400
BLOCK_ENTRIES = 2**22
NOTABLE_SHARE = 0.05


class Finding(NamedTuple):
    topic: str
    text: str
    remedy: str | None = None  # only a problem has one

    def __str__(self) -> str:
        return f"Problem: {self.text} {self.remedy}" if self.remedy else self.text


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """A fit's findings. Print it to read them."""

    findings: tuple[Finding, ...]

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.remedy]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __repr__(self) -> str:
        head = "No problems found." if self.ok else f"{counted(len(self.problems), 'problem')}."
        ordered = sorted(self.findings, key=lambda finding: finding.remedy is None)
        return "\n- ".join([head, *map(str, ordered)])


def diagnose(fit: "Fit") -> Diagnosis:
    of_crowds = (_identification, _separate_parts, _orientation, _against_the_vote, against_gold)
    checks = (convergence, *(of_crowds if fit.data.n_workers else [_inseparable_classes]))
    findings = [finding for check in checks for finding in check(fit)]
    findings += [Finding("model", text) for text in fit.model.findings(fit.posterior, fit.data)]
    return Diagnosis((*findings, *(Finding("data", note) for note in fit.data.notes)))


def _by_site(fit: "Fit", statistic: Callable[[np.ndarray], np.ndarray]) -> dict[str, np.ndarray]:
    """A statistic of every entry that varies and means the same in every chain."""
    draws = {**fit.posterior.draws, "the log density": fit.posterior.sample_stats["lp"]}
    result: dict[str, np.ndarray] = {}
    for name, values in draws.items():
        if fit.model.is_exchangeable(name):
            continue
        entries = values.reshape(*values.shape[:2], -1)
        for block in np.array_split(entries, -(-entries.size // BLOCK_ENTRIES), axis=2):
            varying = block[..., np.ptp(block, axis=(0, 1)) > 0]
            if varying.size:
                with np.errstate(invalid="ignore", divide="ignore"):
                    found = statistic(varying.astype(float))
                result[name] = np.concatenate([result.get(name, []), found])
    return result


def worst_r_hat(fit: "Fit") -> tuple[str, float]:
    """The site with the largest split R-hat, and that value."""
    if fit.n_iter < 4:  # too few to split
        return "every site", np.inf
    worst = {name: np.nanmax(x) for name, x in _by_site(fit, split_gelman_rubin).items()}
    return max(worst.items(), key=lambda pair: pair[1], default=("every site", np.inf))


def convergence(fit: "Fit") -> Iterator[Finding]:
    if not fit.posterior.sample_stats:
        if not fit.converged:
            text = f"{fit.method} had not converged after {counted(fit.n_iter, 'iteration')}."
            yield Finding("convergence", text, "Raise max_iter, or try another method.")
        elif fit.n_iter:
            yield Finding("convergence", f"Converged after {counted(fit.n_iter, 'iteration')}.")
        return
    longer = "Run longer: raise draws and warmup, or thin."
    site, r_hat = worst_r_hat(fit)
    if not r_hat <= MAX_R_HAT:
        text = f"The chains have not converged: R-hat is {r_hat:.3f} for {site}, above {MAX_R_HAT}."
        yield Finding("r-hat", text, longer)
    else:
        yield Finding("r-hat", f"The chains agree: R-hat is at most {r_hat:.3f}.")
    if np.isfinite(r_hat):
        sizes = {
            name: np.nanmin(abs(x)) for name, x in _by_site(fit, effective_sample_size).items()
        }
        site = min(sizes, key=sizes.__getitem__)
        text = f"The smallest effective sample size is {sizes[site]:,.0f}, for {site}."
        yield Finding("ess", text, longer if sizes[site] < MIN_EFFECTIVE_DRAWS else None)
    if divergences := int(np.sum(fit.posterior.sample_stats.get("diverging", 0))):
        yield Finding(
            "divergences",
            f"NUTS had {counted(divergences, 'divergence')}, so its draws may be biased.",
            "Raise target_accept_prob towards 0.99, or tighten the priors.",
        )


def _inseparable_classes(fit: "Fit") -> Iterator[Finding]:
    data = fit.data
    if len(unused := data.classes[~data.label.any(axis=0)]):
        yield Finding("classes", f"No item has the class {examples(unused)}.")
    if len(twins := data.inseparable_classes()):
        yield Finding(
            "identification",
            f"The classes {examples(twins)} only ever appear with a twin, so no model can tell "
            "which of the two is true.",
            "Merge them, or add gold labels.",
        )


def _identification(fit: "Fit") -> Iterator[Finding]:
    data = fit.data.single_labels()
    remedy = "Have three or more workers label the same items, or add gold labels."
    answered, n_gold = data.overlap(), int(np.sum(data.gold >= 0))
    if data.n_classes == 1:
        yield Finding("one class", data.ONE_CLASS, "Check the label column, or pass classes=.")
    elif data.n_workers < 3 or answered.max() < 2:
        cause = "No two workers share an item"
        if data.n_workers < 3:
            cause = f"With only {counted(data.n_workers, 'worker')}, there are too few workers"
        text = f"{cause}: the answers cannot identify who is right, so priors and gold decide."
        yield Finding("identification", text, None if n_gold >= 10 * data.n_classes else remedy)


def _separate_parts(fit: "Fit") -> Iterator[Finding]:
    from scipy.sparse.csgraph import connected_components

    data, size = fit.data, fit.data.n_items + fit.data.n_workers
    links = sparse.coo_array((data.weight, (data.item, data.n_items + data.worker)), (size, size))
    part = connected_components(links, directed=False)[1]
    sizes = np.bincount(part[data.item])
    if (n_parts := np.count_nonzero(sizes)) > 1:
        apart = data.workers[part[data.n_items :] != sizes.argmax()]
        share = 1 - sizes.max() / sizes.sum()
        yield Finding(
            "separate parts",
            f"The crowd falls into {n_parts} disconnected parts that share no items; "
            f"{share:.0%} of the answers are outside the largest (workers {examples(apart, 3)}).",
            "Workers of different parts cannot be compared; give them some items in common."
            if share >= NOTABLE_SHARE
            else None,
        )


def _crowd_tables(fit: "Fit") -> Iterator[np.ndarray]:
    """All the answers as (class, response): under each chain, or under the fit as a whole."""
    data, posterior, single = fit.data, fit.posterior, fit.data.single_labels()
    if not posterior.sample_stats or data.n_workers * single.n_classes**2 > MAX_TABLE_ENTRIES:
        shape = single.n_responses, single.n_items
        answers = sparse.coo_array((single.weight, (single.label, single.item)), shape)
        yield (answers @ data.single_probabilities(posterior.probabilities)).T
        return
    thinned = {name: x[:, :: max(fit.n_iter // 25, 1)] for name, x in posterior.draws.items()}
    for chain in range(len(posterior.sample_stats["lp"])):
        own = replace(posterior, draws={name: x[[chain]] for name, x in thinned.items()})
        yield np.tensordot(data.support()["worker"], fit.model.outcomes(own, data), 1)


def _orientation(fit: "Fit") -> Iterator[Finding]:
    """Check that each chain's classes mean what the workers mean by them."""
    from scipy.optimize import linear_sum_assignment

    data, posterior = fit.data, fit.posterior
    swapped = []
    for pooled in _crowd_tables(fit):
        pooled = pooled[:, : len(pooled)]
        best = pooled[linear_sum_assignment(pooled, maximize=True)].sum()
        swapped.append(best - pooled.trace() > NOTABLE_SHARE * pooled.sum())
    if any(swapped) and not all(swapped):
        yield Finding(
            "swapped classes",
            f"Classes are swapped in {sum(swapped)} of {len(swapped)} chains.",
            "Use priors that favour workers who beat chance, or add gold labels.",
        )
    elif any(swapped) and (data.gold < 0).all():
        above, below = workers_against_chance(
            data.single_labels(), data.single_probabilities(posterior.probabilities)
        )
        yield Finding(
            "swapped classes",
            f"The fit takes most answers to be wrong ({counted(above, 'worker')} beat chance and "
            f"{below} do worse). Its mirror image, with classes swapped, fits equally well.",
            "A few gold labels would settle it.",
        )


def _against_the_vote(fit: "Fit") -> Iterator[Finding]:
    """Count the labels that overrule the vote, and test the grounds: that workers really differ."""
    data, probabilities = (
        fit.data.single_labels(),
        fit.data.single_probabilities(fit.posterior.probabilities),
    )
    changed = data.overruled(probabilities)
    share = f"{changed.sum():,} of {data.n_items:,} {fit.data.decisions}"
    text = f"Labels differ from the majority vote on {share}."
    if not changed.any():
        yield Finding("vote", text)
        return
    spread = agreement_by_worker(data)
    ratio = spread.between / (spread.freedom * spread.within + 1e-12)
    if (ratio - 1) * np.sqrt(spread.freedom / 2) > DECISIVE:
        grounds = (
            "The data support weighing workers: their agreement with the others varies "
            f"{ratio:.1f} times as much as chance would make it."
        )
    else:
        grounds = (
            "The data give little support for that: workers' agreement with the others varies "
            "no more than by chance, so those labels rest on the model's assumptions."
        )
    yield Finding("vote", f"{text} {grounds}")


def against_gold(fit: "Fit") -> Iterator[Finding]:
    if not can_judge(fit):
        return
    if fit.posterior.draws:  # five more runs of a sampler are for the user to ask for
        yield Finding("gold", "fit.gold_accuracy() cross-validates this fit on its gold labels.")
        return
    truth = fit.data.gold[fit.data.has_gold]
    blind = fit.predict(fit.data.hold_out(gold=True)).to_numpy()[fit.data.has_gold]
    right = credit(blind, truth).sum()
    if len(truth) - right > GOLD_MARGIN and right < len(truth) / blind.shape[1]:
        yield Finding(
            "gold",
            f"From the answers alone, this fit gets {right:.0f} of {len(truth)} gold labels right.",
            "Check the gold. If it is right, use the default model or dawid-skene, "
            "which can learn that workers swap classes.",
        )
    try:
        table = fit.gold_accuracy()
    except InputError as objection:
        yield Finding("gold", str(objection))
        return
    rows = (
        f"{name} {mid:.1%} ({low:.1%} to {high:.1%})" for name, mid, low, high in table.itertuples()
    )
    yield Finding(
        "gold", f"Cross-validated accuracy on gold, with 90% intervals: {'; '.join(rows)}."
    )
