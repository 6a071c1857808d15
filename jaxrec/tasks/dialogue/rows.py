"""The generator's batches: replies packed in rows, beside the passages that they read.

The replies of one dialogue share its turns, so a turn's keys and values are made once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from jaxtyping import Float, Int

from jaxrec.data.ragged import Ragged
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.passages import Passages

_CONTEXTS_A_ROW = 3
_MOST_CASES_A_ROW = 24


class Memory(NamedTuple):
    """The encoder's side. Passages count from 1. A frozen encoder's `states` are given."""

    tokens: Int[np.ndarray, "rows length"]
    positions: Int[np.ndarray, "rows length"]
    passage: Int[np.ndarray, "rows length"]
    states: Float[np.ndarray, "rows length width"] | None


class Rows(NamedTuple):
    """A batch. Its cases count from 1, and `slot` says which of its row's a target belongs to.

    Attributes:
        first: With `last`, the range of passages that each case reads.
    """

    memory: Memory
    targets: Int[np.ndarray, "rows steps"]
    positions: Int[np.ndarray, "rows steps"]
    slot: Int[np.ndarray, "rows steps"]
    cases: Int[np.ndarray, "rows slots"]
    first: Int[np.ndarray, "rows slots"]
    last: Int[np.ndarray, "rows slots"]


def row_sizes(config: CTACRSConfig) -> tuple[int, int, int]:
    """A row's room for the encoder's tokens, for the decoder's, and for cases."""
    if config.reading == "joined":
        return config.context_tokens, config.reply_tokens, 1
    steps = max(config.context_tokens, config.reply_tokens)
    return _CONTEXTS_A_ROW * config.context_tokens, steps, _MOST_CASES_A_ROW


def _lay_out(
    config: CTACRSConfig, passages: Passages, replies: Ragged, order: np.ndarray
) -> Int[np.ndarray, "7 cases"]:
    """For each case: its row, its number, its slot, its reply's column, and the column, start
    and end of the tokens that its context adds to the row."""
    length, steps, slots = row_sizes(config)
    spans = passages.spans().take(order)
    cases = order, spans.starts, spans.ends, replies.lengths[order]
    row = slot = step = column = held_from = held_to = 0
    layout = []
    for case, start, end, size in zip(*(one.tolist() for one in cases), strict=True):
        shared = held_from <= start <= held_to <= end
        new = held_to if shared else start
        if column + end - new > length or step + size > steps or slot == slots:
            row, slot, step, column, new, shared = row + 1, 0, 0, 0, start, False
        layout.append((row, case, slot, step, column, new, end))
        slot, step, column = slot + 1, step + size, column + end - new
        held_from, held_to = held_from if shared else start, end
    return np.array(layout).T


def rows_for(config: CTACRSConfig, passages: Passages, replies: Ragged) -> tuple[int, int]:
    """How many rows make a training batch, and about how many batches an epoch."""
    rows = int(_lay_out(config, passages, replies, np.arange(len(replies)))[0, -1]) + 1
    size = max(round(cast(int, config.generator_batch_size) * rows / len(replies)), 1)
    return size, -(-rows // size)


class Batches(Sequence[Rows]):
    """Fills rows with the cases in `order`. A batch is made when it is asked for.

    Args:
        config: For the size of a row.
        passages: The contexts of all the cases.
        replies: Their targets.
        order: The cases to use. Those of one dialogue come together, and in their own order.
        rows: In a batch.
        states: Of `passages.tokens.values`, if the encoder is frozen.
    """

    def __init__(
        self,
        config: CTACRSConfig,
        passages: Passages,
        replies: Ragged,
        order: Int[np.ndarray, " cases"],
        rows: int,
        states: np.ndarray | None = None,
    ) -> None:
        self._passages, self._replies, self._states = passages, replies, states
        self._sizes = row_sizes(config)
        self.rows, self._layout = rows, _lay_out(config, passages, replies, order)

    def __len__(self) -> int:
        return int(self._layout[0, -1]) // self.rows + 1

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(index)
        low, high = np.searchsorted(self._layout[0], [index * self.rows, (index + 1) * self.rows])
        row, case, slot, step, column, start, end = self._layout[:, low:high]
        row, passages, tokens = row % self.rows, self._passages, self._passages.tokens
        length, steps, slots = self._sizes

        def table(width: int, places: tuple[np.ndarray, np.ndarray], values: Any) -> np.ndarray:
            filled = np.zeros((self.rows, width, *values.shape[1:]), values.dtype)
            filled[places] = values
            return filled

        own, cell = Ragged(tokens.values, start, end).cells()
        places = row[own], column[own] + cell - start[own]
        passage = np.searchsorted(tokens.ends, cell, side="right")
        columns = tokens.values[cell], cell - tokens.starts[passage], passage + 1
        states = None if self._states is None else table(length, places, self._states[cell])
        memory = Memory._make([*(table(length, places, one) for one in columns), states])
        replies = self._replies.take(case)
        own, cell = replies.cells()
        position = cell - replies.starts[own]
        places = row[own], step[own] + position
        said = [table(steps, places, one) for one in (replies.values[cell], position, slot[own])]
        by_case = case, passages.first[case], passages.last[case]
        return Rows._make([memory, *said, *(table(slots, (row, slot), one + 1) for one in by_case)])
