"""The layout of MovieLens: ratings.csv, movies.csv and tags.csv. Genres and tags make a graph."""

import dataclasses
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.data.columns import TEXT, join_cells, split_lists
from jaxrec.data.files import find_files
from jaxrec.data.options import ReadOptions
from jaxrec.data.readers.tables import read_table
from jaxrec.data.schema import Schema
from jaxrec.data.table import Contents, Table

TAG_COLUMNS = ("user", "item", "tag")
_RATINGS, _MOVIES, _TAGS = "ratings.csv", "movies.csv", "tags.csv"


def find(folder: Path) -> dict[str, Path]:
    return find_files(folder, needed=[_RATINGS, _MOVIES], optional=[_TAGS])


def read(files: dict[str, Path], options: ReadOptions) -> Contents:
    return combine_tables(
        read_table(files[_RATINGS], Schema.create("interactions", options)),
        read_table(files[_MOVIES], Schema.create("items", options)),
        read_table(files[_TAGS], Schema(TAG_COLUMNS, (), options)) if _TAGS in files else None,
    )


def combine_tables(ratings: Table, movies: Table, tags: Table | None) -> Contents:
    """A tag keeps its author, so that a held-out user's can be left out of training."""
    triples = [_make_triples("genre", *[pa.array([], TEXT)] * 2)]
    if movies.has("attributes"):
        genres = pc.replace_substring(movies.get_text("attributes"), "(no genres listed)", "")
        movies, (row, genre) = movies.with_columns({"attributes": genres}), split_lists(genres)
        triples.append(_make_triples("genre", movies.get_ids("item").take(row), genre))
    if tags:
        names = pc.utf8_lower(tags.get_text("tag"))
        tagged = _make_triples("tag", tags.get_ids("item"), names, tags.get_ids("user"))
        triples.append(tagged.filter(tagged["tail"].is_valid()))
    graph = Table.from_frame(pa.concat_tables(triples), "graph", movies.source)
    graph = dataclasses.replace(graph, ignored=(), headers={})
    return {"interactions": ratings, "items": movies, "graph": graph}, ()


def _make_triples(
    relation: str, films: pa.Array, names: pa.Array, users: pa.Array | None = None
) -> pa.Table:
    """The tails are named "tag: 300", as a bare 300 would be the film of that id."""
    kind = pa.scalar(relation, TEXT)
    return pa.table(
        {
            "head": films,
            "relation": pa.repeat(kind, len(films)),
            "tail": join_cells([kind, names], ": "),
            "author": pa.nulls(len(films), TEXT) if users is None else users,
        }
    )
