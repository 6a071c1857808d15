"""Process-wide performance settings. Only `configure_process` applies them."""

import gc
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType

from jaxrec import memory


def configure_process() -> None:
    """Tunes glibc's allocator, the garbage collector, and JAX's CPU dispatch and compilation cache.

    Call it before JAX's first computation: JAX reads the dispatch option only then. It does not
    import JAX, so a command that needs none starts quickly. Repeated calls are harmless.
    """
    memory.enable_tuning()
    # Imports create many long-lived objects. At the default threshold, scanning them for cycles
    # takes a third of a short command's time.
    gc.set_threshold(100_000)
    if "jax" in sys.modules:
        _configure_jax()
    elif not any(isinstance(finder, _ImportHook) for finder in sys.meta_path):
        sys.meta_path.insert(0, _ImportHook("jax", _configure_jax))


def _configure_jax() -> None:
    import jax
    import platformdirs

    from jaxrec.training.compilation_cache import install_checksummed_cache

    # CPU programs then run in the calling thread. A server's threads do not share one queue, and
    # a step's scratch memory comes from the main heap, the only one that can retain over 64 MB.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        directory = platformdirs.user_cache_path("jaxrec") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(directory))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    install_checksummed_cache()


class _ImportHook:
    """A `sys.meta_path` finder that calls `callback` once `module_name` has been imported."""

    def __init__(self, module_name: str, callback: Callable[[], None]) -> None:
        self._module_name, self._callback = module_name, callback

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._module_name:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        if spec is None or spec.loader is None:
            return None
        exec_module = spec.loader.exec_module

        def exec_and_notify(module: ModuleType) -> None:
            exec_module(module)
            sys.meta_path.remove(self)
            self._callback()

        spec.loader.exec_module = exec_and_notify  # type: ignore[method-assign]
        return spec
