"""NumPyro's No-U-Turn sampler, a chain to a core."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer import NUTS, DiscreteHMCGibbs
from numpyro.infer.util import ParamInfo

from crowdppl.data.base import Data
from crowdppl.errors import InputError, choices
from crowdppl.inference.chains import sample_chains
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.density import Weighted, log_density, unconstrain
from crowdppl.inference.programs.draws import flatten_chains
from crowdppl.inference.programs.resizing import unnamed
from crowdppl.inference.programs.tracing import (
    ANY_KEY,
    Program,
    Unconstrained,
    Values,
    kept_values,
    trace_at,
)
from crowdppl.likelihoods.base import marginals_in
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
    settings: Mapping[str, Any]

    def __hash__(self) -> int:
        return hash((self.program, self.warmup, self.description))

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


def _require_codes(program: Program, data: Data, start: Values, discrete: frozenset[str]) -> None:
    """NumPyro's Gibbs steps try the values from 0 to one less than their number."""
    trace = trace_at(program, data, start, ANY_KEY)
    for name in sorted(discrete):
        prior = trace[name]["fn"]
        if not prior.has_enumerate_support or np.min(prior.enumerate_support(False)) != 0:
            raise InputError(
                f"The discrete site {name!r} must have a few values that count from 0. Draw it "
                "from a Categorical, and index an array of your own values with that."
            )


def sample(
    program: Program,
    data: Data,
    run: Run,
    *,
    draws: int = 1000,
    warmup: int = 500,
    chains: int = 4,
    thin: int = 1,
    **settings: Any,
) -> Posterior:
    """`settings` go to `numpyro.infer.NUTS`. Chains start apart, unless `run` has values."""
    for name in settings.keys() - SETTINGS:
        known = ["draws", "warmup", "chains", "thin", *sorted(SETTINGS)]
        raise InputError(f"NUTS has no option {name!r}. {choices(name, known)}")
    if not (start := program.starting_values(data, run)):
        raise InputError("Every site of this model is fixed, so there is nothing to sample.")
    discrete = frozenset(name for name, x in start.items() if x.dtype.kind in "iu")
    if discrete:
        _require_codes(program, data, start, discrete)
    kernel = Kernel(program, warmup, discrete, repr(settings), settings)
    data = jax.device_put(unnamed(data, program.free_axes(data)))
    jitter = 0.0 if run.values else JITTER
    states = [
        _first_state(kernel, key, start, jitter, data) for key in chain_keys(run.seed, chains)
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
    return Posterior(probabilities, means, values, stats, n_iter=draws)
