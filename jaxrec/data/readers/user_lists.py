"""Reads text with no header and one line a user: the user, then their items, oldest first."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.data.columns import TEXT
from jaxrec.data.table import RawTable

_MAX_LINES_TO_CHECK = 10_000


def is_user_lists(text: str) -> bool:
    """A table of events has no header either, but its users repeat, or it has Unix times."""
    lines = text.split("\n", _MAX_LINES_TO_CHECK)[:-1]
    rows = [words for line in lines if (words := line.split())]
    users, lengths = {row[0] for row in rows}, set(map(len, rows))
    if len(users) < max(len(rows), 2) or max(lengths) < 3:
        return False
    if any(re.search(r"[,;|:]", line) for line in lines):
        return False
    if len(lengths) > 1:
        return all(re.search(r"\d", user) for user in users)
    columns = list(zip(*rows, strict=True))[2:]
    is_value = re.compile(r"1\d{9}(\d{3})?|\d{9}|\d{4}-\d\d-.*|\d(\.\d+)?").fullmatch
    numeric = all(re.search(r"\d", word) for word in rows[0])
    return numeric and not all(map(is_value, columns[-1]))


def parse_user_lists(text: str, source: str) -> RawTable:
    lines = pc.utf8_trim_whitespace(pa.array(text.split("\n"), TEXT))
    words = pc.utf8_split_whitespace(lines)
    line, items = np.asarray(pc.list_parent_indices(words)), words.flatten()
    is_item = np.diff(line, prepend=-1) == 0
    users = pc.list_element(words, 0).take(line[is_item])
    alone = (np.asarray(pc.list_value_length(words)) == 1) & np.asarray(pc.not_equal(lines, ""))
    cells = pa.table({"user": users, "item": items.filter(is_item)})
    return RawTable(source, cells, line[is_item] + 1, {"a user with no item": int(alone.sum())})
