"""Belief propagation, with each worker's parameters integrated out on a grid of nodes.

Liu, Peng and Ihler (2012) give the binary case. Here a node is any confusion table, so messages
are vectors over the classes. The result is exact on trees when the prevalence is fixed.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import roots_jacobi, softmax

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError
from crowdppl.inference.conjugate.factors import Categorical, Factor
from crowdppl.inference.conjugate.updates import Conjugate, written_out
from crowdppl.inference.posterior import Posterior
from crowdppl.likelihoods.classes import gold_offsets, safe_log
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.kernels import rows_of, sum_by
from crowdppl.numerics.loop import Progress, iterate
from crowdppl.numerics.padding import pad, padded_sizes

BLOCK_ENTRIES = 2**18  # answers x nodes held at once
MAX_ENTRIES = 2 * 10**9  # answers x nodes in a sweep
UNDAMPED_SWEEPS = 25  # a tree has settled by then; a loopy graph may be oscillating


class Answers(NamedTuple):
    item: Array  # all (block, answer)
    worker: Array
    label: Array
    weight: Array


class Graph(NamedTuple):
    answers: Answers
    gold: Array  # (item,)
    has_data: Array  # (item,)
    log_weights: Array  # (worker, node), the prior
    tables: Array  # (node, class, response)
    prevalence: Factor | None  # its prior, or None to hold it fixed


class State(NamedTuple):
    sweep: Array
    to_worker: Array  # (block, answer, class): the item's belief without this answer
    to_item: Array  # (block, answer, class): log message of the worker, without this item
    beliefs: Array  # (item, class)
    log_weights: Array  # (worker, node), the posterior
    log_prevalence: Array  # (class,)


def sweep(state: State, graph: Graph) -> tuple[State, Progress]:
    n_nodes, k, _ = graph.tables.shape
    flat_tables = graph.tables.reshape(n_nodes, k * k)

    def node_evidence(answers: Answers, to_worker: Array) -> Array:
        outcomes = to_worker[:, :, None] * jax.nn.one_hot(answers.label, k)[:, None, :]
        evidence = safe_log(outcomes.reshape(-1, k * k) @ flat_tables.T)
        # Subtracting one node's value cancels in the softmax, and keeps float32 sums small.
        return answers.weight[:, None] * (evidence - evidence[:, n_nodes // 2, None])

    def collect(total: Array, block: tuple[Answers, Array]) -> tuple[Array, None]:
        return total.at[block[0].worker].add(node_evidence(*block)), None

    def distribute(block: tuple[Answers, Array]) -> Array:
        answers = block[0]
        cavity = jax.nn.softmax(rows_of(log_weights, answers.worker) - node_evidence(*block))
        mean_table = (cavity @ flat_tables).reshape(-1, k, k)
        return safe_log(mean_table[jnp.arange(len(cavity)), :, answers.label])

    blocks = graph.answers, state.to_worker
    log_weights, _ = jax.lax.scan(collect, graph.log_weights, blocks)
    damping = jnp.where(state.sweep < UNDAMPED_SWEEPS, 0, 0.5)
    to_item = (1 - damping) * jax.lax.map(distribute, blocks) + damping * state.to_item

    log_prevalence = state.log_prevalence
    if graph.prevalence is not None:
        log_prevalence = graph.prevalence.update(graph.has_data @ state.beliefs).mean()
    item, weighted = graph.answers.item, graph.answers.weight[..., None] * to_item
    joint = sum_by(item.ravel(), weighted.reshape(-1, k), len(graph.gold))
    joint += log_prevalence + gold_offsets(graph.gold, jnp.eye(k))
    to_worker, beliefs = jax.nn.softmax(rows_of(joint, item) - weighted), jax.nn.softmax(joint)
    change = jnp.maximum(
        jnp.abs(to_worker - state.to_worker).max(), jnp.abs(beliefs - state.beliefs).max()
    )
    new = State(state.sweep + 1, to_worker, to_item, beliefs, log_weights, log_prevalence)
    return new, Progress(change, jnp.zeros(()))


def propagate(
    model: Conjugate,
    data: Annotations,
    beliefs: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Posterior:
    """Pass messages from starting beliefs. Workers' posteriors come back as matching factors."""
    k, needs = data.n_classes, (data.n_items, data.n_workers, data.n_answers)
    n_items, n_workers, n_answers = padded_sizes(*needs)
    busiest = np.bincount(data.worker, data.weight).max()
    nodes, log_weights = _product_grid(model.by_worker, busiest, data.n_answers * (1 + k * k // 16))
    fixed_prevalence = model.fixed.get("prevalence", np.full(k, -np.log(k)))
    n_nodes = log_weights.shape[1]
    held = {name: np.repeat(x, n_nodes, axis=0) for name, x in model.fixed_by_worker.items()}
    tables = _node_tables(
        model.tables, {**model.fixed, **held, **nodes, "prevalence": fixed_prevalence}
    )

    block = min(max(BLOCK_ENTRIES // max(n_nodes, k * k), 1), n_answers)
    length = -(-n_answers // block) * block
    columns = data.item, data.worker, data.label, data.weight
    answers = Answers(*(pad(column, length).reshape(-1, block) for column in columns))
    has_data = (np.bincount(data.item, data.weight, data.n_items) > 0) | (data.gold >= 0)
    log_weights = np.broadcast_to(log_weights, (data.n_workers, n_nodes))
    graph = Graph(
        answers,
        pad(data.gold, n_items, -1),
        pad(has_data.astype(float), n_items),
        pad(log_weights, n_workers),
        tables,
        model.shared.get("prevalence"),
    )
    messages = beliefs[answers.item]
    start = State(
        0, messages, 0 * messages, pad(beliefs, n_items), graph.log_weights, fixed_prevalence
    )
    solution = iterate(sweep, start, graph, max_iter=max_iter, tol=tol, progress=progress)

    state = jax.device_get(solution.state)
    probabilities = state.beliefs[: data.n_items]
    weights = softmax(state.log_weights[: data.n_workers].astype(float), axis=1)
    factors = {name: _match(model.by_worker[name], at, weights) for name, at in nodes.items()}
    factors |= {name: x.update(has_data @ probabilities) for name, x in model.shared.items()}
    return Posterior(
        probabilities,
        estimates={name: factor.estimate() for name, factor in factors.items()},
        factors={name: factor.parameter for name, factor in factors.items()},
        tables={
            "log_prevalence": state.log_prevalence,
            "log_confusion": np.log(np.tensordot(weights, np.asarray(tables), 1) + 1e-30),
        },
        n_iter=len(solution.objective),
        converged=solution.converged,
    )


@compiled
def _node_tables(tables: jax.tree_util.Partial, statistics: Mapping[str, Array]) -> Array:
    return jnp.exp(written_out(tables, statistics).log_confusion)


def _product_grid(
    priors: Mapping[str, Factor], busiest: float, cost_of_a_node: int
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each site's statistic at every node, and the nodes' log prior weights as (worker, node)."""
    grids = {name: _grid(prior, busiest) for name, prior in priors.items()}
    sizes = [len(nodes) for nodes, _ in grids.values()]
    if math.prod(sizes) * cost_of_a_node > MAX_ENTRIES:
        raise InputError(
            f"Belief propagation would need {math.prod(sizes):,} nodes for each answer here. "
            "Use method='mean-field', which is as good when workers give many answers."
        )
    indices = dict(zip(grids, np.indices(sizes).reshape(len(sizes), -1), strict=True))
    nodes = {name: grids[name][0][index] for name, index in indices.items()}
    return nodes, reduce(np.add, (grids[name][1][:, index] for name, index in indices.items()))


def _grid(prior: Factor, busiest: float) -> tuple[np.ndarray, np.ndarray]:
    parameter = np.asarray(prior.parameter, float)
    if isinstance(prior, Categorical):
        return np.eye(parameter.shape[-1]), parameter
    # One Gauss-Jacobi rule serves every worker: it takes the priors' fractional exponents, and
    # the rest of each prior is one more polynomial factor of the integrand.
    least = parameter.min(axis=0)
    base = least - np.ceil(least) + 1
    degree = busiest + (parameter - base).sum(axis=1).max()
    # Exact up to degree 63; beyond it, nodes need only be denser than the posterior is wide.
    n_nodes = 8 * math.ceil(max(32, 2.5 * math.sqrt(degree)) / 8)
    roots, weights = roots_jacobi(n_nodes, base[1] - 1, base[0] - 1)
    nodes = np.log(np.stack([1 + roots, 1 - roots], axis=1) / 2)
    return nodes, np.log(weights) + (parameter - base) @ nodes.T


def _match(prior: Factor, nodes: np.ndarray, weights: np.ndarray) -> Factor:
    """The factor of the prior's family with the mean and variance of the weighted nodes."""
    if isinstance(prior, Categorical):
        return replace(prior, parameter=np.log(weights @ nodes + 1e-30))
    mean = weights @ np.exp(nodes)
    variance = weights @ np.exp(2 * nodes[:, :1]) - mean[:, :1] ** 2
    return replace(prior, parameter=mean * (mean.prod(1, keepdims=True) / (variance + 1e-12) - 1))
