"""Writes ReDial's graph as tables, from the pickles that KGSF's authors publish it in."""

import collections
import csv
import pickle
from pathlib import Path
from typing import Any

from jaxrec.errors import InputError

_CONTAINERS = {("builtins", "list"): list, ("collections", "defaultdict"): collections.defaultdict}


class _Plain(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _CONTAINERS:
            raise InputError(f"a pickle may hold only plain containers, not {module}.{name}")
        return _CONTAINERS[module, name]


def read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        return _Plain(file).load()


def write_tables(pickles: Path, folder: Path) -> None:
    """Call it only once their checksums have matched."""
    edges, numbers, films = (
        read_pickle(pickles / f"{name}.pkl") for name in ("subkg", "entity2entityId", "id2entity")
    )
    names = {number: name for name, number in numbers.items()}
    graph = [
        (names[head], relation, names[tail])
        for head, pairs in edges.items()
        for relation, tail in pairs
        if head != tail
    ]
    links = [(film, entity) for film, entity in films.items() if entity]
    tables: dict[str, list[Any]] = {
        "graph": [("head", "relation", "tail"), *graph],
        "links": [("item", "entity"), *links],
    }
    for kind, rows in tables.items():
        with (folder / f"{kind}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
