"""`cp.read_share`: one host's items of a data set that several hosts fit together."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.hosts import Hosts
from crowdppl.data.names import MISSING, encode, lookup, merge_spellings, recode
from crowdppl.errors import DataWarning, InputError, counted
from crowdppl.files import PathLike
from crowdppl.io.readers.single_labels import read, read_labels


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
    ordered: bool | None = None,
    abstain: Any = None,
    repeats: str = "share",
    mapping: Mapping[Any, Any] | None = None,
    unknown: str = "error",
) -> Share:
    """Read this host's share of a Parquet file or folder, with the options of `cp.read`.

    Every process calls it, after `jax.distributed.initialize`. Each gets a range of the items
    with all their answers, and reads only its own row groups if the data are sorted by item.
    """
    from crowdppl.inference.hosts import of_this_job
    from crowdppl.io.readers.parquet_shares import read_rows

    hosts = of_this_job()
    columns = {"item": item, "worker": worker, "label": label}
    rules = {"classes": classes, "abstain": abstain, "mapping": mapping, "unknown": unknown}

    def own_answers() -> Annotations:
        options: dict[str, Any] = {**columns, **rules, "repeats": repeats, "ordered": ordered}
        data = read(read_rows(path, item, hosts.rank, hosts.count), **options)
        if data.is_soft:
            raise InputError("Answers given as probabilities cannot be shared out. Use cp.read.")
        names = data.workers[:1].tolist() + data.classes.tolist()
        if not all(isinstance(name, str | int | float) for name in names):
            raise InputError("Hosts can share only workers and labels that are text or numbers.")
        return data

    data = _with_everyones_workers(together(own_answers, hosts), hosts)
    data = _with_everyones_labels(data, hosts)
    if gold is not None:
        known = together(lambda: read_labels(gold), hosts).replace(dict(mapping or {})).dropna()
        data = _with_own_gold(data, known, hosts)
    return Share(data, hosts)


def together[Result](step: Callable[[], Result], hosts: Hosts) -> Result:
    """Do a step on every host. A mistake in one's data stops all, or the others would wait."""
    try:
        result, message = step(), None
    except InputError as error:
        message = f"Host {hosts.rank}: {error}"
    for text in filter(None, hosts.gather(message)):
        raise InputError(text)
    return result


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
    n_dropped = len(gold) - int(hosts.total(is_own.sum()))
    if n_dropped and n_dropped == len(gold):
        raise InputError("No gold item is in the data set. Check that both name items alike.")
    data = together(lambda: data.with_gold(gold[is_own], []), hosts)
    if not n_dropped:
        return data
    note = f"Dropped the gold of {counted(n_dropped, 'item')} not in the data set."
    warnings.warn(note, DataWarning, stacklevel=3)
    return replace(data, notes=(*data.notes, note))
