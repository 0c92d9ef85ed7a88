"""Diagnoses of a crowd: whether its answers tell who is right, and what the fit made of them."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from crowdppl.data.agreement import agreement_by_worker
from crowdppl.data.answers import Answers, Discrete
from crowdppl.data.codes import first_of_pair
from crowdppl.data.one_class import top_classes
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import counted, examples
from crowdppl.inference.conjugate.tables import MAX_TABLE_ENTRIES
from crowdppl.inference.orientation import DECISIVE, workers_against_chance
from crowdppl.summaries.diagnosis import Finding
from crowdppl.summaries.drift import changed_workers
from crowdppl.summaries.fitted import Fitted
from crowdppl.truth.classes import VotedClasses

NOTABLE_SHARE = 0.05
CHECKING_GOLD = 20  # labels, from which the gold has its own findings
GET_GOLD = "Give about 50 items, picked at random, a gold label."
RANDOM_TICKS = 0.1  # the correlation between two workers' ticks, under which a tag means little
FEWEST_TICKS = 20
CHAIN_DRAWS = 25  # enough to see which way round a chain's classes are


def identification(fit: Fitted[Discrete]) -> Iterator[Finding]:
    data = fit.data.single_labels()
    remedy = "Have three or more workers label the same items, or add gold labels."
    answered, n_gold = data.overlap(), int(np.sum(data.gold >= 0))
    if data.n_classes == 1:
        yield Finding("one class", data.ONE_CLASS, "Check the label column, or pass classes=.")
    elif data.is_anonymous:
        text = "The workers are unnamed, so every answer counts as that of a typical worker."
        yield Finding("identification", text)
    elif data.n_workers < 3 or answered.max() < 2:
        cause = "No two workers share an item"
        if data.n_workers < 3:
            cause = f"With only {counted(data.n_workers, 'worker')}, there are too few workers"
        text = f"{cause}: the answers cannot identify who is right, so priors and gold decide."
        yield Finding("identification", text, None if n_gold >= 10 * data.n_classes else remedy)


def separate_parts(fit: Fitted[Answers]) -> Iterator[Finding]:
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


def _crowd_tables(fit: Fitted[Discrete]) -> Iterator[np.ndarray]:
    """All the answers as (class, response): under each chain, or under the fit as a whole."""
    data, posterior, single = fit.data, fit.posterior, fit.data.single_labels()
    if not posterior.sample_stats or data.n_workers * single.n_classes**2 > MAX_TABLE_ENTRIES:
        shape = single.n_responses, single.n_items
        answers = sparse.coo_array((single.weight, (single.label, single.item)), shape)
        yield (answers @ data.single_probabilities(fit.truth.beliefs)).T
        return
    for chain in range(len(posterior.sample_stats["lp"])):
        own = posterior.with_draws(chains=slice(chain, chain + 1)).thinned(CHAIN_DRAWS)
        yield np.tensordot(data.support()["worker"], fit.model.outcomes(own, data), 1)


def orientation(fit: Fitted[Discrete]) -> Iterator[Finding]:
    """Check that each chain's classes mean what the workers mean by them."""
    from scipy.optimize import linear_sum_assignment

    data, swapped = fit.data, []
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
            data.single_labels(), data.single_probabilities(fit.truth.beliefs)
        )
        yield Finding(
            "swapped classes",
            f"The fit takes most answers to be wrong ({counted(above, 'worker')} beat chance and "
            f"{below} do worse). Its mirror image, with classes swapped, fits equally well.",
            "A few gold labels would settle it.",
        )


def against_the_vote(fit: Fitted[Discrete]) -> Iterator[Finding]:
    """Count the labels that overrule the vote, and test the grounds: that workers really differ."""
    data = fit.data.single_labels()
    changed = VotedClasses(data, fit.data.single_probabilities(fit.truth.beliefs)).overruled
    share = f"{changed.sum():,} of {data.n_items:,} {fit.discrete.DECISIONS}"
    text = f"Labels differ from the majority vote on {share}."
    if by_gold := np.sum(changed & data.has_gold):
        text = f"{text[:-1]}, {by_gold:,} of them by their gold label."
    if by_gold == changed.sum():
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


def far_from_the_vote(fit: Fitted[Discrete]) -> Iterator[Finding]:
    """Departures from the vote that no difference between workers explains without a check."""
    data = fit.data.single_labels()
    if data.has_gold.sum() >= CHECKING_GOLD or not data.is_answered.any():
        return
    chosen = top_classes(fit.data.single_probabilities(fit.truth.beliefs))[data.is_answered]
    shares, overlap = data.vote_shares()[data.is_answered], data.overlap()[data.is_answered]
    unanimous = (shares > 1 - 1e-6) & (overlap > 1)[:, None]
    if data.n_responses > data.n_classes:  # an abstention is a dissent
        unanimous &= (data.item_counts()[data.is_answered, data.n_classes :].sum(1) == 0)[:, None]
    overruled, of = (unanimous & ~chosen).sum(axis=0), unanimous.sum(axis=0)
    if (overruled > np.maximum(NOTABLE_SHARE * of, 2)).any():
        worst = overruled.argmax()
        yield Finding(
            "unanimous",
            f"The fit overrules {overruled[worst]:,} of the {of[worst]:,} unanimous votes for "
            f"{data.classes[worst]!r}.",
            GET_GOLD,
        )
    ours, votes = (
        (x / x.sum(axis=1, keepdims=True)).sum(axis=0) for x in (chosen, top_classes(shares))
    )
    gap, larger = abs(ours - votes), np.maximum(ours, votes)
    if (is_far := gap > np.minimum(2 * NOTABLE_SHARE * len(chosen), larger / 2).clip(10)).any():
        worst = (gap * is_far).argmax()
        yield Finding(
            "shares",
            f"The fit gives {data.classes[worst]!r} to {ours[worst] / len(chosen):.1%} of the "
            f"{fit.discrete.DECISIONS}, and the vote to {votes[worst] / len(chosen):.1%}.",
            GET_GOLD,
        )


def unchecked_panel(fit: Fitted[Discrete]) -> Iterator[Finding]:
    """Among many changing workers biases may cancel. Among the same few, they stay."""
    data = fit.data
    load, n_items = data.support()["worker"], data.is_answered.sum()
    regulars = data.answers_by_worker() >= n_items / 2
    is_panel = load[regulars].sum() >= 0.499 * load.sum() and not data.is_anonymous
    if is_panel and n_items >= CHECKING_GOLD > data.has_gold.sum():
        yield Finding(
            "panel",
            f"Most answers come from the same {counted(regulars.sum(), 'worker')}, and "
            f"{'too few gold labels check' if data.has_gold.any() else 'no gold checks'} them. "
            "A bias that they share cannot be seen, and would pass for the truth.",
            GET_GOLD,
        )


def random_tags(fit: Fitted[TagAnnotations]) -> Iterator[Finding]:
    """Find the tags on which one worker's tick says next to nothing of another's."""
    data = fit.data
    weight, first = data.cell_weight, np.flatnonzero(first_of_pair(data.item, data.worker))
    by_worker = sparse.csr_array(
        (np.ones(data.n_answers), (data.worker, np.arange(data.n_answers)))
    )
    ticks, asked = by_worker @ (weight * data.label), by_worker @ weight
    rate = ticks.sum(axis=0) / (asked.sum(axis=0) + 1e-9)
    habit = (ticks + FEWEST_TICKS * rate) / (asked + FEWEST_TICKS)
    items = np.flatnonzero(np.diff(data.item[first], prepend=-1))

    def between_workers(values: np.ndarray) -> np.ndarray:
        """By item and tag, the sum of the products of each two workers' values."""
        votes = np.add.reduceat(values, first)
        return (np.add.reduceat(votes, items) ** 2 - np.add.reduceat(votes**2, items)) / 2

    residual = weight * (data.label - habit[data.worker].astype(np.float32))
    products, pairs = between_workers(residual), between_workers(weight).sum(axis=0)
    scale = pairs * (residual**2).sum(axis=0) / (asked.sum(axis=0) + 1e-9) + 1e-9
    correlation = products.sum(axis=0) / scale
    error = np.sqrt((products**2).sum(axis=0) + 1) / scale
    is_random = (correlation < RANDOM_TICKS) & (correlation + 2 * error < 2 * RANDOM_TICKS)
    if (is_random := is_random & (ticks.sum(axis=0) >= FEWEST_TICKS)).any():
        yield Finding(
            "random tags",
            f"Workers agree little more than by chance on {counted(is_random.sum(), 'tag')}: "
            f"{examples(data.tags[is_random])}.",
            "Do not rely on those labels. Define the tag more clearly, or drop it.",
        )


OF_VOTES = (
    identification,
    separate_parts,
    orientation,
    against_the_vote,
    far_from_the_vote,
    unchecked_panel,
    changed_workers,
)
