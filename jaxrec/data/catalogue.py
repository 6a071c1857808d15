"""Each item's title and attributes, from the items table or from the log's own columns."""

import dataclasses

import numpy as np
import pyarrow.compute as pc
from jaxtyping import Int

from jaxrec.data.columns import split_lists
from jaxrec.data.id_columns import number_ids
from jaxrec.data.ids import Ids, pair_keys
from jaxrec.data.ragged import Ragged
from jaxrec.data.schema import normalize_header
from jaxrec.data.table import Table

_MAX_MEDIAN_TITLE_LENGTH = 120


def drop_description_unless_title(table: Table, item: Int[np.ndarray, " rows"]) -> Table:
    """A description stands in for a title only if it is short, and mostly the same for an item."""
    if not table.has("title") or "title" in table.schema.options.columns:
        return table
    if not normalize_header(table.headers["title"][0]).endswith("description"):
        return table
    length = pc.approximate_median(pc.utf8_length(table.get_text("title"))).as_py()
    _, counts, _ = _find_commonest_titles(table, item)
    titled_rows = len(item) - table.columns["title"].null_count
    if length <= _MAX_MEDIAN_TITLE_LENGTH and 2 * counts.sum() >= titled_rows:
        return table
    columns = {name: cells for name, cells in table.columns.items() if name != "title"}
    ignored = (*table.ignored, *table.headers["title"])
    return dataclasses.replace(table, columns=columns, ignored=ignored)


def choose_titles(
    table: Table, item: Int[np.ndarray, " rows"], items: Ids
) -> tuple[list[str], int]:
    """Each item's commonest title, or else its id; and the number of items that have several."""
    if not table.has("title"):
        return items.names, 0
    rows, _, renamed_count = _find_commonest_titles(table, item)
    titles = list(items.names)
    for index, title in zip(
        item[rows].tolist(), table.get_text("title").take(rows).to_pylist(), strict=True
    ):
        titles[index] = title
    return titles, renamed_count


def _find_commonest_titles(
    table: Table, item: Int[np.ndarray, " rows"]
) -> tuple[Int[np.ndarray, " titled"], Int[np.ndarray, " titled"], int]:
    """For each item with a title, a row of its commonest one and that title's count.

    Among equally common titles, the last in the file wins.
    """
    title = np.asarray(table.get_text("title").dictionary_encode().indices.fill_null(-1))
    rows = np.flatnonzero(title >= 0)[::-1]
    keys = pair_keys(item[rows], title[rows])
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    order = np.lexsort((rows[first], counts, item[rows[first]]))
    rows, counts = rows[first][order], counts[order]
    ends = np.flatnonzero(np.diff(item[rows], append=-1))
    return rows[ends], counts[ends], int((np.diff(ends, prepend=-1) > 1).sum())


def collect_attributes(
    table: Table, item: Int[np.ndarray, " rows"], item_count: int
) -> tuple[Ids, Ragged]:
    """All attributes, and each item's distinct ones."""
    if not table.has("attributes"):
        return Ids([]), Ragged.from_lengths(np.zeros(0, np.int32), np.zeros(item_count, np.int64))
    row, names = split_lists(table.get_text("attributes"))
    attributes, (attribute,) = number_ids(names)
    owner, attribute = np.divmod(np.unique(pair_keys(item[row], attribute)), 2**32)
    counts = np.bincount(owner, minlength=item_count)
    return attributes, Ragged.from_lengths(attribute.astype(np.int32), counts)
