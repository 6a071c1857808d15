"""The environment variables that srun sets, and the arguments that JAX then receives."""

import os

import jax
import pytest

from jaxrec import InputError
from jaxrec.training import hosts

FOUR_GPUS = {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}
EIGHT_GPUS = {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}


def make_step(task_count, tasks_per_node, local_id=0, **variables):
    variables |= dict(STEP_NUM_TASKS=task_count, NTASKS=task_count, STEP_NODELIST="localhost")
    variables |= dict(STEP_TASKS_PER_NODE=tasks_per_node, LOCALID=local_id, PROCID=local_id)
    return {f"SLURM_{name}": str(value) for name, value in variables.items()}


@pytest.fixture
def join_in(monkeypatch):
    """Returns the `local_device_ids` of each call to `jax.distributed.initialize`."""

    def join(environment, arguments=(None, None, None)):
        calls = []

        def record_call(*_, local_device_ids, **__):
            assert not jax.config.values["jax_enable_preemption_service"]
            calls.append(local_device_ids)

        with monkeypatch.context() as patch:
            patch.setattr("jax.distributed.initialize", record_call)
            patch.setattr(os, "environ", environment)
            hosts.join(*arguments)
        assert jax.config.values["jax_enable_preemption_service"]
        return calls

    return join


SINGLE_PROCESS = {
    "batch script": {"SLURM_NTASKS": "4"},
    "one task": make_step(1, 1),
    "srun -n4 --pty bash": make_step(4, 4, PTY_PORT=40000, TASK_PID=os.getpgrp() + 1),
}


@pytest.mark.parametrize("environment", SINGLE_PROCESS.values(), ids=SINGLE_PROCESS)
def test_a_single_process_joins_nobody(join_in, environment):
    assert join_in(environment | FOUR_GPUS) == []


@pytest.mark.parametrize("local_id", [0, 3])
def test_tasks_that_srun_starts_join_even_if_they_inherit_the_pty_port(join_in, local_id):
    step = make_step(4, 4, local_id, PTY_PORT=40000, TASK_PID=os.getpgrp() + local_id)
    assert join_in(step | FOUR_GPUS) == [[local_id]]


def test_a_process_numbered_manually_in_a_shell_keeps_all_its_gpus(join_in):
    environment = SINGLE_PROCESS["srun -n4 --pty bash"] | FOUR_GPUS
    assert join_in(environment, ("127.0.0.1:1", 2, 0)) == [[0, 1, 2, 3]]


SHARES = {
    "one task per node": (make_step(2, "1(x2)") | FOUR_GPUS, [0, 1, 2, 3]),
    "two tasks per node": (make_step(4, "2(x2)", 1) | FOUR_GPUS, [2, 3]),
    "uneven, fuller node": (make_step(4, "1,3", 1, NODEID=1) | FOUR_GPUS, [1]),
    "uneven, emptier node": (make_step(4, "1,3", 0, NODEID=0) | FOUR_GPUS, [0]),
    "uneven, one GPU per task": (
        make_step(7, "3(x2),1", NODEID=2, GPUS_ON_NODE=1) | {"CUDA_VISIBLE_DEVICES": "0"},
        [0],
    ),
    "one visible GPU": (make_step(4, "2(x2)", 1) | {"CUDA_VISIBLE_DEVICES": "5"}, [0]),
    "gpus-per-task": (make_step(2, 2, 1, GPUS_PER_TASK=4) | FOUR_GPUS, [0, 1, 2, 3]),
    "typed gpus-per-task": (
        make_step(2, 2, 1, GPUS_PER_TASK="v100:3,k80:1", GPUS_ON_NODE=8) | FOUR_GPUS,
        [0, 1, 2, 3],
    ),
    "tres-per-task": (
        make_step(2, 2, 1, TRES_PER_TASK="cpu=2,gres/gpu:a100=4") | FOUR_GPUS,
        [0, 1, 2, 3],
    ),
    "gpus-per-task, gpu-bind=none": (
        make_step(2, 2, 1, TRES_PER_TASK="gres:gpu:4") | EIGHT_GPUS,
        [4, 5, 6, 7],
    ),
    "gpu-bind=per_task": (
        make_step(2, 2, 1, STEP_GPUS="4,5,6,7", GPUS_ON_NODE=8) | FOUR_GPUS,
        [0, 1, 2, 3],
    ),
    "restricted by the user": (
        make_step(2, 2, 1, STEP_GPUS="0,1,2,3,4,5,6,7", GPUS_ON_NODE=8) | FOUR_GPUS,
        [2, 3],
    ),
    "no GPUs": (make_step(8, 8, 5), None),
    "chosen by the user": (make_step(8, 8) | FOUR_GPUS | {"JAX_LOCAL_DEVICE_IDS": "0"}, None),
}


@pytest.mark.parametrize("environment, expected_ids", SHARES.values(), ids=SHARES)
def test_each_task_joins_with_its_own_gpus(join_in, environment, expected_ids):
    assert join_in(environment) == [expected_ids]


OVERSUBSCRIBED = {
    "unbound": make_step(8, 8) | FOUR_GPUS,
    "unbound, with the node's count": make_step(8, 8, 7, GPUS_ON_NODE=4) | FOUR_GPUS,
    "ntasks-per-gpu=2": make_step(8, 8, STEP_GPUS=0, GPUS_ON_NODE=4)
    | {"CUDA_VISIBLE_DEVICES": "0"},
}


@pytest.mark.parametrize("environment", OVERSUBSCRIBED.values(), ids=OVERSUBSCRIBED)
def test_more_tasks_than_gpus_are_refused(join_in, environment):
    with pytest.raises(InputError, match=r"^8 Slurm tasks .* its 4 GPUs.*--ntasks-per-node=1"):
        join_in(environment)
