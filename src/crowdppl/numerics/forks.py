"""An error, in place of a hang, in a process that was forked after JAX had started.

A fork copies none of JAX's threads, so the child would wait for them for ever. Only such a child is
changed, and only its calls to JAX fail: it can still read files and look at a fit's labels.
"""

import os
import sys
from functools import cache
from typing import NoReturn


@cache
def guard_forks() -> None:
    """Cover every fork from now on."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(after_in_child=_disable_jax)


def _disable_jax() -> None:
    # Any public way to ask would start JAX.
    if (jax := sys.modules.get("jax")) and jax._src.xla_bridge.backends_are_initialized():
        # A context is part of the key of compiled code. So every call is now traced, and heard.
        jax.make_user_context("forked")
        jax.monitoring.register_event_duration_secs_listener(_refuse)


def _refuse(event: str, duration_secs: float, **details: str | int) -> NoReturn:
    raise RuntimeError(
        "This process was forked after JAX had started, and JAX would hang in it. Start workers "
        "with spawn, as in multiprocessing.get_context('spawn').Pool()."
    )
