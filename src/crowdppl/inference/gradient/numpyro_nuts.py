"""NumPyro's own NUTS, for programs with discrete sites and for its rarer settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer import NUTS, DiscreteHMCGibbs
from numpyro.infer.util import ParamInfo

from crowdppl.data.base import Data
from crowdppl.inference.chains import Origin, Schedule, sample_chains
from crowdppl.inference.programs.density import Weighted, log_density, unconstrain
from crowdppl.inference.programs.resizing import unnamed
from crowdppl.inference.programs.tracing import (
    Program,
    Unconstrained,
    Values,
    kept_values,
    sites_of,
    trace_at,
)
from crowdppl.likelihoods.base import marginals_in
from crowdppl.numerics.compiling import compiled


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


@compiled(static=0)
def _first_state(kernel: Kernel, key: Array, values: Values, jitter: float, data: Data) -> Any:
    held = {name: values[name] for name in kernel.discrete}
    free = {name: x for name, x in values.items() if name not in held}
    flat, unravel = ravel_pytree(unconstrain(kernel.program, free, held, data))
    key, noise_key = jax.random.split(key)
    position = unravel(flat + jitter * jax.random.uniform(noise_key, flat.shape, minval=-1))
    return kernel.build(key, ParamInfo(position | held, None, None), data)[1]


def sample_from(
    program: Program,
    data: Data,
    origin: Origin,
    schedule: Schedule,
    settings: Mapping[str, Any],
    progress: bool | None,
) -> tuple[Any, Any]:
    discrete = frozenset(name for name, x in sites_of(program, data).items() if x.discrete)
    plain = jax.tree.map(lambda x: x.tolist() if hasattr(x, "tolist") else x, settings)
    kernel = Kernel(program, schedule.warmup, discrete, repr(plain), settings)
    data = jax.device_put(unnamed(data, program.free_axes(data)))
    states = [_first_state(kernel, key, x, origin.jitter, data) for key, x in origin.by_chain()]
    return sample_chains(kernel, states, data, schedule, progress)
