"""Reads JSON Lines, or a JSON array of records."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxrec.data.columns import TEXT
from jaxrec.data.files import read_json_records
from jaxrec.data.schema import Schema
from jaxrec.data.table import RawTable

_MAX_UNMATCHED_COLUMNS = 64


def read_records(path: Path, schema: Schema) -> RawTable:
    records = dict(read_json_records(path, schema.options.encoding))
    names = list(dict.fromkeys(itertools.chain.from_iterable(records.values())))
    matched = schema.match(names, str(path))
    columns = dict.fromkeys(names, pa.nulls(len(records)))
    # Any of the first columns may hold the dates. Each record could have keys of its own.
    first = range(min(len(names), _MAX_UNMATCHED_COLUMNS))
    for index in {*itertools.chain(*matched.values()), *first}:
        columns[names[index]] = _convert_values([one.get(names[index]) for one in records.values()])
    return RawTable(str(path), pa.table(columns), np.array(list(records), np.int64))


def _convert_values(values: list[Any]) -> pa.Array:
    """As text, lists of text, or empty structs that stand for objects."""
    kinds = set(map(type, values))
    if list in kinds:
        values = [list(_flatten([value])) or None for value in values]
        kinds |= {type(one) for value in values for one in value or ()}
    if dict in kinds:
        return pa.array([None if value is None else {} for value in values], pa.struct([]))
    if list in kinds:
        lists = [value and [_encode(one) for one in value] for value in values]
        return pa.array(lists, pa.large_list(TEXT))
    if kinds <= {bool, type(None)}:
        return pa.array(values, pa.bool_())
    return pa.array([None if value is None else _encode(value) for value in values], TEXT)


def _encode(value: object) -> bytes:
    """JSON can spell half of a surrogate pair, which is no character."""
    return str(value).encode(errors="backslashreplace")


def _flatten(values: list[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list):
            yield from _flatten(value)
        elif value is not None:
            yield value
