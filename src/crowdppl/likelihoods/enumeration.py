"""Summing out a program's own discrete sites by item, which NumPyro's mark asks for.

Items are independent given the other sites, so one run of the program with every item at a value
gives each item's likelihood at that value. The values then become hidden states of `Responses`.
"""

from collections.abc import Callable, Mapping
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro import handlers
from numpyro.distributions import Distribution, constraints
from numpyro.primitives import Messenger

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError, examples
from crowdppl.likelihoods.base import SITE, Likelihood, observes_answers
from crowdppl.likelihoods.classes import Responses
from crowdppl.truth.base import TRUTH


def count_values(name: str, prior: Distribution) -> int:
    """How many values a discrete site has, which must count from 0."""
    with jax.ensure_compile_time_eval():
        values = np.ravel(prior.enumerate_support(False)) if prior.has_enumerate_support else [-1]
    if values[0] != 0:
        raise InputError(
            f"The discrete site {name!r} must have a few values that count from 0. Draw it "
            "from a Categorical, and index an array of your own values with that."
        )
    return len(values)


def chances(prior: Distribution, by_value: Array) -> Array:
    """A discrete site's summary: the probability of each value, or of a Bernoulli's 1."""
    return by_value[..., 1] if prior.support is constraints.boolean else by_value


class _Held(Messenger):
    """Hold each marked site at one code, and hide it and what then observes the answers."""

    def __init__(self, program: Callable, data: Annotations, codes: Mapping[str, Array]) -> None:
        self.data, self.codes = data, codes
        self.priors: dict[str, Distribution] = {}
        self.observed: list[Distribution] = []
        self.others: dict[str, dict] = {}
        super().__init__(program)

    def process_message(self, msg: dict) -> None:
        if msg["type"] not in {"sample", "param", "deterministic"}:
            return
        if msg["type"] == "sample" and self._is_marked(msg):
            self.priors[msg["name"]] = msg["fn"]
            msg.update(value=jnp.full(msg["fn"].shape(), self.codes.get(msg["name"], 0)), stop=True)
        elif self.priors and (
            isinstance(msg.get("fn"), Likelihood) or observes_answers(msg, self.data)
        ):
            self.observed.append(msg["fn"])
            msg.update(value=jnp.zeros(self.data.n_answers, int), stop=True)
        else:
            self.others[msg["name"]] = msg  # whose value an outer handler has yet to set

    def _is_marked(self, msg: dict) -> bool:
        return (
            msg["infer"].get("enumerate") == "parallel"
            and not msg["is_observed"]
            and [frame.name for frame in msg["cond_indep_stack"]] == ["item"]
            and msg["fn"].shape() == (self.data.n_items,)
        )

    def responses(self) -> Responses:
        """The likelihood, with the held sites' priors in its prevalence."""
        codes = {name: self.codes.get(name, 0) for name in self.priors}
        terms = [x.log_prob(codes[name]) for name, x in self.priors.items()]
        log_prior = jnp.stack(terms, axis=1).sum(axis=1, keepdims=True)
        match self.observed:
            case [Responses() as x]:
                log_prevalence = log_prior + x.log_prevalence
                return Responses(self.data, log_prevalence, x.log_rows, x.readout, None)
            case [plain] if TRUTH in codes and plain.shape() == (self.data.n_answers,):
                readout = jax.nn.one_hot(codes[TRUTH], self.data.n_classes)[None]
                return Responses(
                    self.data, log_prior, lambda x: plain.log_prob(x)[:, None], readout, None
                )
        raise InputError(
            f"A model that enumerates {examples(self.priors)} must call cp.observe once; or else "
            "enumerate a site named 'truth', and observe data.label in one numpyro.sample."
        )

    def rest(self) -> list[Array]:
        """All that the other sites amount to."""
        return [
            x["fn"].log_prob(x["value"]) if x["type"] == "sample" else x["value"]
            for x in self.others.values()
        ]


def run_enumerated(program: Callable[[Annotations], None], data: Annotations) -> None:
    """Run a program with its marked sites summed out, and record their posteriors by item."""
    first = _Held(program, data, {})
    first(data)
    if not first.priors:
        return
    sizes = {name: count_values(name, prior) for name, prior in first.priors.items()}
    if sizes.get(TRUTH, data.n_classes) != data.n_classes:
        raise InputError(f"'truth' needs a value for each of the {data.n_classes} classes.")
    n_states = len(first.responses().readout)
    grid = dict(zip(sizes, np.array([*product(*map(range, sizes.values()))]).T, strict=True))
    values = {name: x["value"] for name, x in first.others.items() if x["type"] != "deterministic"}

    def at_each[Result](read: Callable[[_Held], Result], out_axes: int | None) -> Result:
        def run(codes: Mapping[str, Array]) -> Result:
            held = _Held(program, data, codes)
            handlers.block(handlers.substitute(held, values))(data)
            return read(held)

        return jax.vmap(run, out_axes=out_axes)(grid)

    def log_rows(label: Array) -> Array:
        return at_each(lambda x: x.responses().log_rows(label), 1).reshape(data.n_answers, -1)

    try:
        at_each(_Held.rest, None)  # vmap refuses None for an output that depends on its input
    except ValueError as error:
        raise InputError(
            f"Only the answers may depend on {examples(sizes)} if it is to be summed out. Remove "
            "infer=, and NUTS takes Gibbs steps for it."
        ) from error
    log_prevalence = at_each(lambda x: x.responses().log_prevalence, 1).reshape(data.n_items, -1)
    readout = at_each(lambda x: x.responses().readout, 0).reshape(-1, data.n_classes)
    responses = Responses(data, log_prevalence, log_rows, readout, None)
    joint = jax.nn.softmax(responses.log_joint(numpyro.sample(SITE, responses, obs=data.label)))
    for name in sorted(sizes.keys() - {TRUTH}):
        by_value = joint @ np.eye(sizes[name])[grid[name].repeat(n_states)]
        numpyro.deterministic(name, chances(first.priors[name], by_value))
