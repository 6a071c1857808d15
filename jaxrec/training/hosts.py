"""Training in several processes: joining them, and letting the first do what touches the disk."""

import contextlib
import contextvars
import importlib.util
import json
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import flax.serialization
import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxrec.errors import HostError, InputError
from jaxrec.training import slurm

SILENT_SECONDS = 20  # After which a process counts as dead.
_SECONDS_TO_JOIN = 300
_BYTES_AT_ONCE = 2**26
_ARRAY = " array"
_TOGETHER = contextvars.ContextVar("together", default=False)


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Connects to the other processes, if these arguments, Slurm or a TPU pod say there are any."""
    given = [one is not None for one in (coordinator, processes, process_id)]
    if processes == 1 and not process_id:
        return
    if any(given) and not all(given):
        raise InputError("give coordinator, processes and process_id together, or none of them")
    if coordinator is not None and not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise InputError(f"coordinator must be HOST:PORT, not {coordinator!r}")
    if processes is not None and process_id not in range(processes):
        raise InputError(f"process_id must be from 0 to processes - 1, not {process_id}")
    under_slurm = slurm.get_task_count() > 1
    # In an interactive shell, JAX's cluster detection would wait for the step's other tasks.
    on_tpu = importlib.util.find_spec("libtpu") is not None and not slurm.is_in_interactive_shell()
    if jax.distributed.is_initialized() or not (any(given) or under_slurm or on_tpu):
        return
    local_device_ids = slurm.get_local_gpu_ids()
    preemption_service = jax.config.values["jax_enable_preemption_service"]
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    local = re.fullmatch(r"(localhost|127\.[\d.]+|\[::1\]):\d+", coordinator or "")
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            local_device_ids=local_device_ids,
            coordinator_bind_address=coordinator if local else None,
            initialization_timeout=_SECONDS_TO_JOIN,
            heartbeat_timeout_seconds=SILENT_SECONDS,
            shutdown_timeout_seconds=SILENT_SECONDS,
        )
    except (RuntimeError, ValueError) as error:
        if any(given) or under_slurm:  # A machine with TPUs need not be part of a pod.
            raise InputError(f"cannot join the other processes: {error}") from error
    finally:
        jax.config.update("jax_enable_preemption_service", preemption_service)


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Inside, all processes run the same code on one mesh. Outside, each is on its own."""
    token = _TOGETHER.set(jax.process_count() > 1)
    try:
        yield
    except OSError as error:
        if not several():
            raise
        raise HostError(str(error)) from error  # The others know nothing of it.
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not (several() and re.search("gloo|nccl|coordination", str(error), re.IGNORECASE)):
            raise
        raise HostError(
            "another process has stopped: repeat the command on all of them to resume "
            f"({str(error).splitlines()[0]})"
        ) from error
    finally:
        _TOGETHER.reset(token)


def several() -> bool:
    return _TOGETHER.get()


def is_first() -> bool:
    return not several() or jax.process_index() == 0


def by_first[T](function: Callable[[], T]) -> T:
    """Calls `function` in the first process alone. All get its result, or fail with its error.

    The result is made of dicts, lists, arrays, numbers and text.
    """
    if not several():
        return function()
    if not is_first():
        outcome = _decoded(_broadcast(b""))
        if "error" in outcome:
            raise InputError(outcome["error"])
        return outcome["result"]
    token = _TOGETHER.set(False)
    try:
        message = _encoded({"result": (result := function())})
    except Exception as error:
        _broadcast(_encoded({"error": f"the first process failed: {error}"}))
        raise
    finally:
        _TOGETHER.reset(token)
    _broadcast(message)
    return result


def wait_for_first() -> None:
    """If the others left while it saves, it would be cut short."""
    by_first(lambda: None)


def alike(value: Any) -> bool:
    """Whether all processes have the same JSON `value`."""
    if not several():
        return True
    digest = np.uint32(zlib.crc32(json.dumps(value).encode()))
    return bool((multihost_utils.process_allgather(digest) == digest).all())


def _encoded(value: Any) -> bytes:
    """JSON keeps the order of keys, and its arrays travel beside it."""
    arrays: list[Any] = []

    def place(array: Any) -> dict[str, int]:
        arrays.append(array)
        return {_ARRAY: len(arrays) - 1}

    return flax.serialization.msgpack_serialize([json.dumps(value, default=place), arrays])


def _decoded(message: bytes) -> Any:
    text, arrays = flax.serialization.msgpack_restore(message)
    return json.loads(text, object_hook=lambda one: arrays[one[_ARRAY]] if _ARRAY in one else one)


def _broadcast(message: bytes) -> bytes:
    high, low = multihost_utils.broadcast_one_to_all(np.array(divmod(len(message), 2**30))).tolist()
    size = high * 2**30 + low
    piece = min(max(1 << (size - 1).bit_length(), 2**12), _BYTES_AT_ONCE)  # Each size is compiled.
    pieces = np.frombuffer(message.ljust(size + -size % piece), np.uint32).reshape(-1, piece // 4)
    return b"".join(multihost_utils.broadcast_one_to_all(one).tobytes() for one in pieces)[:size]
