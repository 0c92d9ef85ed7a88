"""`cp.read_share`: one host's items of a data set that several hosts fit together."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING, encode, lookup, merge_spellings, recode
from crowdppl.data.reading import read, read_labels
from crowdppl.errors import InputError
from crowdppl.files import PathLike
from crowdppl.inference.hosts import Hosts


@dataclass(frozen=True)
class Share:
    """This host's items, under the workers and classes of all the hosts. `cp.fit` takes it."""

    data: Annotations
    hosts: Hosts


def read_share(
    path: PathLike,
    *,
    item: Hashable | None = None,
    worker: Hashable | None = None,
    label: Hashable | None = None,
    gold: Any = None,
    classes: Iterable[Any] | None = None,
    abstain: Any = None,
    repeats: str = "share",
) -> Share:
    """Read this host's share of a Parquet file or folder, with the options of `cp.read`.

    Every process calls it, after `jax.distributed.initialize`. Each gets a range of the items
    with all their answers, and reads only its own row groups if the data are sorted by item.
    """
    from crowdppl.data.parquet_shares import read_rows

    hosts = Hosts(jax.process_count(), jax.process_index())
    data = read(
        read_rows(path, item, hosts.rank, hosts.count),
        item=item,
        worker=worker,
        label=label,
        classes=classes,
        abstain=abstain,
        repeats=repeats,
    )
    if any(hosts.gather(data.is_soft)):
        raise InputError("Answers given as probabilities cannot be shared out. Use cp.read.")
    data = _with_everyones_labels(_with_everyones_workers(data, hosts), hosts)
    return Share(data if gold is None else _with_own_gold(data, read_labels(gold), hosts), hosts)


def _with_everyones_workers(data: Annotations, hosts: Hosts) -> Annotations:
    everyone = [name for names in hosts.gather(data.workers.tolist()) for name in names]
    workers = encode(pd.Series(everyone, name="worker"))[1]
    worker = recode(data.worker, lookup(workers, data.workers))
    return replace(data, axes=replace(data.axes, workers=workers), worker=worker)


def _with_everyones_labels(data: Annotations, hosts: Hosts) -> Annotations:
    def united(own: pd.Index) -> pd.Index:
        gathered = hosts.gather(own.tolist())
        if all(names == gathered[0] for names in gathered):
            return own
        everyones = pd.Series([name for names in gathered for name in names], name="label")
        return merge_spellings(*encode(everyones))[1]

    classes, abstentions = united(data.axes.classes), united(data.axes.abstentions)
    wider = replace(data, axes=replace(data.axes, classes=classes, abstentions=abstentions))
    return replace(
        wider, label=recode(data.label, lookup(wider.responses, data.responses, any_case=True))
    )


def _with_own_gold(data: Annotations, gold: pd.Series, hosts: Hosts) -> Annotations:
    is_own = lookup(data.items, gold.index) != MISSING
    if len(gold) and not hosts.total(np.sum(is_own)):
        raise InputError("No gold item is in the data set. Check that both name items alike.")
    return data.with_gold(gold[is_own], [])
