"""Dawid-Skene along a tree of dependent tags."""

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
from crowdppl.likelihoods.tags import TreeResponses
from crowdppl.models.multi_label.program import TICK_PRIOR, ConjugateTagProgram, mutual_information


@dataclass(frozen=True, eq=False, repr=False)
class NDDS(ConjugateTagProgram):
    """Network-dependent Dawid-Skene: each tag, and each judgement of it, depends on a parent tag.

        tag_rate[l, p]        ~ Dirichlet(1)        given the parent's truth p
        confusion[j, l, p, z] ~ Dirichlet(4 on z, 1.01 otherwise)
        truth[i, l]           ~ tag_rate[l, truth[i, parents[l]]], summed out along the tree

    `parents` holds each tag's parent's position, or -1. Left out, it is the Chow-Liu tree of the
    vote. A reconstruction of Duan et al. (2014), who learn a general Bayesian network.
    """

    name = "nd-ds"
    citation = "after Duan et al. (2014)"
    reconstructed = True
    dims = {"tag_rate": "class", "confusion": "response"}

    parents: Sequence[int] | None = None

    def program(self, data: TagAnnotations) -> None:
        with plate("tag", data.n_tags, dim=-2), plate("parent", 2, dim=-1):
            rate = sample("tag_rate", dist.Dirichlet(np.ones(2)))
        workers, tags = (
            plate("worker", data.n_workers, dim=-4),
            plate("tag/confusion", data.n_tags, dim=-3),
        )
        with workers, tags, plate("parent/confusion", 2, dim=-2), plate("true_class", 2, dim=-1):
            confusion = sample("confusion", dist.Dirichlet(TICK_PRIOR))
        self.observe(data, tag_rate=rate, confusion=confusion)

    @staticmethod
    def likelihood(data: TagAnnotations, logs: Statistics) -> TreeResponses:
        return TreeResponses(
            data, logs["parent"], logs["order"], logs["tag_rate"], logs["confusion"]
        )

    def adapted(self, data: TagAnnotations, run: Run) -> Self:
        if self.parents is not None:
            return self
        from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

        information = mutual_information(data)
        tree = minimum_spanning_tree(np.triu(1 + information.max() - information, k=1))
        # The root has the most mutual information in all, so the order of the tags does not matter.
        _, parents = breadth_first_order(tree, information.sum(axis=0).argmax(), directed=False)
        return replace(self, parents=parents.clip(-1).tolist())

    def structure(self, data: TagAnnotations) -> dict[str, np.ndarray]:
        parents = np.array(self.adapted(data, Run()).parents, int)
        ancestor, depth = parents, np.zeros(data.n_tags, int)
        valid = (
            parents.shape == (data.n_tags,) and ((parents >= -1) & (parents < data.n_tags)).all()
        )
        for _ in range(data.n_tags if valid else 0):
            ancestor, depth = np.where(ancestor < 0, -1, parents[ancestor]), depth + (ancestor >= 0)
        if not valid or (ancestor >= 0).any():
            raise InputError(
                f"parents needs {data.n_tags} positions of tags, or -1, without a cycle."
            )
        return {"parent": np.where(parents < 0, data.n_tags, parents), "order": np.argsort(-depth)}
