"""Lists of different lengths, held as spans of one flat array."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Int


@dataclasses.dataclass(frozen=True, eq=False)
class Ragged:
    """Row r is `values[starts[r]:ends[r]]`. Rows may overlap, so a prefix costs no copy."""

    values: Int[np.ndarray, " values"]
    starts: Int[np.ndarray, " rows"]
    ends: Int[np.ndarray, " rows"]

    @classmethod
    def from_lengths(
        cls, values: Int[np.ndarray, " values"], lengths: Int[np.ndarray, " rows"]
    ) -> Self:
        ends = np.cumsum(lengths, dtype=np.int64)
        return cls(values, ends - lengths, ends)

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> Self:
        values = np.fromiter(itertools.chain.from_iterable(lists), np.int32)
        return cls.from_lengths(values, np.fromiter(map(len, lists), np.int64, len(lists)))

    @property
    def lengths(self) -> Int[np.ndarray, " rows"]:
        return self.ends - self.starts

    def __len__(self) -> int:
        return len(self.starts)

    def row(self, index: int) -> Int[np.ndarray, " length"]:
        return self.values[self.starts[index] : self.ends[index]]

    def take(self, rows: slice | np.ndarray) -> "Ragged":
        return Ragged(self.values, self.starts[rows], self.ends[rows])

    def cells(self) -> tuple[Int[np.ndarray, " cells"], Int[np.ndarray, " cells"]]:
        """For every element, row after row: its row, and its index in `values`."""
        lengths = self.lengths
        rows = np.repeat(np.arange(len(lengths)), lengths)
        return rows, np.arange(len(rows)) + (self.ends - np.cumsum(lengths))[rows]

    def padded(self, width: int) -> Int[np.ndarray, "rows width"]:
        """The rows, none longer than `width`, with -1 after their ends."""
        rows, indices = self.cells()
        table = np.full((len(self), width), -1, np.int32)
        table[rows, indices - self.starts[rows]] = self.values[indices]
        return table

    def head(self, most: int | np.ndarray) -> "Ragged":
        return Ragged(self.values, self.starts, np.minimum(self.ends, self.starts + most))

    def tail(self, most: int) -> "Ragged":
        return Ragged(self.values, np.maximum(self.starts, self.ends - most), self.ends)

    def packed(self) -> "Ragged":
        """The same rows, one after another in values of their own."""
        return Ragged.from_lengths(self.values[self.cells()[1]], self.lengths)

    def where(self, keep: Bool[np.ndarray, " values"]) -> "Ragged":
        bounds = np.concatenate([[0], np.cumsum(keep)])
        return Ragged(self.values[keep], bounds[self.starts], bounds[self.ends])

    def expand(self, parts: "Ragged") -> "Ragged":
        """With a row of `parts` in place of each of `values`."""
        parts = parts.packed()
        bounds = np.concatenate([[0], parts.ends])
        return Ragged(parts.values, bounds[self.starts], bounds[self.ends])

    @classmethod
    def constant(cls, row: Sequence[int], rows: int) -> Self:
        return cls(np.array(row, np.int32), np.zeros(rows, np.int64), np.full(rows, len(row)))

    @classmethod
    def join(cls, *parts: "Ragged") -> Self:
        """Row r is row r of each part in turn."""
        lengths = np.sum([part.lengths for part in parts], axis=0)
        joined = cls.from_lengths(np.empty(lengths.sum(), np.int32), lengths)
        starts = joined.starts.copy()
        for part in parts:
            rows, indices = part.cells()
            joined.values[starts[rows] + indices - part.starts[rows]] = part.values[indices]
            starts += part.lengths
        return joined
