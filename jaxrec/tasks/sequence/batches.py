"""Histories as packed rows of one shape, for training and for requests.

A history of n items has n + 1 slots: slot 0 holds a start token and slot j the j-th item, so the
state at slot j predicts what follows j items, and slot 0 learns the cold start. A window is a run
of at most `max_items` slots. Attributes are numbered from 1 here, so that 0 is always padding.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxrec.data.ragged import Ragged
from jaxrec.tasks.sequence.examples import Assets, draw_attributes
from jaxrec.training.packing import pack

START, MASK = -1, -2
MEAN_PICKED_ATTRIBUTES = 2.5


class Rows(NamedTuple):
    """Windows side by side. Positions count from 0 in each; padding is all zeros."""

    items: Int[Any, "rows length"]
    positions: Int[Any, "rows length"]


class Context(NamedTuple):
    """What a model keeps of a history to score with: its last state, and its latest items."""

    states: Float[Any, "queries width"]
    latest: Int[Any, "queries latest"]


class NextItems(NamedTuple):
    """Rows, and in each row targets, with the column whose state predicts each."""

    rows: Rows
    targets: Int[Any, "rows length"]
    sources: Int[Any, "rows length"]
    real: Bool[Any, "rows length"]


class Picks(NamedTuple):
    """A few columns of each row, and some attributes of the item that each stands for."""

    columns: Int[Any, "rows picks"]
    real: Bool[Any, "rows picks"]
    attributes: Int[Any, "rows picks attributes"]


def row_length(max_items: int) -> int:
    return -(-max_items // 16) * 16


def _runs(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of consecutive integers: each integer's run, and the integers."""
    return Ragged(starts, starts, starts + lengths).cells()


def _lay_out(
    histories: Ragged,
    first: Int[np.ndarray, " windows"],
    lengths: Int[np.ndarray, " windows"],
    places: Int[np.ndarray, " windows"],
    shape: tuple[int, int],
) -> Rows:
    """Writes each history's slots from `first` on into the flat place given for them."""
    window, cells = _runs(places, lengths)
    position = cells - places[window]
    slot = first[window] + position
    items, positions = np.zeros((2, shape[0] * shape[1]), np.int32)
    items[cells] = START
    later = slot > 0
    items[cells[later]] = histories.values[(histories.starts[window] + slot - 1)[later]]
    positions[cells] = position
    return Rows(items.reshape(shape), positions.reshape(shape))


def last_windows(histories: Ragged, max_items: int) -> tuple[Rows, Int[np.ndarray, " histories"]]:
    """The end of each history, and the flat place of its last slot."""
    lengths = np.minimum(histories.lengths + 1, max_items)
    places, rows = pack(lengths, row_length(max_items))
    first = histories.lengths + 1 - lengths
    shape = rows, row_length(max_items)
    return _lay_out(histories, first, lengths, places, shape), places + lengths - 1


def _shuffle_and_pack(
    rng: np.random.Generator, sizes: Int[np.ndarray, " windows"], length: int
) -> tuple[Int[np.ndarray, " windows"], tuple[int, int]]:
    order = rng.permutation(len(sizes))
    places = np.empty_like(order)
    places[order], rows = pack(sizes[order], length)
    row, column = np.divmod(places, length)
    return rng.permutation(rows)[row] * length + column, (rows, length)


def _window_start(
    rng: np.random.Generator, slots: np.ndarray, user: np.ndarray, slot: np.ndarray, max_items: int
) -> np.ndarray:
    """Cuts each history too long for one window every `max_items`, from a random offset."""
    offset = np.where(slots > max_items, rng.integers(max_items, size=len(slots)), 0)[user]
    return np.maximum(slot - (slot - offset) % max_items, 0)


def next_items(rng: np.random.Generator, assets: Assets, max_items: int, causal: bool) -> NextItems:
    """Every training event once, as a target of the slot just before its basket.

    One-way attention lets a window serve all its slots; two-way attention only its last.
    """
    training, length = assets.training, row_length(max_items)
    user, events = training.cells()
    source = assets.basket[events] - training.starts[user]
    if causal:
        first = _window_start(rng, training.lengths, user, source, max_items)
    else:
        first = np.maximum(source + 1 - max_items, 0)
    opens = np.diff(training.starts[user] + (first if causal else source), prepend=-1) > 0
    # A basket can hold more targets than a row: its window is then repeated.
    rank = np.arange(len(user)) - np.flatnonzero(opens)[np.cumsum(opens) - 1]
    heads = np.flatnonzero(rank % length == 0)
    counts = np.diff(heads, append=len(user))
    lengths = source[heads + counts - 1] - first[heads] + 1
    places, shape = _shuffle_and_pack(rng, np.maximum(lengths, counts), length)

    window, cells = _runs(places, counts)
    targets, sources, real = np.zeros((3, shape[0] * length), np.int32)
    targets[cells] = training.values[events]
    sources[cells] = places[window] % length + source - first
    real[cells] = 1
    rows = _lay_out(training.take(user[heads]), first[heads], lengths, places, shape)
    return NextItems(rows, targets.reshape(shape), sources.reshape(shape), real.reshape(shape) > 0)


def whole_histories(rng: np.random.Generator, assets: Assets, max_items: int) -> Rows:
    """Every slot of every training history once."""
    slots = assets.training.lengths + 1
    user, slot = _runs(np.zeros_like(slots), slots)
    heads = np.flatnonzero(slot == _window_start(rng, slots, user, slot, max_items))
    lengths = np.diff(heads, append=len(slot))
    places, shape = _shuffle_and_pack(rng, lengths, row_length(max_items))
    return _lay_out(assets.training.take(user[heads]), slot[heads], lengths, places, shape)


def pick(
    rng: np.random.Generator,
    assets: Assets,
    items: Int[np.ndarray, "rows length"],
    eligible: Bool[np.ndarray, "rows length"],
    picks: int,
    max_attributes: int,
) -> Picks:
    """Random eligible columns, each with a few of its item's attributes."""
    columns = np.argsort(rng.random(items.shape) - eligible, axis=1)[:, :picks].astype(np.int32)
    real = np.take_along_axis(eligible, columns, axis=1)
    chosen = np.take_along_axis(items, columns, axis=1)[real]
    drawn = draw_attributes(rng, assets.item_attributes, chosen, max_attributes) + 1
    sizes = rng.geometric(1 / MEAN_PICKED_ATTRIBUTES, len(drawn))
    attributes = np.zeros((*columns.shape, max_attributes), np.int32)
    attributes[real] = drawn * (np.arange(max_attributes) < sizes[:, None])
    return Picks(columns, real, attributes)
