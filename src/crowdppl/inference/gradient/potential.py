"""A program's density and its gradient, for engines that take their steps in NumPy.

It is compiled once, and then serves the search for a start, L-BFGS, SVI, and the draws of SVI.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef

from crowdppl.data.base import Data
from crowdppl.inference.programs.density import (
    Anchor,
    Layout,
    Padding,
    Weighted,
    log_terms,
    unconstrain,
    widths,
)
from crowdppl.inference.programs.tracing import Program, Unconstrained, Values, kept_values
from crowdppl.likelihoods.base import marginals_in
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.kernels import COMPILER_OPTIONS
from crowdppl.numerics.loop import as_arrays
from crowdppl.numerics.padding import pad


class Point(NamedTuple):
    """All that one compiled function says of a position, since a second would cost a compile."""

    terms: Array  # of the log density, whose sum in float32 is too coarse
    values: Values
    probabilities: Array | None  # of a summed-out truth


@compiled(static=(0, 1), options=COMPILER_OPTIONS)
def _gradient(
    program: Program, layout: Layout, position: Array, held: Values, part: Weighted, anchor: Anchor
) -> tuple[Array, Point]:
    def potential(position: Array) -> tuple[Array, Point]:
        by_site, trace = log_terms(program, layout.split(position), held, part, anchor)
        terms = jnp.concatenate([jnp.ravel(term) for term in by_site.values()])
        return -terms.sum(), Point(terms, kept_values(trace), marginals_in(trace, part.data))

    return jax.grad(potential, has_aux=True)(position)


@lru_cache(maxsize=64)
def _first_seen(tree: PyTreeDef) -> PyTreeDef:
    """Each call compares the data's names with the compiled code's, unless they are one object."""
    return tree


class Potential:
    """The negative log density over one unconstrained vector, which has no entries for padding.

    Discrete sites are held as `given`, which only suits a search for starting values. `beliefs`
    are those to which an anchor can hold a summed-out truth.
    """

    def __init__(
        self, program: Program, data: Data, given: Values, beliefs: np.ndarray | None
    ) -> None:
        self.program, self.padding = program, Padding(program, data, program.free_axes(data))
        leaves, tree = jax.tree.flatten(jax.device_put(self.padding.part))
        self.part, sites = _first_seen(tree).unflatten(leaves), self.padding.sites
        guesses = widths(sites, data)
        self.layout = Layout.of(guesses)
        self.widths = self.layout.joined(guesses)
        discrete = {name: np.zeros(x.shape, int) for name, x in sites.items() if x.discrete}
        self.held = self.padding.lengthened({x: given.get(x, discrete[x]) for x in discrete})
        if beliefs is not None:
            beliefs = pad(beliefs.astype(float), self.part.data.n_items)
        self.anchored, self.summed_out = as_arrays(((beliefs, 1.0), (beliefs, 0.0)))

        # Which entry each of the padded vector copies, and where the real ones lie in that.
        sources = self.padding.lengthened(self.layout.split(np.arange(len(self.widths))))
        self._padded = Layout.of(sources)
        self._sources = self._padded.joined(sources).astype(int)
        places = self.padding.trimmed(self._padded.split(np.arange(len(self._sources))))
        self._places = self.layout.joined(places).astype(int)
        self._gradient: Callable | None = None

    def unconstrained(self, given: Values) -> np.ndarray:
        """The position of the continuous sites among `given`, with the others at 0."""
        position = self.layout.split(np.zeros(len(self.widths)))
        if given := {name: x for name, x in given.items() if name in position}:
            zeros = {name: Unconstrained(x) for name, x in position.items()}
            given, zeros = map(self.padding.lengthened, (given, zeros))
            found = unconstrain(self.program, given, zeros | self.held, self.part.data)
            position |= self.padding.trimmed(jax.device_get(found))
        return self.layout.joined(position)

    def point(self, position: np.ndarray, anchor: Anchor) -> tuple[Array, Point]:
        """With padding, and without waiting for the result."""
        padded = position[self._sources].astype(self.summed_out[1].dtype, copy=False)
        arguments = self.program, self._padded, padded, self.held, self.part, anchor
        self._gradient = self._gradient or _gradient.suited_to(*arguments)
        return self._gradient(*arguments)

    def at(self, position: np.ndarray, anchor: Anchor) -> tuple[float, np.ndarray, Point]:
        gradient, point = self.point(position, anchor)
        return -np.asarray(point.terms).sum(dtype=float), np.asarray(gradient)[self._places], point
