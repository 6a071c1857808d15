"""A contender that measures the device's peak rates, so that no other holds the arrays."""

import os
import re
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxrec
from jaxrec.training.devices import full_float32, on_cpu
from tools.harness import serve


def get_device_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if on_cpu() and cpuinfo.exists() else ""
    if match := re.search("model name.*?: (.*)", text):
        return f"{os.cpu_count()} × {match[1]}"
    return jax.devices()[0].device_kind


def _time_call(function: Callable[..., Any], *arguments: jax.Array) -> float:
    """The least seconds of a call. An accelerator gets several at once, to hide their launches."""
    call_count, compiled = 1 if on_cpu() else 16, jax.jit(function)
    times = timeit.repeat(
        lambda: jax.block_until_ready([compiled(*arguments) for _ in range(call_count)]),
        number=1,
        repeat=12,
    )
    return min(times) / call_count


def measure_limits() -> dict[str, Any]:
    """FLOP/s of a large matrix product in each precision, and bytes a second of a reduction."""
    arrays = [jnp.full((2**12, 2**14), value) for value in (1.0, 2.0)]  # No cache holds them.
    seconds = _time_call(lambda *arrays: [array.sum(axis=1) for array in arrays], *arrays)
    bandwidth = sum(array.nbytes for array in arrays) / seconds
    size, flops = 1024 if on_cpu() else 4096, {}
    values = np.random.default_rng(0).standard_normal((size, size), np.float32)
    for precision in ("float32", "bfloat16"):
        matrix = jnp.asarray(values, precision)
        with full_float32():
            flops[precision] = 2 * size**3 / _time_call(jnp.matmul, matrix, matrix)
    return {"device": get_device_name(), "flops": flops, "bandwidth": bandwidth}


if __name__ == "__main__":
    jaxrec.configure_process()
    serve({"platform": jax.default_backend, "measure": measure_limits})
