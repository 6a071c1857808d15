"""These tests skip without a GPU. They need nothing from the parent directory's conftest.py."""

import jax
import numpy as np
import pytest

import jaxrec
from jaxrec.training.devices import full_float32

jaxrec.configure_process()


@pytest.fixture(scope="session")
def gpu():
    if jax.default_backend() != "gpu":
        pytest.skip("JAX finds no GPU")
    return jax.devices()[0]


@pytest.fixture(autouse=True)
def production_settings(gpu):
    """XLA's optimizations and true float32 products, as in `train`."""
    previous = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", False)
    with full_float32():
        yield
    jax.config.update("jax_disable_most_optimizations", previous)


@pytest.fixture
def run_on_gpu(gpu):
    return lambda function, *arguments: run_on(gpu, function, arguments)


@pytest.fixture
def run_on_cpu():
    return lambda function, *arguments: run_on(jax.devices("cpu")[0], function, arguments)


def run_on(device, function, arguments):
    with jax.default_device(device):
        outputs = jax.jit(function)(*jax.device_put(arguments, device))
    assert {one for leaf in jax.tree.leaves(outputs) for one in leaf.devices()} == {device}
    return outputs


@pytest.fixture
def assert_close():
    def assert_trees_close(actual, expected, tolerance):
        """Bounds each leaf's ‖actual − expected‖ / ‖expected‖, which is 1 for zeros.

        Some gradients, such as that of an attention key's bias, are 0 but for rounding. So a norm
        counts as at least a hundredth of the largest.
        """
        actual, expected = jax.tree.map(lambda x: np.asarray(x, np.float64), (actual, expected))
        floor = max(map(np.linalg.norm, jax.tree.leaves(expected))) / 100
        assert floor > 0
        errors = jax.tree.map(
            lambda a, b: float(np.linalg.norm(a - b) / max(np.linalg.norm(b), floor)),
            actual,
            expected,
        )
        too_large = {
            jax.tree_util.keystr(path): error
            for path, error in jax.tree.leaves_with_path(errors)
            if not error < tolerance
        }
        assert not too_large

    return assert_trees_close
