"""`jax.jit`, with its code kept from one process to the next.

JAX's own cache is a global setting, which a library must leave alone. This one holds only the
functions that are marked `compiled`, and stands aside where the user has turned JAX's on.
"""

import copyreg
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cache, cached_property, partial, update_wrapper
from threading import RLock
from typing import TYPE_CHECKING, Any

from numpy._core._multiarray_umath import __cpu_features__

from crowdppl.numerics import cache as disk

if TYPE_CHECKING:
    from jax.stages import Compiled as Executable
    from jax.stages import Lowered

MOST_KEPT = 1024  # executables of one function, in memory
_PICKLING = RLock()


class Compiled:
    """A jitted function of positional arguments. JAX is imported at its first call.

    `static` and `donate` are positions of arguments, and `options` are XLA's.
    """

    def __init__(
        self,
        function: Callable,
        static: int | Sequence[int] = (),
        donate: int | Sequence[int] = (),
        options: Mapping[str, object] | None = None,
    ) -> None:
        update_wrapper(self, function)
        self.function, self._donate, self._options = function, donate, options
        self._static = (static,) if isinstance(static, int) else tuple(static)
        self._executables: dict[object, Callable] = {}
        self._lock = RLock()

    def _jit(self, **more: Any) -> Any:
        import jax

        return jax.jit(
            self.function, static_argnums=self._static, donate_argnums=self._donate, **more
        )

    @cached_property
    def _plain(self) -> Callable:
        return self._jit()

    @cached_property
    def _with_options(self) -> Callable:
        return self._jit(compiler_options=self._options)

    def __call__(self, *arguments: Any) -> Any:
        return self.suited_to(*arguments)(*arguments)

    def suited_to(self, *arguments: Any) -> Callable:
        """The function for arguments just like these, so that a tight loop looks it up once."""
        import jax

        is_kept = _is_ours_to_keep()
        if not (is_kept or self._options):
            return self._plain
        leaves, tree = jax.tree.flatten(self._traced(arguments))
        if any(isinstance(x, jax.core.Tracer) for x in leaves):  # only the outermost has options
            return self._plain
        if not is_kept:
            return self._with_options
        key = (
            *((type(arguments[at]), arguments[at]) for at in self._static),
            tree,
            *map(jax.typeof, leaves),
            *(setting.value for setting in thread_settings()),
            os.getpid(),  # a forked child must trace again, so that `forks` hears of it
        )
        if (executable := self._executables.get(key)) is None:
            with self._lock:  # or each thread of a pass would compile the same code
                if key not in self._executables:
                    if len(self._executables) >= MOST_KEPT:
                        del self._executables[next(iter(self._executables))]
                    # Were unused arguments dropped, the program's text would not say which.
                    lowered = self._jit(keep_unused=True).lower(*arguments)
                    self._executables[key] = _load_or_compile(lowered, self._options)
                executable = self._executables[key]
        return lambda *arguments: executable(*self._traced(arguments))

    def _traced(self, arguments: tuple) -> list:
        return [x for at, x in enumerate(arguments) if at not in self._static]


def compiled(function: Callable | None = None, /, **settings: Any) -> Any:
    """As `@compiled`, or with the settings of `Compiled`."""
    return Compiled(function, **settings) if function else partial(Compiled, **settings)


@cache
def thread_settings() -> list[Any]:
    """What `with jax.enable_x64():` and its like set, each for one thread only."""
    import jax

    return [x for x in vars(jax).values() if isinstance(x, type(jax.enable_x64))]


def _is_ours_to_keep() -> bool:
    import jax

    config = jax.config
    is_wanted = config.jax_enable_compilation_cache and not config.jax_disable_jit
    return is_wanted and not config.jax_compilation_cache_dir and len(jax.devices()) == 1


def _load_or_compile(lowered: "Lowered", options: Mapping[str, object] | None) -> Callable:
    """The key is the program's own text, so no change of source or shapes finds stale code."""
    import jax
    from jax.experimental.serialize_executable import deserialize_and_load

    text, folder = lowered.as_text(), disk.folder()
    inputs, outputs = map(jax.tree.leaves, (lowered.in_avals, lowered.out_info))
    # Calls back into Python, and constants that are passed as arguments, lie outside that text.
    signature = text.partition("@main(")[2].partition("\n")[0]
    if folder is None or signature.count("%arg") != len(inputs) or "callback" in text:
        return lowered.compile(options)
    path = disk.entry(folder, text, inputs, outputs, options, _compiler())
    # Pickling is experimental in JAX and differs by backend. Its failure must only cost time.
    if code := disk.read(path):
        with suppress(Exception):
            return deserialize_and_load(code, lowered.in_tree, lowered.out_tree)
    executable = lowered.compile(options)
    with suppress(Exception):
        disk.write(path, _pickled(executable))
    return executable


def _pickled(executable: "Executable") -> bytes:
    """JAX 0.12 knows the default layout by its identity, which a pickle does not keep unasked."""
    from jax.experimental.serialize_executable import serialize

    with _PICKLING:
        if deepcopy(layout := _default_layout()) is layout:
            return serialize(executable)[0]
        copyreg.pickle(type(layout), lambda _: (_default_layout, ()))
        try:
            return serialize(executable)[0]
        finally:
            del copyreg.dispatch_table[type(layout)]


def _default_layout() -> object:
    import jax

    return getattr(jax.typeof(0.0), "layout", None)


def _compiler() -> tuple:
    """All that decides what a program compiles to."""
    import jax
    import jaxlib

    (device,) = jax.devices()
    versions = platform.python_version(), jax.__version__, jaxlib.__version__
    hardware = platform.machine(), __cpu_features__, device.device_kind
    settings = os.environ.get("XLA_FLAGS"), sorted(jax.config.values.items())
    return versions, device.client.platform_version, hardware, settings
