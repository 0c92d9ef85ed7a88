"""Ctrl-C during a long native call: a compile, a decomposition, an SVM, a linear programme.

Python handles signals only on the main thread, between such calls. So the work goes to another
thread while the main one waits. This needs the calls to release the interpreter's lock, as NumPy's
linear algebra does and SciPy's does not.
"""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from contextvars import copy_context
from functools import partial, wraps

import jax

POLL_SECONDS = 0.25
REMINDERS = 3  # an exception that lands in a finaliser is lost

# What `with jax.enable_x64():` and its like set holds for one thread only.
_SETTINGS = [x for x in vars(jax).values() if isinstance(x, type(jax.enable_x64))]
# All threads share NumPyro's stack of handlers, so fits take turns, even stopped ones.
_TURN = threading.RLock()


def interruptible[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Let Ctrl-C return to the caller at once. A native call under way ends in the background."""

    @wraps(function)
    def waiting(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if threading.current_thread() is not threading.main_thread():
            with _TURN:
                return function(*args, **kwargs)
        outcome: Future[Result] = Future()
        work = with_these_settings(partial(function, *args, **kwargs))
        thread = threading.Thread(target=_settle, args=(outcome, work), daemon=True)
        try:
            thread.start()
            while not outcome.done():
                wait([outcome], POLL_SECONDS)  # on Windows, a wait without end hears no signal
        except BaseException:
            _stop(thread, outcome)
            raise
        return outcome.result()

    return waiting


def with_these_settings[Result](work: Callable[[], Result]) -> Callable[[], Result]:
    """The work, for another thread to do under this one's JAX settings."""
    values, is_eager = [x.value for x in _SETTINGS], jax.config.jax_disable_jit

    def configured() -> Result:
        with jax.disable_jit(is_eager), ExitStack() as stack:
            for setting, value in zip(_SETTINGS, values, strict=True):
                if setting.value != value:
                    stack.enter_context(setting(value))
            return work()

    return partial(copy_context().run, configured)


def _settle(outcome: Future, work: Callable) -> None:
    try:
        with _TURN:
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(work())
    except BaseException as error:
        if not outcome.done():
            outcome.set_exception(error)


def _stop(thread: threading.Thread, outcome: Future) -> None:
    """Raise `KeyboardInterrupt` in the thread, which sees it at its next line of Python."""
    outcome.cancel()
    for _ in range(REMINDERS):
        if outcome.done():
            return
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
        )
        wait([outcome], POLL_SECONDS)
