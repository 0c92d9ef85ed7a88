"""`crowdppl fit-share`: one of several hosts, which write one Parquet data set together."""

import os
import secrets
import shutil
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import jax
import pandas as pd

from crowdppl.cli.inputs import given
from crowdppl.cli.output import check_outputs, emit
from crowdppl.cli.running import say
from crowdppl.data.account import as_read
from crowdppl.data.hosts import Hosts
from crowdppl.errors import InputError, require_whole
from crowdppl.files import WriteError, unwound_before_termination
from crowdppl.fitting import fit
from crowdppl.inference.hosts import of_this_job
from crowdppl.io.writing import write
from crowdppl.sharing import read_share, together

READING = ("item", "worker", "label", "classes", "ordered", "abstain", "repeats", "unknown")
FITTING = ("model", "method", "seed", "max_iter", "tol")


def run(options: Namespace) -> None:
    _connect(options.hosts, options.rank, options.coordinator)
    try:
        _fit_and_write(options, of_this_job())
    except ConnectionError as error:
        say(error)
        os._exit(1)  # at an orderly exit, JAX would wait for the lost host


def _connect(count: int, rank: int | None, coordinator: str | None) -> None:
    require_whole("--hosts", count, 1)
    if count == 1 and not rank and not coordinator:
        return
    if rank not in range(count) or count == 1:
        raise InputError("Give the number of --hosts, and each its own --rank, counted from 0.")
    if not (coordinator and coordinator.rpartition(":")[0] and coordinator[-1].isdigit()):
        raise InputError("Give every host --coordinator ADDRESS:PORT, of the host with rank 0.")
    jax.config.update("jax_enable_preemption_service", False)  # which would swallow SIGTERM
    jax.distributed.initialize(
        coordinator,
        count,
        rank,
        coordinator_bind_address=coordinator,  # left out, it listens on every interface
        cluster_detection_method="deactivate",
    )


def _fit_and_write(options: Namespace, hosts: Hosts) -> None:
    out = Path(options.out).expanduser().resolve()
    settings = given(options, (*READING, *FITTING, "map")), options.gold is None
    if len(set(hosts.gather(repr(settings)))) > 1:
        raise InputError("The hosts were given different options. Only --rank and paths may vary.")
    together(lambda: _check_outputs(options, out), hosts)
    mapping = dict(options.map) if options.map else None
    share = read_share(options.file, gold=options.gold, mapping=mapping, **given(options, READING))
    result = fit(share, **given(options, FITTING))
    answers = hosts.total(result.data.answers_by_worker()).astype(int)
    is_writer = options.workers and hosts.rank == 0
    workers = together(lambda: result.workers.assign(labels=answers) if is_writer else None, hosts)
    _write_parts(result.to_frame(), out, hosts)
    if workers is not None:
        emit(workers.reset_index(), options.workers)
    for line in (*as_read(result.data), "; ".join(result.summary())):
        say(f"host {hosts.rank}: {line}" if hosts.count > 1 else line)


def _check_outputs(options: Namespace, out: Path) -> None:
    check_outputs(options, options.workers)
    if not out.parent.is_dir() or (out.exists() and (not out.is_dir() or any(out.iterdir()))):
        raise InputError(f"Cannot write {options.out}: name a new folder in one that exists.")
    source = Path(options.file).expanduser().resolve()
    workers = Path(options.workers or "/").expanduser().resolve()
    if out.is_relative_to(source) or any(map(workers.is_relative_to, (source, out))):
        raise InputError("An output would lie inside a data set, and spoil it. Name another place.")


def _write_parts(table: pd.DataFrame, out: Path, hosts: Hosts) -> None:
    """The folder takes its name once every part is whole, whether or not the hosts share a disk."""
    scratch = out.with_name(f".crowdppl-{hosts.gather(secrets.token_hex(8))[0]}")
    part = f"part-{hosts.rank:05}-of-{hosts.count:05}.parquet"

    def write_own() -> None:
        try:
            scratch.mkdir(exist_ok=True)
        except OSError as error:
            raise WriteError(out, error) from error
        write(table, scratch / part)

    def publish() -> None:
        try:
            scratch.rename(out)
        except OSError as error:
            if not (out / part).exists():  # else another host was first
                raise WriteError(out, error) from error

    with unwound_before_termination():
        try:
            together(write_own, hosts)
            together(publish, hosts)
        finally:
            with suppress(OSError):  # renamed first, so that no host publishes what is left
                shutil.rmtree(scratch.rename(f"{scratch}-{hosts.rank}"))
