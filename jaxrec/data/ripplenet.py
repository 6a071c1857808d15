"""The layout of RippleNet's datasets: ratings_final.txt and kg_final.txt, with no headers."""

from pathlib import Path

import numpy as np

from jaxrec.data.files import find_files
from jaxrec.data.options import ReadOptions
from jaxrec.data.readers.tables import read_columns
from jaxrec.data.schema import Schema
from jaxrec.data.table import Contents

_RATINGS, _GRAPH = "ratings_final.txt", "kg_final.txt"


def find(folder: Path) -> dict[str, Path]:
    return find_files(folder, needed=[_RATINGS], optional=[_GRAPH])


def read(files: dict[str, Path], options: ReadOptions) -> Contents:
    """Rows labelled 0 were drawn at random, so they are no events. An item is its own entity."""
    columns = ("user", "item", "rating")
    rows = read_columns(files[_RATINGS], Schema(columns, options=options), columns)
    label = rows.get_numbers("rating")
    rows.refuse(~np.isin(label, (0, 1)), "rating", "is not a label of 0 or 1")
    tables = {
        "interactions": rows.take_rows(np.flatnonzero(label == 1), ("user", "item")),
        "negatives": rows.take_rows(np.flatnonzero(label == 0), ("user", "item")),
    }
    if _GRAPH in files:
        tables["graph"] = read_columns(
            files[_GRAPH], Schema.create("graph", options), ("head", "relation", "tail")
        )
    return tables, ()
