"""The layout of ReDial: dialogues that name films as @id, and a table of the films' titles."""

import html
import re
from pathlib import Path
from typing import Any

from jaxrec.data.dialogues import Dialogue, parse_turns
from jaxrec.data.files import find_files, read_json_records
from jaxrec.data.options import ReadOptions
from jaxrec.data.readers.tables import read_table
from jaxrec.data.schema import Schema
from jaxrec.data.table import Contents, Table
from jaxrec.errors import InputError

_FILMS = "movies_with_mentions.csv"
# Some copies have set a part of the training file aside. Validation is drawn from both.
_PARTS = ("train_data.jsonl", "valid_data.jsonl", "test_data.jsonl")
_MENTION = re.compile(r"@(\d+)")


def find(folder: Path) -> dict[str, Path]:
    """ReDial's files by name, if `folder` has its training dialogues."""
    files = find_files(folder, needed=_PARTS[:1], optional=[*_PARTS[1:], _FILMS])
    if files and _FILMS not in files:
        raise InputError(f"{folder} has ReDial's {_PARTS[0]} but no {_FILMS}")
    return files


def read(files: dict[str, Path], options: ReadOptions) -> Contents:
    """The items, and the dialogues with each @id written out as its title."""
    films = read_table(files[_FILMS], Schema.create("items", options))
    if not films.has("title"):
        raise InputError(f"{files[_FILMS]} has no 'movieName' column")
    names = zip(films.get_ids("item").to_pylist(), films.get_text("title").to_pylist(), strict=True)
    titles = {item: _plain(title or item) for item, title in names}
    dialogues = tuple(
        _dialogue(record, titles, part == _PARTS[-1], f"{files[part]}, line {number}")
        for part in _PARTS
        if part in files
        for number, record in read_json_records(files[part], options.encoding)
    )
    listing = {"item": list(titles), "title": list(titles.values())}
    return {"items": Table.from_frame(listing, "items", films.source)}, dialogues


def _plain(text: str) -> str:
    return " ".join(html.unescape(text).split())


def _dialogue(record: dict[str, Any], titles: dict[str, str], test: bool, where: str) -> Dialogue:
    def written_out(mention: re.Match[str]) -> str:
        if mention[1] not in titles:
            if mention[1] in (record.get("movieMentions") or ()):
                raise InputError(f"{where} names the film {mention[0]}, which {_FILMS} lacks")
            return mention[0]
        before = mention.string[mention.start() - 1 : mention.start()]
        return " " * before.isalnum() + titles[mention[1]]

    try:
        roles = {record["initiatorWorkerId"]: "user", record["respondentWorkerId"]: "assistant"}
        turns = [
            {
                "role": roles[message["senderWorkerId"]],
                "text": _MENTION.sub(written_out, _plain(message["text"])),
                "items": [item for item in _MENTION.findall(message["text"]) if item in titles],
            }
            for message in record["messages"]
        ]
        return Dialogue(str(record["conversationId"]), parse_turns(turns, where), test)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{where} is not a ReDial dialogue, with a conversationId, two workers' ids, and "
            f"messages that each have a text and one of those as sender ({error!r})"
        ) from error
