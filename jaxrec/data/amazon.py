"""Finds a file of Amazon reviews, of 2014, 2018 or 2023. It is then read as any table is."""

from pathlib import Path

from jaxrec.data.files import read_bytes, split_name
from jaxrec.errors import InputError


def find(folder: Path) -> Path | None:
    found = [file for file in sorted(folder.iterdir()) if _holds_reviews(file)]
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise InputError(f"{folder} holds several datasets: give the path of one of {names}")
    return found[0] if found else None


def _holds_reviews(file: Path) -> bool:
    if split_name(file)[1] not in (".json", ".jsonl") or not file.is_file():
        return False
    start = read_bytes(file, 2**16).lower()
    return b'"asin"' in start and (b'"reviewerid"' in start or b'"user_id"' in start)
