"""Saves and restores a pytree of NumPy arrays with Orbax, under any local path."""

import contextlib
import json
import logging
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@contextlib.contextmanager
def _preserve_root_logger() -> Iterator[None]:
    """Orbax logs through absl, which calls `logging.basicConfig` if the root has no handler."""
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


with _preserve_root_logger():
    import orbax.checkpoint as ocp

# Orbax and its dependencies do not take a path literally: epath globs it and maps /gs/, /s3/ and
# /az/ to buckets, and TensorStore parses it as a URL. A path that matches this is safe.
_LITERAL_PATH = re.compile(r"(?!/(gs|gcs|s3|az)(/|$))(?!.*__lock)([A-Za-z]:)?[\w ./-]+")


@_preserve_root_logger()
def save_tree(path: Path, tree: Any) -> None:
    with _alias_directory(path.parent) as directory:
        _create_checkpointer().save(directory / path.name, jax.tree.map(_encode_leaf, tree))


@_preserve_root_logger()
def restore_tree(path: Path) -> Any:
    with _alias_directory(path.parent) as directory:
        return jax.tree.map(_decode_leaf, _create_checkpointer().restore(directory / path.name))


def _encode_leaf(leaf: Any) -> Any:
    """Orbax refuses an array of size zero, so its dtype and shape are stored as a string."""
    return leaf if np.size(leaf) else json.dumps([leaf.dtype.name, leaf.shape])


def _decode_leaf(leaf: Any) -> Any:
    if not isinstance(leaf, str):
        return leaf
    dtype, shape = json.loads(leaf)
    return np.empty(shape, jnp.dtype(dtype))


def is_literal_path(path: Path) -> bool:
    """Whether Orbax reads the absolute `path` as that local path."""
    return _LITERAL_PATH.fullmatch(path.as_posix()) is not None


@contextlib.contextmanager
def _alias_directory(directory: Path) -> Iterator[Path]:
    """Yields `directory` if Orbax takes it literally, and otherwise a temporary symlink to it."""
    if is_literal_path(directory):
        yield directory
        return
    # A scheduler may put a job array's index, in brackets, in TMPDIR.
    parent = None if is_literal_path(Path(tempfile.gettempdir())) else "/tmp"
    with tempfile.TemporaryDirectory(dir=parent) as temporary_directory:
        link = Path(temporary_directory, "checkpoint")
        link.symlink_to(directory, target_is_directory=True)
        yield link


def _create_checkpointer() -> ocp.Checkpointer:
    """For NumPy arrays, with none of the barriers at which it would wait for other processes."""
    index = jax.process_index()
    options = ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=options)
