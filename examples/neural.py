"""Train one small network on the vote, and on the crowd's answers through each worker model.

    pip install equinox optax
    python examples/neural.py [labels features truth]

Prints the accuracy on held-out items, by five-fold cross-validation. The truth serves only that.
"""

import sys
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import optax
import pandas as pd

import crowdppl as cp
from crowdppl.neural import CoNAL, Confusions, CrowdLayer

FOLDS, SEEDS, EPOCHS, BATCH_SIZE = 5, 3, 30, 64
optimizer = optax.adam(3e-3)


def loss(model, inputs, batch, key):
    network, workers = model
    logits = jax.vmap(lambda x, key: network(x, key=key))(
        inputs, jax.random.split(key, len(inputs))
    )
    if isinstance(workers, CoNAL):
        return workers.loss(logits, batch, inputs)
    if workers is not None:
        return workers.loss(logits, batch)
    # The baseline. Tied classes share the vote.
    counts = jax.numpy.zeros(logits.shape).at[batch.item, batch.label].add(batch.weight)
    vote = counts == counts.max(axis=1, keepdims=True)
    by_item = optax.softmax_cross_entropy(logits, vote / vote.sum(axis=1, keepdims=True))
    return by_item.mean(where=batch.is_real)


@eqx.filter_jit
def step(model, state, inputs, batch, key):
    key, dropout_key = jax.random.split(key)
    updates, state = optimizer.update(
        eqx.filter_grad(loss)(model, inputs, batch, dropout_key), state
    )
    return eqx.apply_updates(model, updates), state, key


def train(data, inputs, workers, seed):
    key, first, second = jax.random.split(jax.random.key(seed), 3)
    network = eqx.nn.Sequential(
        [
            eqx.nn.Linear(inputs.shape[1], 128, key=first),
            eqx.nn.Lambda(jax.nn.relu),
            eqx.nn.Dropout(0.5),
            eqx.nn.Linear(128, data.n_classes, key=second),
        ]
    )
    model = network, workers
    state = optimizer.init(eqx.filter(model, eqx.is_array))
    for batch in cp.neural.batches(data, BATCH_SIZE, epochs=EPOCHS, seed=seed):
        model, state, key = step(model, state, inputs[batch.rows], batch, key)
    return jax.vmap(eqx.nn.inference_mode(model[0]))


def main(labels, features, truth):
    data = cp.read(labels, features=features)
    truth = pd.read_csv(truth, index_col=0, dtype=str).iloc[:, 0][data.items.astype(str)].to_numpy()
    inputs = data.with_design().design
    scores = []
    for seed in range(SEEDS):
        folds = np.random.default_rng(seed).permutation(data.n_items) % FOLDS
        for fold in range(FOLDS):
            seen, unseen = folds != fold, folds == fold
            part = data.subset(seen)
            rivals = {
                "majority vote": None,
                "Confusions": Confusions.init(part),
                "CrowdLayer": CrowdLayer.init(part),
                "CoNAL": CoNAL.init(part, inputs.shape[1], seed),
            }
            for name, workers in rivals.items():
                logits = train(part, inputs[seen], workers, seed)(inputs[unseen])
                labels = data.classes.astype(str)[np.asarray(logits).argmax(axis=1)]
                scores.append((name, np.mean(labels == truth[unseen])))
    table = pd.DataFrame(scores, columns=["trained on", "accuracy"])
    print(table.groupby("trained on", sort=False).mean().round(3))


if __name__ == "__main__":
    pets = (Path(__file__).with_name(f"pets{x}.csv") for x in ("", ".features", ".truth"))
    main(*sys.argv[1:] or pets)
