"""A program's chances for new pairs."""

from dataclasses import replace
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.codes import MISSING
from crowdppl.data.comparisons import Comparisons
from crowdppl.inference.posterior import SUMMARY_DRAWS
from crowdppl.inference.programs.draws import AtDraw, ProgramDraws
from crowdppl.numerics.padding import with_headroom


def chances(draws: ProgramDraws, new: Comparisons) -> np.ndarray:
    """The mean chance of each outcome of pairs that are aligned to the fitted data."""
    rows = np.arange(with_headroom(new.n_answers)) % new.n_answers  # similar sizes share code
    repeat = max(SUMMARY_DRAWS // len(draws), 1)
    blocks = replace(draws, data=new.take(rows)).blocks(_chances, repeat=repeat)
    total = reduce(np.add, (block.sum(axis=0, dtype=float) for block in blocks))[: new.n_answers]
    return total / total.sum(axis=1, keepdims=True)


def _chances(draw: AtDraw, key: Array) -> Array:
    """A fitted worker, prompt or couple, drawn at random, stands in for each that is unseen."""
    data = draw.data
    assert isinstance(data, Comparisons)
    keys = iter(jax.random.split(key, 2 + len(data.couple)))

    def filled(codes: np.ndarray, size: int) -> Array:
        stand_in = jax.random.randint(next(keys), codes.shape[1:], 0, size)
        return jnp.where(codes == MISSING, stand_in, codes)

    known: dict = {
        "worker": filled(data.worker, data.n_workers),
        "prompt": filled(data.prompt, len(data.levels.get("prompt", ()))),
        "couple": {x: filled(codes, len(data.couples[x])) for x, codes in data.couple.items()},
    }

    def log_chance(outcome: int) -> Array:
        voted = replace(data, label=jnp.full(data.n_answers, outcome), **known)
        return draw._replace(data=voted).likelihood()[0].by_answer()

    return jax.nn.softmax(jnp.stack([*map(log_chance, range(len(data.axes.classes)))], axis=1))
