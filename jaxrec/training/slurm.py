"""Reads a Slurm job step's task count and this task's GPUs from the environment."""

import os
import re

from jaxrec.errors import InputError


def is_in_step() -> bool:
    """False in a batch script, which is one process however many tasks it was allocated."""
    return "SLURM_STEP_NODELIST" in os.environ


def is_in_interactive_shell() -> bool:
    """Whether this command was typed into `srun --pty bash`, whose other tasks exit at once.

    SLURM_PTY_PORT alone does not decide: `srun --pty jaxrec` sets it, and an `srun` started from
    such a shell inherits it. There, task 0 and its wrappers are in the process group that the task
    leads, whereas an interactive shell gives each command a new group.
    """
    return (
        "SLURM_PTY_PORT" in os.environ
        and os.environ.get("SLURM_PROCID", "0") == "0"
        and os.environ.get("SLURM_TASK_PID") != str(os.getpgrp())
    )


def get_task_count() -> int:
    """The number of tasks that run this command."""
    if not is_in_step() or is_in_interactive_shell():
        return 1
    return int(os.environ.get("SLURM_STEP_NUM_TASKS") or os.environ.get("SLURM_NTASKS", "1"))


def get_local_gpu_ids() -> list[int] | None:
    """This task's GPUs, as indices into CUDA_VISIBLE_DEVICES. None leaves the choice to JAX.

    By default JAX takes only the GPU whose index is SLURM_LOCALID.

    Raises:
        InputError: If tasks would share a GPU.
    """
    visible_count = _count_listed("CUDA_VISIBLE_DEVICES")
    if not is_in_step() or not visible_count or os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    if get_task_count() == 1:
        return list(range(visible_count))
    task_counts = _get_task_counts_by_node()
    task_count = task_counts[int(os.environ.get("SLURM_NODEID", "0"))]
    node_gpu_count = int(os.environ.get("SLURM_GPUS_ON_NODE", "0"))

    # `bound`: the visible GPUs are this task's, not the whole node's.
    if requested_count := _get_gpus_per_task():
        bound, share = visible_count <= requested_count, min(requested_count, visible_count)
    elif 0 < _count_listed("SLURM_STEP_GPUS") < node_gpu_count or visible_count < task_count:
        bound, share = visible_count == 1 or visible_count < node_gpu_count, visible_count
    else:  # All tasks need equal shares, so the node with the most tasks sets them.
        bound, share = False, max(visible_count // max(task_counts), 1)

    available_count = node_gpu_count if bound else visible_count
    if available_count and share * task_count > available_count:
        raise InputError(
            f"{task_count} Slurm tasks on this node would share its {available_count} GPUs, but "
            "each task needs its own: run srun with --ntasks-per-node=1, or with --gpus-per-task=N "
            "and no --gpu-bind"
        )
    first_id = 0 if bound else int(os.environ["SLURM_LOCALID"]) * share
    return list(range(first_id, first_id + share))


def _count_listed(variable: str) -> int:
    value = os.environ.get(variable)
    return len(value.split(",")) if value else 0


def _get_task_counts_by_node() -> list[int]:
    """Expands SLURM_STEP_TASKS_PER_NODE: "2(x3),1" is [2, 2, 2, 1]."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "1"))
    return [int(count) for count, repeats in groups for _ in range(int(repeats or 1))]


def _get_gpus_per_task() -> int:
    """From values such as "cpu=8,gres/gpu:a100=2" or "volta:3,kepler:1"; 0 if none is set."""
    resources = os.environ.get("SLURM_TRES_PER_TASK", "").split(",")
    requests = [resource for resource in resources if re.match(r"gres[/:]gpu[:=]", resource)]
    requests = requests or os.environ.get("SLURM_GPUS_PER_TASK", "").split(",")
    return sum(int(match[1]) for text in requests if (match := re.search(r"\b(\d+)$", text)))
