"""The one mesh: every device holds all the weights, and a share of each batch."""

import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxrec.training import hosts


@functools.cache
def _sharding(all_hosts: bool, *axes: str) -> NamedSharding:
    devices = jax.devices() if all_hosts else jax.local_devices()
    return NamedSharding(Mesh(np.array(devices), ("batch",)), PartitionSpec(*axes))


def size() -> int:
    return _sharding(hosts.several()).num_devices


def evenly(rows: int) -> int:
    """The fewest rows, from `rows` up, that divide among the devices."""
    return rows + -rows % size()


def everywhere() -> NamedSharding | None:
    """For jit's `out_shardings`. One device needs none, and is called faster without."""
    return _sharding(hosts.several()) if size() > 1 else None


def replicate[Tree](tree: Tree) -> Tree:
    """A copy on every device."""
    if not hosts.several():
        return jax.device_put(tree, everywhere())

    def copy(leaf: Any) -> jax.Array:
        if getattr(leaf, "is_fully_addressable", True):
            local = jax.device_put(leaf, _sharding(False))
            shards = [shard.data for shard in local.addressable_shards]
            return jax.make_array_from_single_device_arrays(local.shape, _sharding(True), shards)
        return leaf

    return jax.tree.map(copy, tree)


def split[Tree](batch: Tree) -> Tree:
    """Each device's share of the first axis, once rows of zeros have made it divide.

    A process sends only the rows of its own devices. A single row is not worth sharing out.
    """

    def share(rows: Any) -> Any:
        if len(rows) == 1:
            return rows
        padding = [(0, evenly(len(rows)) - len(rows))] + [(0, 0)] * (rows.ndim - 1)
        rows = np.pad(rows, padding) if padding[0][1] else np.asarray(rows)
        sharding = _sharding(hosts.several(), "batch")
        return jax.make_array_from_callback(rows.shape, sharding, rows.__getitem__)

    return jax.tree.map(share, batch) if size() > 1 else batch


def split_within_step[Tree](batch: Tree) -> Tree:
    """Likewise for a batch that a compiled step makes itself."""
    if size() == 1:
        return batch
    return jax.lax.with_sharding_constraint(batch, _sharding(hosts.several(), "batch"))


def to_host(tree: Any) -> Any:
    """As NumPy arrays, whole in every process."""
    if hosts.several():
        tree = jax.tree.map(_gathered, tree)
    return jax.device_get(tree)


def _gathered(leaf: Any) -> Any:
    if getattr(leaf, "is_fully_addressable", True) or leaf.is_fully_replicated:
        return leaf
    return jax.jit(_identity, out_shardings=everywhere())(leaf)


def _identity(leaf: jax.Array) -> jax.Array:
    return leaf
