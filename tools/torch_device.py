"""Runs a PyTorch peer on the GPU if there is one, in a mode: eager, graphed or compiled."""

import collections
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from tools import harness

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
MODES = ("eager", "graphed", "compiled")
# Calls before a capture. They compile, and create the optimizer's state and library workspaces.
_WARM_UP_CALLS = 2


def uses_cuda_graphs(mode: str) -> bool:
    if mode not in MODES:
        raise ValueError(f"mode must be one of {MODES}, not {mode!r}")
    return ON_GPU and mode != "eager"


def compile_if_requested(function: Any, mode: str, dynamic: bool = False) -> Any:
    return torch.compile(function, dynamic=dynamic) if mode == "compiled" else function


def capture_if_requested(step: Callable[..., None], mode: str) -> Callable[..., None]:
    """`step`, replayed from one CUDA graph for each set of argument shapes if `mode` uses graphs.

    `step` takes tensors, updates its state in place, and must not synchronize with the host.
    """
    if not uses_cuda_graphs(mode):
        return step
    stream = torch.cuda.Stream()
    call_counts: collections.Counter[Any] = collections.Counter()
    graphs: dict[Any, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def replay_step(*arguments: Tensor) -> None:
        shapes = tuple(argument.shape for argument in arguments)
        call_counts[shapes] += 1
        if call_counts[shapes] <= _WARM_UP_CALLS:
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                step(*arguments)
            torch.cuda.current_stream().wait_stream(stream)
            return
        if shapes not in graphs:
            graphs[shapes] = torch.cuda.CUDAGraph(), [argument.clone() for argument in arguments]
            with torch.cuda.graph(graphs[shapes][0], stream=stream):
                step(*graphs[shapes][1])
        graph, buffers = graphs[shapes]
        for buffer, argument in zip(buffers, arguments, strict=True):
            buffer.copy_(argument)
        graph.replay()

    return replay_step


def serve(make_jobs: Callable[[], Mapping[str, harness.Job]]) -> None:
    """New tensors go to the device, and each job waits for it."""
    torch.manual_seed(0)
    if not ON_GPU:
        return harness.serve(make_jobs())
    # Unlike set_default_device, this adds no Python to each operation.
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    torch.set_float32_matmul_precision("high")

    def run_and_wait(job: harness.Job, *arguments: Any) -> Any:
        value = job(*arguments)
        torch.cuda.synchronize()
        return value

    jobs = {name: functools.partial(run_and_wait, job) for name, job in make_jobs().items()}
    harness.serve(jobs, torch.cuda.max_memory_allocated)
