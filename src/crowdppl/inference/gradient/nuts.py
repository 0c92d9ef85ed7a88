"""NumPyro's No-U-Turn sampler, a chain to a core."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer import NUTS, DiscreteHMCGibbs
from numpyro.infer.util import ParamInfo

from crowdppl.data.base import Data
from crowdppl.errors import InputError, choices
from crowdppl.inference.chains import frequencies, sample_chains
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.density import Weighted, log_density, unconstrain
from crowdppl.inference.programs.draws import flatten_chains
from crowdppl.inference.programs.resizing import unnamed
from crowdppl.inference.programs.tracing import (
    Program,
    Unconstrained,
    Values,
    given_values,
    kept_values,
    sites_of,
    trace_at,
)
from crowdppl.likelihoods.base import marginals_in
from crowdppl.likelihoods.enumeration import chances, count_values
from crowdppl.numerics.loop import chain_keys

SETTINGS = set(inspect.signature(NUTS).parameters) - {"model", "potential_fn", "init_strategy"}
JITTER = 0.5  # enough for R-hat to see a chain that is stuck, too little to swap classes


@dataclass(frozen=True)
class Kernel:
    """NUTS for one program. Discrete sites, if it has any, take Gibbs steps in between."""

    program: Program
    warmup: int
    discrete: frozenset[str]
    description: str  # stands for `settings` in jit's cache, since they need not hash
    settings: Mapping[str, Any] = field(compare=False)

    def build(self, key: Array, start: ParamInfo, data: Data) -> tuple[Any, Any]:
        """NumPyro's kernel only works after its `init`, whose state XLA drops if unused."""
        if self.discrete:
            # A site that is marked for enumeration takes Gibbs steps too, to the same posterior.
            program = handlers.infer_config(self.program, lambda _: {"enumerate": None})
            kernel = DiscreteHMCGibbs(NUTS(program, **self.settings), modified=True)
            return kernel, kernel.init(key, self.warmup, dict(start.z), (data,), {})

        # Given the program itself, `init` would trace it and its gradient several times over.
        def potential(position: Values) -> Array:
            return -log_density(self.program, position, Weighted(data))

        settings = dict(self.settings)
        if isinstance(dense := settings.get("dense_mass", False), bool):  # one block of all sites
            settings["dense_mass"] = [tuple(sorted(start.z))] * dense
        kernel = NUTS(potential_fn=potential, **settings)
        return kernel, kernel.init(key, self.warmup, start)

    def step(self, state: Any, data: Data) -> Any:
        hmc = state.hmc_state if self.discrete else state
        start = ParamInfo(state.z, hmc.potential_energy, hmc.z_grad)
        return self.build(state.rng_key, start, data)[0].sample(state, (data,), {})

    def record(self, state: Any, data: Data) -> tuple[tuple[dict, dict], Array | None]:
        values = {
            name: x if name in self.discrete else Unconstrained(x) for name, x in state.z.items()
        }
        trace = trace_at(self.program, data, values, state.rng_key)
        hmc = state.hmc_state if self.discrete else state
        stats = {
            "diverging": hmc.diverging,
            "lp": -hmc.potential_energy,
            "energy": hmc.energy,
            "n_steps": hmc.num_steps,
            "acceptance_rate": hmc.accept_prob,
            "step_size": hmc.adapt_state.step_size,
        }
        return (kept_values(trace), stats), marginals_in(trace, data)


@partial(jax.jit, static_argnums=0)
def _first_state(kernel: Kernel, key: Array, values: Values, jitter: float, data: Data) -> Any:
    held = {name: values[name] for name in kernel.discrete}
    free = {name: x for name, x in values.items() if name not in held}
    flat, unravel = ravel_pytree(unconstrain(kernel.program, free, held, data))
    key, noise_key = jax.random.split(key)
    position = unravel(flat + jitter * jax.random.uniform(noise_key, flat.shape, minval=-1))
    return kernel.build(key, ParamInfo(position | held, None, None), data)[1]


@partial(jax.jit, static_argnums=(0, 1))
def _by_strategy(program: Program, strategy: Callable, key: Array, data: Data) -> Values:
    """The latent sites' values under one of NumPyro's `init_to_*` functions."""
    run = handlers.substitute(handlers.seed(program, key), substitute_fn=strategy)
    trace = handlers.trace(run).get_trace(data)
    return {name: x for name, x in kept_values(trace).items() if trace[name]["type"] == "sample"}


def _starts(
    program: Program, data: Data, run: Run, strategy: Callable | None, chains: int
) -> list[Values]:
    if strategy is None:
        return [program.starting_values(data, run)] * chains
    if not callable(strategy):
        raise InputError(
            f"init_strategy takes a function such as init_to_median, not {strategy!r}."
        )
    # As in NumPyro, `init_to_median` stands for `init_to_median()`.
    strategy = strategy if isinstance(strategy, partial) else strategy()
    given, keys = (
        given_values(sites_of(program, data), run.values),
        chain_keys(run.seed, 2 * chains),
    )
    return [_by_strategy(program, strategy, key, data) | given for key in keys[chains:]]


def sample(
    program: Program,
    data: Data,
    run: Run,
    *,
    draws: int = 1000,
    warmup: int = 500,
    chains: int = 4,
    thin: int = 1,
    init_strategy: Callable | None = None,
    **settings: Any,
) -> Posterior:
    """`settings` go to `numpyro.infer.NUTS`.

    Chains start apart, near the vote, unless `run` has values or there is an `init_strategy`.
    """
    for name in settings.keys() - SETTINGS:
        known = ["draws", "warmup", "chains", "thin", "init_strategy", *sorted(SETTINGS)]
        raise InputError(f"NUTS has no option {name!r}. {choices(name, known)}")
    starts = _starts(program, data, run, init_strategy, chains)
    if not starts[0]:
        raise InputError("Every site of this model is fixed, so there is nothing to sample.")
    discrete = {name: x.prior for name, x in sites_of(program, data).items() if x.discrete}
    sizes = {name: count_values(name, prior) for name, prior in discrete.items()}
    plain = jax.tree.map(lambda x: x.tolist() if hasattr(x, "tolist") else x, settings)
    kernel = Kernel(program, warmup, frozenset(discrete), repr(plain), settings)
    data = jax.device_put(unnamed(data, program.free_axes(data)))
    jitter = 0.0 if run.values or init_strategy else JITTER
    states = [
        _first_state(kernel, key, start, jitter, data)
        for key, start in zip(chain_keys(run.seed, chains), starts, strict=True)
    ]
    (values, stats), probabilities = sample_chains(
        kernel,
        states,
        data,
        warmup=warmup,
        draws=draws,
        thin=thin,
        progress=run.progress,
    )
    means = {name: x.mean(0, float) for name, x in flatten_chains(values).items()}
    for name, prior in discrete.items():
        means[name] = chances(prior, frequencies(values[name], sizes[name]))
    return Posterior(probabilities, means, values, stats, n_iter=draws)
