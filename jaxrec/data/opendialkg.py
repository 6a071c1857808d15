"""The layout that OpenDialKG is published in: chats among walks on a graph, and that graph."""

import json
import re
from pathlib import Path
from typing import Any

from jaxrec.data.dialogues import Dialogue, parse_turns
from jaxrec.data.files import find_files, read_text
from jaxrec.data.options import ReadOptions
from jaxrec.data.readers.tables import read_table
from jaxrec.data.schema import Schema
from jaxrec.data.table import Contents, Table
from jaxrec.errors import InputError

_CHATS, _GRAPH = "opendialkg.csv", "opendialkg_triples.txt"
_OF_WORKS = ("starred_actors", "directed_by", "written_by")


def find(folder: Path) -> dict[str, Path]:
    return find_files(folder, needed=[_CHATS, _GRAPH], optional=[])


def read(files: dict[str, Path], options: ReadOptions) -> Contents:
    """The items are the films and books that a walk passes. The graph keeps their own edges."""
    chats, triples = read_table(files[_CHATS], Schema(("messages",), (), options)), []
    for number, line in enumerate(read_text(files[_GRAPH], options.encoding).split("\n"), 1):
        if len(cells := line.split("\t")) != 3 and line.strip():
            raise InputError(f"{files[_GRAPH]}, line {number}: expected 3 cells, parted by tabs")
        if len(cells) == 3 and all(map(str.strip, cells)) and not cells[1].startswith("~"):
            triples.append([cell.strip() for cell in cells])
    works = {head for head, relation, _ in triples if relation in _OF_WORKS}
    if not works:
        raise InputError(
            f"{files[_GRAPH]} has no triple with the relation {' or '.join(_OF_WORKS)}: expected "
            "a head, a relation and a tail on each line, separated by tabs and not quoted"
        )
    items: set[str] = set()
    dialogues: list[Dialogue] = []
    for row, text in zip(
        chats.rows.tolist(), chats.get_required("messages").to_pylist(), strict=True
    ):
        where = f"{chats.source}, row {row}"
        try:
            turns = _turns(json.loads(text), works, items)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"{where} is not a list of OpenDialKG's actions ({error!r})"
            ) from error
        dialogues.append(Dialogue(str(len(dialogues)), parse_turns(turns, where)))
    kept = [triple for triple in triples if triple[0] in items]
    graph = {name: [one[n] for one in kept] for n, name in enumerate(("head", "relation", "tail"))}
    tables = {
        "items": Table.from_frame({"item": sorted(items)}, "items", chats.source),
        "graph": Table.from_frame(graph, "graph", str(files[_GRAPH])),
    }
    return tables, tuple(dialogues)


def _turns(actions: list[Any], works: set[str], items: set[str]) -> list[dict[str, Any]]:
    """A message names the works of the walks so far whose titles it has. They join `items`."""
    walked: dict[str, str] = {}
    turns = []
    for action in actions:
        if action["type"] == "chat":
            text = action["message"]
            named = [work for work, title in walked.items() if re.search(title, text.lower())]
            turns.append({"role": action["sender"], "text": text, "items": named})
        for triple in action.get("metadata", {}).get("path", (0, ()))[1]:
            for work in (end.strip() for end in triple[::2] if end.strip() in works):
                walked[work] = rf"(?<!\w){re.escape(work.partition(' (')[0].lower())}(?!\w)"
    items.update(walked)
    return turns
