"""Dawid-Skene in which a set of tags is one class: all the tags at once, or two at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.inference.posterior import Run
from crowdppl.likelihoods.tags import SetResponses
from crowdppl.models.multi_label.program import ConjugateTagProgram, mutual_information

EVERY_SET_UP_TO = 5  # tags
MAX_SETS = 300
MAX_PARTIAL_ENTRIES = 3 * 10**8  # answers x sets squared, where answers skip tags


@dataclass(frozen=True, eq=False, repr=False)
class SetClasses(ConjugateTagProgram):
    """What the two models share. A priori, a worker gets a whole set right three times in five."""

    methods = ("mean-field", "nuts", "svi")
    dims = {"prevalence": "set", "confusion": "answered_set"}

    def program(self, data: TagAnnotations) -> None:
        structure = self.structure(data)
        sets, n_blocks = structure["sets"], len(structure["members"])
        n_sets, size = sets.shape
        differing = sets @ (1 - sets.T) + (1 - sets) @ sets.T
        slip = min(1 - 0.6 ** (1 / size), 0.2)
        likely = (1 - slip) ** (size - differing) * slip**differing
        if n_sets < 2**size:  # a last column takes the answers that are none of the sets
            likely = np.column_stack([likely, 1 - likely.sum(axis=1)])
        with plate("block", n_blocks, dim=-1):
            prevalence = sample("prevalence", dist.Dirichlet(np.ones(n_sets)))
        with (
            plate("worker", data.n_workers, dim=-3),
            plate("block/confusion", n_blocks, dim=-2),
            plate("true_set", n_sets, dim=-1),
        ):
            confusion = sample("confusion", dist.Dirichlet(1 / n_sets + 5 * likely))
        self.observe(data, prevalence=prevalence, confusion=confusion)

    @staticmethod
    def likelihood(data: TagAnnotations, logs: Statistics) -> SetResponses:
        return SetResponses(
            data, logs["members"], logs["sets"], logs["prevalence"], logs["confusion"]
        )


@dataclass(frozen=True, eq=False, repr=False)
class DDS(SetClasses):
    """Dependent Dawid-Skene: each whole set of tags is a class.

        prevalence      ~ Dirichlet(1) over the sets
        confusion[j, s] ~ Dirichlet(1 / sets, plus five answers spread over the sets near s)
        truth[i]        ~ Categorical(prevalence), summed out

    With more than five tags, `sets` are those that occur in an answer, the vote or the gold, and
    there may be at most 300. A reconstruction of Duan, Oyama, Sato and Kurihara (2014).
    """

    name = "d-ds"
    citation = "after Duan et al. (2014)"
    reconstructed = True

    sets: Sequence[Sequence[int]] | None = None  # rows of 0 and 1

    def adapted(self, data: TagAnnotations, run: Run) -> Self:
        if self.sets is not None:
            return self
        sets = every_set(data.n_tags) if data.n_tags <= EVERY_SET_UP_TO else _occurring(data)
        if (
            len(sets) > MAX_SETS
            or data.axes.partial * data.n_answers * len(sets) ** 2 > MAX_PARTIAL_ENTRIES
        ):
            raise InputError(
                f"These answers hold {len(sets):,} different tag sets, too many for d-ds (at most "
                f"{MAX_SETS}, and fewer where answers skip tags). Use p-ds, nd-ds or tag-mixture."
            )
        return replace(self, sets=sets.tolist())

    def structure(self, data: TagAnnotations) -> dict[str, np.ndarray]:
        sets = np.array(self.adapted(data, Run()).sets)
        return {"members": np.arange(data.n_tags)[None], "sets": sets}


@dataclass(frozen=True, eq=False, repr=False)
class PDS(SetClasses):
    """Pairwise Dawid-Skene: `DDS` on each of some disjoint pairs of tags.

    `pairs` holds positions of tags. Left out, it is the matching with the most mutual information
    in the vote; an odd tag stands alone. A reconstruction of Duan et al. (2014).
    """

    name = "p-ds"
    citation = "after Duan et al. (2014)"
    reconstructed = True

    pairs: Sequence[Sequence[int]] | None = None

    def adapted(self, data: TagAnnotations, run: Run) -> Self:
        return (
            self
            if self.pairs is not None
            else replace(self, pairs=best_matching(mutual_information(data)))
        )

    def structure(self, data: TagAnnotations) -> dict[str, np.ndarray]:
        pairs = np.array(self.adapted(data, Run()).pairs, int).reshape(-1, 2)
        alone = np.setdiff1d(np.arange(data.n_tags), pairs)
        if pairs.size + len(alone) != data.n_tags:
            raise InputError(
                f"pairs must use each position from 0 to {data.n_tags - 1} at most once."
            )
        filled = np.column_stack([alone, np.full(len(alone), data.n_tags)])
        return {"members": np.concatenate([pairs, filled]), "sets": every_set(2)}


def every_set(n_tags: int) -> np.ndarray:
    return np.indices([2] * n_tags).reshape(n_tags, -1).T


def _occurring(data: TagAnnotations) -> np.ndarray:
    empty = np.zeros((1, data.n_tags))  # so that there are two sets even if everyone agrees
    parts = data.label[data.weight > 0], data.vote_shares() > 0.5, empty, empty + 1
    return np.unique(np.concatenate(parts).astype(np.int8), axis=0).astype(int)


def best_matching(gain: np.ndarray) -> list[list[int]]:
    """As many disjoint pairs as there can be, with the largest total gain."""
    import networkx

    graph = networkx.from_numpy_array(np.triu(1 + gain, k=1))
    return sorted(map(sorted, networkx.max_weight_matching(graph, maxcardinality=True)))
