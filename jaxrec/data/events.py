"""From the rows of a log to its events: one a row, with ratings, times and negative feedback."""

import concurrent.futures
import dataclasses
from typing import Self

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Float, Int

from jaxrec.data import cell_lists, feedback
from jaxrec.data.columns import match_cells, split_lists
from jaxrec.data.id_columns import encode_ids
from jaxrec.data.ids import pair_keys
from jaxrec.data.table import Table

_EVIDENCE_OF_EVENT = ("timestamp", "review", "event", "quantity")
_FULL_MATRIX_SHARE = 0.9


@dataclasses.dataclass(frozen=True, eq=False)
class Interactions:
    """Events by user, then by time, then in file order.

    Attributes:
        moment: Numbers the distinct (user, time) pairs along that order, so events share it
            exactly when one user made them at one time.
        marked_negative: Has a negative quantity, or is an event such as a refund.
        positive_threshold: A rating below this is negative feedback too.
        negative: Negative feedback of either kind.
    """

    user: Int[np.ndarray, " events"]
    item: Int[np.ndarray, " events"]
    moment: Int[np.ndarray, " events"]
    rating: Float[np.ndarray, " events"] | None
    review: list[str | None] | None
    marked_negative: Bool[np.ndarray, " events"]
    positive_threshold: float
    negative: Bool[np.ndarray, " events"]

    def with_positive_threshold(self, threshold: float) -> Self:
        negative = self.marked_negative | self.find_low_ratings(threshold)
        return dataclasses.replace(self, positive_threshold=threshold, negative=negative)

    def pairs(self) -> Int[np.ndarray, " events"]:
        """One number for each event's user and item."""
        return pair_keys(self.user, self.item)

    def latest(self) -> Int[np.ndarray, " pairs"]:
        """For each pair of a user and an item, its latest event, and a rated one if it has any."""
        rated = np.zeros(len(self.item), bool) if self.rating is None else ~np.isnan(self.rating)
        order = np.lexsort((rated, pair := self.pairs()))
        return np.sort(order[np.diff(pair[order], append=-1) != 0])

    def find_low_ratings(self, threshold: float) -> Bool[np.ndarray, " events"]:
        if self.rating is None:
            return np.zeros(len(self.item), bool)
        return self.rating < threshold


def clean_log(log: Table) -> tuple[Table, list[str]]:
    """One event a row, with encoded ids and numeric ratings; and notes on what was changed."""
    log = _expand_lists(log)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        users = pool.submit(encode_ids, log, "user")
        log = log.with_columns({"item": encode_ids(log, "item"), "user": users.result()})
    if log.has("user") and (log.has("quantity") or log.has("event")):
        # A shop's log has guests. Elsewhere a missing user is more likely a fault of the export.
        log = log.drop_rows(log.find_empty("user"), "no user")
    log, notes = _clean_ratings(log) if log.has("rating") else (log, [])
    return log.drop_incomplete_rows(), notes


def _expand_lists(log: Table) -> Table:
    """A row that lists several items is an event for each. Its other lists run in parallel."""
    lists = cell_lists.normalize_item_lists(
        log.headers["item"][0], log.columns["item"], log.columns["user"]
    )
    if lists is None:
        return log
    rows, items = split_lists(lists)
    lengths = np.bincount(rows, minlength=len(log.rows))
    columns = {"item": items}
    for name in log.columns.keys() & {"timestamp", "rating", "event", "quantity"}:
        values = cell_lists.parse_explicit_lists(log.columns[name])
        is_list = values is not None or log.headers[name][0].endswith("_seq")
        if values is None:
            values = cell_lists.separate_values(log.get_text(name))
        value_rows, values = split_lists(values)
        differs = np.bincount(value_rows, minlength=len(log.rows)) != lengths
        if is_list:
            log.refuse(differs, name, "does not have one value for each of the row's items")
        # Otherwise a row's one value is for all its items. A date has separators of its own.
        is_date = name == "timestamp" and not match_cells(values, r"^[\d.]+$").all()
        if is_list or not (differs.any() or is_date):
            columns[name] = values
    expanded = log.take_rows(rows).with_columns(columns)
    counts = {**log.set_aside, "an empty list of items": int((lengths == 0).sum())}
    return dataclasses.replace(expanded, set_aside=counts)


def _clean_ratings(log: Table) -> tuple[Table, list[str]]:
    ratings, notes = log.get_numbers("rating"), []
    no_event = np.isnan(ratings)
    user_count, item_count = (len(log.columns[name].dictionary) for name in ("user", "item"))
    is_full_matrix = (
        min(user_count, item_count) > 1
        and len(ratings) >= _FULL_MATRIX_SHARE * user_count * item_count
        and not any(map(log.has, _EVIDENCE_OF_EVENT))
    )
    if markers := feedback.find_unrated_markers(ratings, is_full_matrix):
        marked = np.isin(ratings, markers)
        ratings = np.where(marked, np.nan, ratings)
        values = " or ".join(f"{value:g}" for value in markers)
        notes.append(
            f"Ratings of {values}, set apart from the scale, read as none: {marked.sum():,}"
        )
        if is_full_matrix:  # The marker only fills the matrix.
            no_event |= marked
    log = log.with_columns({"rating": pa.array(ratings, mask=np.isnan(ratings))})
    for column in _EVIDENCE_OF_EVENT:
        no_event &= log.find_empty(column)
    if log.has("rating"):
        log = log.drop_rows(no_event, "no rating and no other evidence of an event")
    return log, notes


def order_events(
    log: Table,
    user: Int[np.ndarray, " rows"],
    item: Int[np.ndarray, " rows"],
    time: Int[np.ndarray, " rows"],
) -> Interactions:
    order = _argsort_stably(time)
    order = order[_argsort_stably(user[order])]
    user, time, moment = user[order], time[order], np.zeros(len(order), np.int32)
    np.cumsum((user[1:] != user[:-1]) | (time[1:] != time[:-1]), out=moment[1:])
    marked = np.zeros(len(order), bool)
    if log.has("event"):
        marked |= feedback.find_negative_events(log.get_text("event"))[order]
    if log.has("quantity"):
        marked |= feedback.find_negative_quantities(log.get_text("quantity"))[order]
    rating = log.get_numbers("rating")[order] if log.has("rating") else None
    events = Interactions(
        user=user,
        item=item[order],
        moment=moment,
        rating=rating,
        review=log.get_text("review").take(order).to_pylist() if log.has("review") else None,
        marked_negative=marked,
        positive_threshold=-np.inf,
        negative=marked,
    )
    return events.with_positive_threshold(feedback.compute_positive_threshold(rating))


def _argsort_stably(values: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """Where a value and its row index fit one number, a plain sort is quicker."""
    bits, low = len(values).bit_length(), int(values.min()) if len(values) else 0
    if (int(values.max(initial=low)) - low).bit_length() + bits > 63:
        return np.argsort(values, kind="stable")
    keys = (values.astype(np.int64) - low) << bits | np.arange(len(values))
    return np.sort(keys) & (1 << bits) - 1
