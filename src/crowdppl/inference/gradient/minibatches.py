"""Items split into batches of one shape, each of which stands for all the data.

A batch holds whole items, since an item's likelihood is no sum over its answers. Every item is in
one batch and counts there once for each batch, so the batches' mean is exactly the whole.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpyro.ops.provenance import eval_provenance

from crowdppl.data.answers import Answers
from crowdppl.data.base import Data
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Run
from crowdppl.inference.programs.density import Weighted, batch_axes, by_site
from crowdppl.inference.programs.resizing import unambiguous, unnamed
from crowdppl.inference.programs.tracing import (
    ANY_KEY,
    Axes,
    Program,
    Site,
    Values,
    declared_sites,
    every_site,
    given_values,
    holds_own_items,
    is_local,
    trace_at,
)
from crowdppl.likelihoods.base import divisible, marginals_in
from crowdppl.numerics.compiling import compiled

PILOT_ANSWERS, PILOT_GOLD = 50_000, 1000


class Batch(NamedTuple):
    part: Weighted
    # Its index in each *local* site, which is one with an axis of items or answers.
    rows: Mapping[str, tuple]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Batches:
    data: Answers
    items: Array  # (batch, slot); an empty slot points past the last item
    answers: Array  # (answer,) batch after batch
    slots: Array  # (answer,) of those answers' items
    bounds: Array  # (batch + 1,) in `answers`
    capacity: int = field(metadata={"static": True})  # answers a batch, with padding
    axes: tuple[tuple[str, Axes], ...] = field(metadata={"static": True})  # of the local terms

    def __len__(self) -> int:
        return len(self.items)

    def take(self, step: Any) -> Batch:
        """The batch whose turn it is. Nothing here touches more rows than it holds."""
        data, index = self.data, step % len(self)
        items, places = self.items[index], self.bounds[index] + np.arange(self.capacity)
        is_real = {"item": items < data.n_items, "answer": places < self.bounds[index + 1]}
        # Padding repeats real rows, so a program meets no value that the data do not hold.
        places %= data.n_answers
        answers = self.answers[places]
        # Item names cannot follow the batches, and a program that looks them up must fail.
        batch = data.take(answers).select(
            "item", items % data.n_items, pd.Index([None] * len(items))
        )
        batch = replace(batch, item=self.slots[places], weight=batch.weight * is_real["answer"])
        weights = {axis: len(self) * x for axis, x in is_real.items()}
        rows = {"item": items, "answer": answers + data.n_answers * ~is_real["answer"]}
        return Batch(
            Weighted(batch, by_site(dict(self.axes), weights)),
            {name: _index(axes, rows) for name, axes in self.axes},
        )


def _index(axes: Axes, rows: Mapping[str, Any]) -> tuple:
    return tuple(rows.get(axis or "", slice(None)) for axis in axes)


def partition(program: Program, data: Answers, size: int, seed: int) -> Batches:
    """Assign the items in turn, the longest first, to batches of at most `size`.

    No batch then has more answers than the average one and the longest item together.
    """
    sites, free = every_site(program, data), program.free_axes(data)
    n_batches = -(-data.n_items // size)
    size = -(-data.n_items // n_batches)
    lengths = np.bincount(data.item, minlength=data.n_items)
    shuffled = np.random.default_rng(seed).permutation(data.n_items)
    ranked = np.full(size * n_batches, data.n_items, np.int32)
    ranked[: data.n_items] = shuffled[np.argsort(-lengths[shuffled], kind="stable")]
    items = ranked.reshape(size, n_batches).T.copy()

    # Each item's answers are a run, since they are sorted by item.
    runs = np.append(lengths, 0)[items]
    shifts = np.append(0, lengths.cumsum())[items].ravel() - (runs.cumsum() - runs.ravel())
    answers = np.repeat(shifts.astype(np.int32), runs.ravel())
    answers += np.arange(data.n_answers, dtype=np.int32)
    slots = np.repeat(np.resize(np.arange(size, dtype=np.int32), items.size), runs.ravel())
    capacity = int(runs.sum(axis=1).max())
    capacity += capacity == data.n_workers  # `observe` tells the two axes apart by length

    axes = tuple((name, x) for name, x in batch_axes(sites).items() if is_local(x, data))
    bounds = np.append(0, runs.sum(axis=1).cumsum())
    batches = Batches(
        unnamed(cast(Answers, divisible(data)), free), items, answers, slots, bounds, capacity, axes
    )
    if "item" not in free:
        _check(program, data, batches)
    return batches


def _check(program: Program, data: Answers, batches: Batches) -> None:
    """Refuse a program whose density on a batch would not stand for its density on the data."""
    if holds_own_items(program, data):
        raise InputError(
            "The model holds an array with a row for each item or answer, which cannot follow a "
            "batch. Put it in the table and read it with covariates=, or leave out batch_size."
        )
    sites, batch = every_site(program, data), batches.take(0).part.data
    sizes: dict[str | None, int] = {"item": batch.n_items, "answer": batch.n_answers}
    on_batch, local = declared_sites(program, batch), {name for name, _ in batches.axes}
    for name, site in sites.items():
        share = tuple(map(sizes.get, site.axes, site.shape))
        n_cut_axes = sum(axis in sizes for axis in site.axes)
        is_cut_right = on_batch[name].shape == share and n_cut_axes == (name in local)
        if site.kind != "deterministic" and not is_cut_right:
            raise InputError(
                f"A batch cannot take its share of {name!r}. Sample it in one plate named 'item' "
                "or 'answer', without to_event on that axis, or leave out batch_size."
            )
    for name in _summed_sites(program, on_batch, batch, local):
        raise InputError(
            f"The site {name!r} depends on all the items or answers at once, so a batch cannot "
            "stand for it. Give it one term for each, in a plate, or leave out batch_size."
        )


def _summed_sites(
    program: Program, sites: Mapping[str, Site], batch: Data, local: set[str]
) -> list[str]:
    """The sites that have no axis of items or answers, and yet depend on what has one."""
    latent = {name: x for name, x in sites.items() if x.kind == "sample"}
    zeros = {name: np.zeros(x.shape, int if x.discrete else float) for name, x in latent.items()}

    def terms(data: Answers, own: Values, values: Values, whole: Values) -> dict[str, Array]:
        trace = trace_at(program, replace(data, **whole), {**values, **own}, ANY_KEY)
        shared = batch_axes(sites).keys() - local
        return {name: trace[name]["fn"].log_prob(trace[name]["value"]) for name in shared}

    own = {name: zeros[name] for name in local & zeros.keys()}
    whole = {"worker_covariates": batch.worker_covariates, "basis": batch.basis}
    sources = eval_provenance(terms, data=batch, own=own, values=zeros, whole=whole)
    return [name for name, source in sources.items() if source & {"data", "own"}]


def _pilot(data: Answers, seed: int) -> tuple[Answers, dict[str, np.ndarray]]:
    """A random part of the data that is enough to start from, and its rows along each axis."""
    rng, lengths = np.random.default_rng(seed), np.bincount(data.item, minlength=data.n_items)
    shuffled = rng.permutation(data.n_items)
    shuffled = shuffled[lengths[shuffled] <= max(PILOT_ANSWERS // 10, np.median(lengths))]
    chosen = np.zeros(data.n_items, bool)
    chosen[shuffled[: 1 + np.searchsorted(lengths[shuffled].cumsum(), PILOT_ANSWERS)]] = True
    chosen[shuffled[data.has_gold[shuffled]][:PILOT_GOLD]] = True  # against label switching
    items = np.flatnonzero(chosen)
    part, answers = data.of_items(items)
    part = unambiguous(part)
    return part, {"item": items, "answer": np.resize(answers, part.n_answers)}


def piloted(program: Program, data: Answers, run: Run) -> dict[str, np.ndarray]:
    """The program's starting values on a pilot. Every item starts as the pilot's average one."""
    sites, (part, rows) = every_site(program, data), _pilot(data, run.seed)
    given = given_values(sites, run.values)
    run = run._replace(
        beliefs=None if run.beliefs is None else run.beliefs[rows["item"]],
        values={name: x[_index(sites[name].axes, rows)] for name, x in given.items()},
    )

    def spread(value: np.ndarray, site: Site) -> np.ndarray:
        local = tuple(at for at, axis in enumerate(site.axes) if axis in rows)
        return np.broadcast_to(np.mean(value, local, keepdims=True), site.shape)

    return {
        name: spread(x, sites[name]) for name, x in program.starting_values(part, run).items()
    } | given


def probabilities(program: Program, batches: Batches, draws: Values) -> np.ndarray | None:
    """Each item's posterior, if summed out, averaged over the draws a batch at a time."""
    draws, index = jax.device_put(draws), np.arange(len(batches))
    parts = [jax.device_get(_batch_probabilities(program, batches, draws, at)) for at in index]
    order = np.argsort(np.ravel(batches.items))[: batches.data.n_items]
    return None if parts[0] is None else np.concatenate(parts)[order].astype(float)


@compiled(static=0)
def _batch_probabilities(program: Program, batches: Batches, draws: Values, index: Array) -> Array:
    part, rows = batches.take(index)

    def at_one_draw(values: Values) -> Array:
        return marginals_in(trace_at(program, part.data, values, ANY_KEY), part.data)

    own = {
        name: jax.tree.map(itemgetter((slice(None), *rows[name])), draws[name])
        for name in rows.keys() & draws.keys()
    }
    return jax.tree.map(partial(jnp.mean, axis=0), jax.lax.map(at_one_draw, {**draws, **own}))
