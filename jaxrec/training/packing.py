"""Packs sequences into rows of one length, with almost no padding, and rows into batches."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int


def pack(
    lengths: Int[np.ndarray, " sequences"], width: int
) -> tuple[Int[np.ndarray, " sequences"], int]:
    """Puts each sequence, in the order given, in the fullest row that has room for it.

    Returns:
        Where each sequence starts, as `row * width + column`, and the number of rows.
    """
    ends: list[list[int]] = [[] for _ in range(width + 1)]  # Of rows, by the room that is left.
    rooms = 0  # Bit n is set when some row has room for exactly n more.
    rows, starts = 0, []
    for length in lengths.tolist():
        if fits := rooms >> length:
            room = length + (fits & -fits).bit_length() - 1
            start = ends[room].pop()
            if not ends[room]:
                rooms ^= 1 << room
        else:
            room, start = width, rows * width
            rows += 1
        starts.append(start)
        ends[room - length].append(start + length)
        rooms |= 1 << (room - length)
    return np.array(starts, np.int64), rows


def in_batches(epoch: Any, rows: int) -> list[Any]:
    """Cuts a pytree of arrays into batches of `rows`, the last filled up with zeros."""
    leaves, structure = jax.tree.flatten(epoch)

    def cut(leaf: np.ndarray) -> np.ndarray:
        filled = np.zeros((len(leaf) + -len(leaf) % rows, *leaf.shape[1:]), leaf.dtype)
        filled[: len(leaf)] = leaf
        return filled.reshape(len(filled) // rows, rows, *leaf.shape[1:])

    return [jax.tree.unflatten(structure, batch) for batch in zip(*map(cut, leaves), strict=True)]


def take_rows(arrays: Any, rows: Int[np.ndarray, " *shape"]) -> Any:
    """Rows of a pytree of arrays, counted from 1. Row 0 is one of zeros."""

    def take(leaf: np.ndarray) -> np.ndarray:
        taken = leaf[rows - 1]
        taken[rows == 0] = 0
        return taken

    return jax.tree.map(take, arrays)


class Lazy(Sequence[Any]):
    """Batches that are made when they are asked for, as all at once would be too large."""

    def __init__(self, length: int, make: Callable[[int], Any]) -> None:
        self._length, self._make = length, make

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._make(range(self._length)[index])
