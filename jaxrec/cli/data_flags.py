"""The flags that name data and say how to read it. Each is a keyword of `load_data`."""

from typing import TYPE_CHECKING, Any

import jaxrec
from jaxrec.cli.flags import Flag, named_values

if TYPE_CHECKING:
    from jaxrec.data.dataset import Dataset

DATA_FLAG = Flag(
    "data",
    str,
    "`sample`, a dataset's name, a table, a folder or a pattern.",
    "DATA",
    required=True,
)
# These describe one file, so `predict` takes them too.
FILE_FLAGS = [
    Flag("columns", list, "Headers that are not the usual ones.", "user:buyer,item:ref"),
    Flag("column_names", list, "The columns of a file with no header.", "user,item,rating"),
    Flag("encoding", str, "Of text files, if not UTF-8: cp1252, utf-16 and so on.", "NAME"),
]
READING_FLAGS = [
    *FILE_FLAGS,
    Flag("tables", list, "Files that have other names.", "interactions:orders.csv"),
    Flag("dates", str, "The order in dates such as 01/02/24: dmy, mdy or ymd.", "ORDER"),
    Flag("skip_incomplete", bool, "Set aside rows that lack an id or their time."),
    Flag(
        "positive_threshold",
        float,
        "A lower rating is negative feedback; by default the scale's midpoint.",
        "RATING",
    ),
]


def pop_reading_options(values: dict[str, Any]) -> dict[str, Any]:
    """Removes the reading flags from `values`, and returns them as keywords of `load_data`."""
    options = {flag.name: values.pop(flag.name) for flag in READING_FLAGS if flag.name in values}
    for name in options.keys() & {"columns", "tables"}:
        options[name] = named_values(name, options[name])
    return options


def load_data_from_flags(values: dict[str, Any]) -> "Dataset":
    """Removes `data` and the reading flags from `values`, and reads that data."""
    return jaxrec.load_data(values.pop("data"), **pop_reading_options(values))
