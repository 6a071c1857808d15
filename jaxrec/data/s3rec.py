"""The layout of the S3-Rec datasets: NAME.txt beside NAME_item2attributes.json."""

from pathlib import Path

from jaxrec.data.files import parse_json, read_text
from jaxrec.data.options import ReadOptions
from jaxrec.data.readers.user_lists import parse_user_lists
from jaxrec.data.table import Table
from jaxrec.errors import InputError

_ATTRIBUTES = "_item2attributes.json"


def find(path: Path) -> tuple[Path, Path] | None:
    """The sequences and the attributes, if `path` is such a pair's folder or its sequences."""
    folder = path if path.is_dir() else path.parent
    files = {file.name.lower(): file for file in folder.iterdir()}
    pairs = [
        (files[sequences], file)
        for name, file in sorted(files.items())
        if name.endswith(_ATTRIBUTES)
        and (sequences := name.removesuffix(_ATTRIBUTES) + ".txt") in files
        and path in (folder, files[sequences])
    ]
    if len(pairs) > 1:
        names = ", ".join(sequences.name for sequences, _ in pairs)
        raise InputError(f"{path} holds several datasets: give the path of one of {names}")
    return pairs[0] if pairs else None


def read(sequences: Path, attributes: Path, options: ReadOptions) -> dict[str, Table]:
    """Each line of `sequences` is a user, then that user's items, oldest first, all numbers."""
    text = read_text(sequences, options.encoding)
    for number, line in enumerate(text.split("\n"), 1):
        if (words := line.split()) and (len(words) < 2 or not "".join(words).isdecimal()):
            raise InputError(
                f"{sequences}, line {number}: expected a user's number and then the items' "
                f"numbers, separated by spaces, not {line[:80]!r}"
            )
    lists = parse_json(read_text(attributes, options.encoding), str(attributes))
    for item, names in lists.items():
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(f"{attributes}: item {item!r} needs a list of attributes")
    listing = {"item": list(lists), "attributes": list(lists.values())}
    return {
        "interactions": Table.from_raw(parse_user_lists(text, str(sequences)), "interactions"),
        "items": Table.from_frame(listing, "items", str(attributes)),
    }
