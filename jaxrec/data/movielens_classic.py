"""The layouts of MovieLens 100K (u.data, u.item) and of 1M and 10M (ratings.dat, movies.dat)."""

import dataclasses
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.data import movielens
from jaxrec.data.columns import TEXT, join_cells
from jaxrec.data.files import find_files
from jaxrec.data.options import ReadOptions
from jaxrec.data.readers.delimited import read_delimited
from jaxrec.data.readers.tables import read_table
from jaxrec.data.schema import Schema
from jaxrec.data.table import Contents, Table

_RATING_COLUMNS = ("user", "item", "rating", "timestamp")
# The last 19 columns of u.item are flags for these, as its README lists them.
_GENRES = (
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary",
    "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi",
    "Thriller", "War", "Western",
)  # fmt: skip


def find(directory: Path) -> dict[str, Path]:
    return find_files(directory, needed=["u.data"], optional=["u.item"]) or find_files(
        directory, needed=["ratings.dat"], optional=["movies.dat", "tags.dat"]
    )


def read(files: dict[str, Path], options: ReadOptions) -> Contents:
    """Only 10M, which has tags, is published in UTF-8."""
    encoding = options.encoding or ("utf-8" if "tags.dat" in files else "latin-1")

    def name_columns(*names: str) -> ReadOptions:
        return dataclasses.replace(options, column_names=names, encoding=encoding)

    schema = Schema.create("interactions", name_columns(*_RATING_COLUMNS))
    ratings = read_table(files.get("u.data") or files["ratings.dat"], schema)
    if "u.item" in files:
        names = ("item", "title", "released", "video_released", "url", *_GENRES)
        movies = _read_genre_flags(files["u.item"], Schema.create("items", name_columns(*names)))
    elif "movies.dat" in files:
        schema = Schema.create("items", name_columns("item", "title", "genres"))
        movies = read_table(files["movies.dat"], schema)
    else:
        return {"interactions": ratings}, ()
    tags = None
    if "tags.dat" in files:
        schema = Schema(movielens.TAG_COLUMNS, (), name_columns(*movielens.TAG_COLUMNS, "time"))
        tags = read_table(files["tags.dat"], schema)
    return movielens.combine_tables(ratings, movies, tags)


def _read_genre_flags(path: Path, schema: Schema) -> Table:
    raw = read_delimited(path, schema)
    flagged = [
        pc.if_else(
            pc.equal(pc.utf8_trim_whitespace(raw.cells[name]), "1"), pa.scalar(name, TEXT), ""
        )
        for name in _GENRES[1:]
    ]
    cells = raw.cells.drop_columns(_GENRES).append_column("genres", join_cells(flagged, "|"))
    return Table.from_raw(dataclasses.replace(raw, cells=cells), schema)
