"""The options that say how to read data, checked once."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Self

from jaxrec.errors import InputError, unknown

Columns = Mapping[str, str | Sequence[str]]
DATE_ORDERS = ("dmy", "mdy", "ymd")
# For each kind of table, its required and its optional columns.
TABLE_COLUMNS = {
    "interactions": (("user", "item"), ("timestamp", "rating", "review", "event", "quantity")),
    "items": (("item",), ("title", "attributes")),
    "graph": (("head", "relation", "tail"), ("author",)),
    "links": (("item", "entity"), ()),
}


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """The keywords of `load_data`, which describes them.

    Attributes:
        columns: Headers for some of our columns. Where a table has one, no other can be that
            column. An empty header leaves the column unread.
    """

    columns: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    dates: str | None = None
    skip_incomplete: bool = False
    column_names: tuple[str, ...] = ()
    encoding: str | None = None
    positive_threshold: float | None = None

    @classmethod
    def create(
        cls,
        columns: Columns | None = None,
        dates: str | None = None,
        skip_incomplete: bool = False,
        column_names: Sequence[str] | None = None,
        encoding: str | None = None,
        positive_threshold: float | None = None,
    ) -> Self:
        known = {name for groups in TABLE_COLUMNS.values() for group in groups for name in group}
        headers = {}
        for column, given in (columns or {}).items():
            if column not in known:
                raise unknown("column", str(column), known)
            several = isinstance(given, list | tuple)
            headers[column] = [str(one) for one in given] if several else [str(given)]
        if dates not in (None, *DATE_ORDERS):
            raise unknown("order of dates", str(dates), DATE_ORDERS)
        if not isinstance(column_names, list | tuple | None):
            raise InputError(f"column_names must be a list of names, not {column_names!r}")
        try:
            "".encode(encoding or "utf-8")
        except (LookupError, TypeError) as error:
            raise InputError(
                f"unknown encoding {encoding!r}: give a name such as utf-8, cp1252 or utf-16"
            ) from error
        if positive_threshold is not None and not (
            isinstance(positive_threshold, numbers.Real) and math.isfinite(positive_threshold)
        ):
            raise InputError(f"positive_threshold must be a number, not {positive_threshold!r}")
        names = tuple(map(str, column_names or ()))
        return cls(headers, dates, skip_incomplete, names, encoding, positive_threshold)

    def require_only(self, allowed: Sequence[str], subject: str) -> None:
        """Refuses the options that `subject` would ignore."""
        for name, default in dataclasses.asdict(ReadOptions()).items():
            if name not in allowed and getattr(self, name) != default:
                raise InputError(f"{subject} takes no {name}")
