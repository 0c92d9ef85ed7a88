"""The default for spans: a chain where it can be trusted, and else a vote in parts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from crowdppl.data.codes import totals
from crowdppl.data.spans import Runs, Spans, type_of
from crowdppl.inference.posterior import Learned, Posterior, Run
from crowdppl.models.base import Wrapper
from crowdppl.models.span.bsc import BSC
from crowdppl.models.span.chain import MOST_PARAMETERS, ChainProgram, with_unseen
from crowdppl.models.span.hmm_crowd import HMMCrowd
from crowdppl.models.span.token_vote import vote_shares
from crowdppl.numerics.patterns import Patterns
from crowdppl.truth.spans import candidates, joined

if TYPE_CHECKING:
    from crowdppl.inference.programs.draws import Draws

CHAIN_SHARE = 0.7  # at most
SHARED_ERRORS = 0.08  # the least chance that a span is wrong although all its workers agree
RULE_PRECISION = 0.85
THRESHOLD = 0.35  # F1 is highest where spans are kept down to a probability of half the F1
POOLED_SPANS = 10  # how many spans the crowd's table is worth in each worker's
SWEEPS = 25  # of Dawid-Skene, which takes that many to learn how much workers miss
MOST_SEQUENTIAL = 2 * 10**6  # parameters of BSC, past which its tables are nearly empty


@dataclass(frozen=True, eq=False)
class Coverage(Learned):
    """Dawid-Skene on the tokens' types, `O` first, and what decides how far the chain counts."""

    prevalence: np.ndarray  # (type,)
    confusion: np.ndarray  # (worker, given type, true type)
    sharpness: float  # how often a worker who marks a token where another begins begins there too
    chain_share: float


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedSpans(Wrapper[Spans]):
    """A mixture of BSC and a vote that asks three things of a span: is it there, and each edge.

    Whether tokens lie in a span of a type is Dawid-Skene with pooled tables. An edge is voted on by
    the workers who marked the span. The chain counts for more, the sharper the edges are and the
    more spans each worker marked. Spans are taken in order of probability, unless they overlap.

    Where `O` is silence, each rule that fires is independent evidence, and a span that another
    rule extends is the less likely. Draws, ArviZ and `cp.compare` are of the chain.
    """

    name = "calibrated-spans"
    task = "span"
    citation = "crowdppl"
    is_generative = True
    methods = ("mean-field", "nuts", "lbfgs")

    chain: ChainProgram | None = None  # left out, BSC unless its tables would be huge

    @property
    def inner(self) -> ChainProgram:
        return self.chain or BSC()

    def refusal(self, data: Spans) -> str | None:
        if (size := data.n_workers * (data.n_types + 1) ** 2) > MOST_PARAMETERS:
            return (
                f"These workers and types need {size:,} parameters, and the limit is "
                f"{MOST_PARAMETERS:,}. Use token-vote, or pick some types."
            )
        return None

    def adapted(self, data: Spans, run: Run) -> "CalibratedSpans":
        is_small = data.n_workers * data.n_tags**2 * (data.n_types + 2) <= MOST_SEQUENTIAL
        return replace(self, chain=self.chain or (BSC(diagonal=1.0) if is_small else HMMCrowd()))

    def fit(self, data: Spans, method: str, run: Run, **options: Any) -> Posterior:
        posterior = self.inner.fit(data, method, run, **options)
        return replace(posterior, learned=_coverage(data))

    def draws(
        self, posterior: Posterior, data: Spans, seed: int = 0, most: int | None = None
    ) -> "Draws":
        """Without their source: how near they are to the chain's posterior is not the result's."""
        draws = self.inner.draws(posterior, data, seed, most)
        return replace(draws, source=Posterior())  # type: ignore[type-var]

    def predict(self, posterior: Posterior, data: Spans, new: Spans) -> np.ndarray:
        logs, learned = self.inner.fitted_logs(posterior, new.n_workers), posterior.found(Coverage)
        learned = replace(learned, confusion=with_unseen(learned.confusion, new.n_workers))

        def believe(part: Spans) -> np.ndarray:
            if part.is_silence:
                beliefs, spans = candidates(part, part.spans_in(_union(part)))
                beliefs["probability"], is_there = _by_rules(part, spans)
            else:
                (beliefs, spans), share = self.inner.believe(logs, part), learned.chain_share
                voted, covered = _by_vote(part, spans, learned)
                mixed = share * beliefs["probability"] + (1 - share) * voted
                # Where edges are loose, no exact span is likely, and what counts is to cover it.
                is_there = covered + learned.sharpness**2 * (mixed - covered)
                beliefs["probability"] = (1 - _shared_errors(learned)[spans.type - 1]) * mixed
            beliefs["is_chosen"] = _likeliest(
                part, spans, beliefs["probability"], is_there > THRESHOLD
            )
            return beliefs

        return joined([(part, believe(part)) for part in new.parts()])

    def findings(self, posterior: Posterior, data: Spans) -> list[str]:
        if data.is_silence:
            return [f"O is silence, and a lone rule is taken to be {RULE_PRECISION:.0%} precise."]
        learned = posterior.found(Coverage)
        return [
            f"Workers who overlap share {learned.sharpness:.0%} of their edges. By that and their "
            f"numbers of spans, {self.inner.name} has {learned.chain_share:.0%} of the weight."
        ]


def _by_type(data: Spans) -> Patterns:
    """The answers as (pattern, worker and given type)."""
    cell = data.worker * (data.n_types + 1) + type_of(data.label)
    shape = data.n_tokens, data.n_workers * (data.n_types + 1)
    return Patterns.of(sparse.csr_array((data.weight, (data.token, cell)), shape), data.gold)


def _types(patterns: Patterns, prevalence: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """As (pattern, true type), from the answers `_by_type`."""
    logs, gold = patterns.answers @ np.log(confusion).reshape(-1, len(prevalence)), patterns.gold
    # Short rows reduce faster by column.
    beliefs = softmax(np.asfortranarray(logs) + np.log(prevalence), axis=1)
    beliefs[gold >= 0] = np.eye(len(prevalence))[type_of(gold[gold >= 0])]
    return beliefs


def _coverage(data: Spans) -> Coverage:
    n, (spans, answer) = data.n_types + 1, data.marks()
    weight, parts = data.weight[answer], [_by_type(x) for x in data.parts()]
    pooling = POOLED_SPANS * (weight @ (spans.stop - spans.first) + 1) / (weight.sum() + 1)

    def tables_from(beliefs: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        counts, prevalence = np.zeros((data.n_workers, n, n)), np.ones(n)
        for patterns, own in zip(parts, beliefs, strict=True):
            expected = own * patterns.count[:, None]
            counts += (patterns.answers.T @ expected).reshape(counts.shape)
            prevalence += expected.sum(axis=0)
        crowd = counts.sum(axis=0) + np.eye(n) + 1 / n
        counts += pooling * crowd / crowd.sum(axis=0)
        return prevalence / prevalence.sum(), counts / counts.sum(axis=1, keepdims=True)

    by_type = np.eye(n)[type_of(np.arange(data.n_tags))]
    tables = tables_from(
        vote_shares(x)[y.example] @ by_type for x, y in zip(data.parts(), parts, strict=True)
    )
    for _ in range(SWEEPS):
        tables = tables_from(_types(patterns, *tables) for patterns in parts)
    begin = totals(spans.first, data.n_tokens, weight)[spans.first] - weight
    mark = totals(data.token, data.n_tokens, data.weight * (data.label > 0))[spans.first] - weight
    sharpness = (weight @ begin + 4) / (weight @ mark + 5)
    by_worker = totals(data.worker[answer], data.n_workers, weight)
    per_cell = by_worker @ by_worker / max(by_worker.sum(), 1) / data.n_tags**2
    return Coverage(*tables, sharpness, CHAIN_SHARE * sharpness**4 * per_cell / (per_cell + 2))


def _shared_errors(learned: Coverage) -> np.ndarray:
    """By type. One that workers often give wrongly is also more often wrong where they agree."""
    given = (learned.confusion.sum(axis=0) * learned.prevalence)[1:]
    wrong = given.sum(axis=1) - given.diagonal(1)
    relative = wrong / given.sum(axis=1) / (wrong.sum() / given.sum())
    return SHARED_ERRORS * relative.clip(1, 2) ** 2


def _by_vote(data: Spans, spans: Runs, learned: Coverage) -> tuple[np.ndarray, np.ndarray]:
    """Each span's probability, and the share of it that is expected to lie in some span."""
    patterns, (tokens, tags) = _by_type(data), spans.covered()
    types = _types(patterns, learned.prevalence, learned.confusion)
    pattern = patterns.of_token[tokens]
    marked = learned.confusion[:, 1:].sum(axis=1) * learned.prevalence
    precision = 1 - marked[:, 0] / marked.sum(axis=1)
    weight = data.weight * (precision / precision.mean())[data.worker]
    (own, answer), size = data.marks(), data.n_tokens + 1
    voters = spans.reduce(np.maximum, totals(data.token, size, weight * (data.label > 0))[tokens])
    probability = spans.mean(types[pattern, type_of(tags)])
    for edge, given in [(spans.first, own.first), (spans.stop, own.stop)]:
        votes = totals(given, size, weight[answer])[edge]
        # Votes count squared. Those against are taken to be scattered, as is an unmarked edge.
        rivals = (voters - votes).clip(0) + (1 / learned.sharpness - 1) / 2
        probability *= votes**2 / (votes**2 + rivals)
    return probability, 1 - spans.mean(types[pattern, 0])


def _union(data: Spans) -> np.ndarray:
    """The tags of the spans that overlapping spans of one type make together."""
    votes = data.tally(data.label, data.n_tags)
    kind = (votes[:, 1::2] + votes[:, 2::2]).argmax(axis=1) + 1
    return votes[:, 1:].any(axis=1) * (2 * kind - (votes[np.arange(len(kind)), 2 * kind] == 0))


def _by_rules(data: Spans, spans: Runs) -> tuple[np.ndarray, np.ndarray]:
    """Each span's probability, and the chance that there is a span of some type."""
    votes, (tokens, tags) = data.tally(data.label, data.n_tags), spans.covered()
    fired, inner = votes[:, 1:].sum(axis=1) + 1e-12, np.append(votes[:, 2::2].sum(axis=1), 0)
    of_type = votes[tokens, 2 * type_of(tags) - 1] + votes[tokens, 2 * type_of(tags)]
    is_there = spans.mean(1 - (1 - RULE_PRECISION) ** fired[tokens])
    is_whole = (1 - RULE_PRECISION) ** (inner[spans.first] + inner[spans.stop])
    return is_there * is_whole * spans.mean(of_type / fired[tokens]), is_there * is_whole


def _likeliest(
    data: Spans, spans: Runs, probability: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """Mark the allowed spans that no likelier one overlaps. Of equals, the longer comes first."""
    order = np.lexsort((spans.first - spans.stop, -probability.round(6)))
    order = order[allowed[order]]
    is_chosen, taken = np.zeros(len(allowed), bool), bytearray(data.n_tokens)
    columns = order, spans.first[order], spans.stop[order]
    for at, first, stop in zip(*(x.tolist() for x in columns), strict=True):
        if taken.find(1, first, stop) < 0:
            is_chosen[at], taken[first:stop] = True, b"\1" * (stop - first)
    return is_chosen
