"""The layout of HetRec 2011's Last.fm data, with the graph that KGCN's authors added to it."""

from pathlib import Path

from jaxrec.data.files import find_files
from jaxrec.data.options import ReadOptions
from jaxrec.data.readers.tables import read_columns, read_table
from jaxrec.data.schema import Schema
from jaxrec.data.table import Contents
from jaxrec.errors import InputError

_PLAYS, _ARTISTS = "user_artists.dat", "artists.dat"
_GRAPH, _LINKS = "kg.txt", "item_index2entity_id.txt"


def find(folder: Path) -> dict[str, Path]:
    return find_files(folder, needed=[_PLAYS], optional=[_ARTISTS, _GRAPH, _LINKS])


def read(files: dict[str, Path], options: ReadOptions) -> Contents:
    """A play count is no rating: each row is one of its user's favourite artists."""
    tables = {"interactions": read_table(files[_PLAYS], Schema.create("interactions", options))}
    if _ARTISTS in files:
        tables["items"] = read_table(files[_ARTISTS], Schema.create("items", options))
    if _GRAPH in files:
        if _LINKS not in files:
            raise InputError(f"{files[_GRAPH]} needs {_LINKS} beside it, to tie it to the artists")
        tables["graph"] = read_columns(
            files[_GRAPH], Schema.create("graph", options), ("head", "relation", "tail")
        )
        tables["links"] = read_columns(
            files[_LINKS], Schema.create("links", options), ("item", "entity")
        )
    return tables, ()
