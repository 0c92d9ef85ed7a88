"""What a program observes: a `Likelihood` with its truth summed out, or plain NumPyro sites."""

import math
import sys
from abc import abstractmethod
from collections.abc import Mapping
from functools import cache, singledispatch
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.primitives import Messenger

from crowdppl.data.base import Data, for_every_container
from crowdppl.numerics.kernels import sum_by

SITE = "responses"

type Trace = Mapping[str, dict[str, Any]]


type Votes = tuple[Array, Array, Array]  # the arguments of `vote_log_prob`, from `Data.votes`


class Held(NamedTuple):
    """The votes that a fold holds out."""

    vote: Array  # (slot,)
    slot: Array  # (answer,) one past the last for the answers of other votes


class Likelihood(dist.Distribution):
    """A distribution over everything observed, whose `log_prob` has one entry an item.

    That bends NumPyro's contract (no batch shape, yet no scalar), so it must stand in no plate.
    The engines and the analyses see a program only through this interface.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        mend_numpyro()
        super().__init__(event_shape=shape, validate_args=False)

    @abstractmethod
    def vote_log_prob(self, value: Array, weight: Array, vote: Array, item: Array) -> Array:
        """Log probability of each vote, given the other answers of its item.

        `weight` is each answer's full weight, held out or not; `vote` numbers the answers' votes,
        and `item` gives each vote's item.
        """

    @abstractmethod
    def probabilities(self, value: Array) -> Array:
        """The posterior of each item's truth."""

    @abstractmethod
    def anchored_log_prob(self, value: Array, beliefs: Array) -> Array:
        """Each item's log joint with its truth held to `beliefs`, for a first fit of the sites."""

    @abstractmethod
    def simulate(self, key: Array) -> tuple[Array, Array]:
        """Draw a truth for each item, and the observations given it."""

    def held_log_prob(self, value: Array, votes: Votes, held: Held) -> Array:
        """`vote_log_prob` of some votes, for which a subclass may have a quicker way."""
        return self.vote_log_prob(value, *votes)[held.vote]

    def draw_truth(self, key: Array, value: Array) -> tuple[Array, Array]:
        """Draw each item's truth given the observations, beside the probabilities of that draw."""
        probabilities = self.probabilities(value)
        return jax.random.categorical(key, jnp.log(probabilities)), probabilities

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        keys = jax.random.split(key, math.prod(sample_shape))
        return jax.vmap(self.simulate)(keys)[1].reshape(self.shape(sample_shape))


class PlainSites(NamedTuple):
    """Sites with `obs=` and an entry an answer, which are independent given the latent sites."""

    data: Any
    sites: list[dict[str, Any]]

    def by_answer(self) -> Array:
        terms = [site["fn"].log_prob(site["value"]) for site in self.sites]
        return sum(x.reshape(len(x), -1).sum(axis=1) for x in terms)

    def log_prob(self, value: Array) -> Array:
        return sum_by(self.data.item, self.data.weight * self.by_answer(), self.data.n_items)

    def vote_log_prob(self, value: Array, weight: Array, vote: Array, group: Array) -> Array:
        return sum_by(vote, weight * self.by_answer(), len(group))

    def held_log_prob(self, value: Array, votes: Votes, held: Held) -> Array:
        return self.vote_log_prob(value, *votes)[held.vote]

    def probabilities(self, value: Array) -> None:
        """Nothing is summed out."""

    def simulate(self, key: Array) -> tuple[None, Array]:
        first = self.sites[0]
        return None, first["fn"].expand(jnp.shape(first["fn"].log_prob(first["value"]))).sample(key)


def observes_answers(site: Mapping[str, Any], data: Data) -> bool:
    """Whether a site is a plain `numpyro.sample(..., obs=)` with an entry an answer."""
    if site["type"] != "sample" or not site["is_observed"] or isinstance(site["fn"], Likelihood):
        return False
    plates = {frame.name.partition("/")[0] for frame in site["cond_indep_stack"]}
    return (
        np.shape(site["value"])[:1] == (data.n_answers,)
        and np.ndim(site["value"]) > site["fn"].event_dim
        and not (site["infer"].get("is_auxiliary") or plates & {"item", "worker"})
    )


class WeighAnswers(Messenger):
    """Scale plain observed sites by the answers' weights, as a `Likelihood` does for itself."""

    def __init__(self, data: Data) -> None:
        self.data = data
        super().__init__()

    def process_message(self, msg: dict) -> None:
        if observes_answers(msg, self.data):
            trailing = np.ndim(msg["value"]) - msg["fn"].event_dim - 1
            weight = self.data.weight.reshape(-1, *[1] * trailing)
            msg["scale"] = weight * (1 if msg["scale"] is None else msg["scale"])


def likelihood_in(trace: Trace, data: Data) -> tuple[Any, Array]:
    """What the program observes, and the observed value. It has no sites if there is nothing."""
    for site in trace.values():
        if isinstance(site.get("fn"), Likelihood):
            return site["fn"], site["value"]
    sites = [x for x in trace.values() if observes_answers(x, data)]
    return PlainSites(data, [x for x in sites if x["value"] is data.label] or sites), data.label


def side_observations(trace: Trace, data: Data) -> Trace:
    """The sites that observe something beside the answers, such as how long each took."""
    likelihood = likelihood_in(trace, data)[0]
    plain = {x["name"] for x in likelihood.sites} if isinstance(likelihood, PlainSites) else set()
    return {
        name: site
        for name, site in trace.items()
        if site.get("is_observed") and name not in plain
        if not (isinstance(site["fn"], Likelihood) or site["infer"].get("is_auxiliary"))
    }


def marginals_in(trace: Trace, data: Data) -> Array | None:
    """Each item's posterior, where the program sums its truth out."""
    likelihood, value = likelihood_in(trace, data)
    return likelihood.probabilities(value)


@singledispatch
def divisible(data: Data) -> Data:
    """The data in a form in which the likelihood reads any part as it would the whole."""
    return data


@for_every_container
def _make_traceable(container: type[Data]) -> None:
    """Make a container a pytree of its declared arrays, without what only reports need."""

    @cache
    def names() -> list[str]:  # a class has no fields yet while it is being defined
        arrays = container.arrays().items()
        return [*(name for name, x in arrays if x.metadata["fill"] is not None), "basis"]

    def flatten(data: Data) -> tuple[list, tuple]:
        return [getattr(data, name) for name in names()], (data.axes, data.repeats)

    def unflatten(static: tuple, arrays: list) -> Data:
        axes, repeats = static
        return container(axes=axes, repeats=repeats, **dict(zip(names(), arrays, strict=True)))

    jax.tree_util.register_pytree_node(container, flatten, unflatten)


def mend_numpyro() -> None:
    """Put back an attribute without which `numpyro.factor`, and so NumPyro's engines, fail.

    ArviZ loads NumPyro lazily. A user who then imports `numpyro.distributions` runs it twice, and
    the second copy lacks its submodule.
    """
    vars(dist).setdefault("distribution", sys.modules["numpyro.distributions.distribution"])
