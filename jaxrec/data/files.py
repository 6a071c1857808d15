"""Files as bytes, as text and as JSON, gzipped or not, within the limits on input."""

import contextlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from jaxrec import limits
from jaxrec.data.nesting import require_shallow
from jaxrec.errors import InputError


def split_name(path: Path) -> tuple[str, str]:
    """`("items", ".csv")` for Items.CSV.gz."""
    plain = Path(path.name.lower().removesuffix(".gz"))
    return plain.stem, plain.suffix


def find_files(folder: Path, needed: Sequence[str], optional: Sequence[str]) -> dict[str, Path]:
    """The files of these names, in any case and gzipped or not; none unless all `needed` are."""
    files = [("".join(split_name(file)), file) for file in sorted(folder.iterdir())]
    found = {name: file for name, file in files if name in (*needed, *optional)}
    if not found.keys() >= set(needed):
        return {}
    for name, file in files:
        if found.get(name, file) != file:
            raise InputError(f"{folder} has both {file.name} and {found[name].name}: keep one")
    return found


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    try:
        with pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else None) as stream:
            yield stream
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error


def read_bytes(path: Path, byte_count: int | None = None) -> bytes:
    with open_bytes(path) as stream:
        return stream.read(byte_count)


def _read_short_lines(path: Path) -> io.BytesIO:
    """Stops at the first line that is too long, however much follows it."""
    content, line_start = io.BytesIO(), 0
    with open_bytes(path) as stream:
        while block := stream.read(2**20):
            ends = [
                end for mark in b"\n\r" for end in (block.find(mark), block.rfind(mark)) if end >= 0
            ]
            if content.tell() + min(ends, default=len(block)) - line_start > limits.LINE_BYTES:
                line = content.getvalue().count(b"\n") + 1
                raise InputError(
                    f"{path}, line {line} is over the limit of {limits.LINE_BYTES:,} bytes"
                )
            line_start = content.tell() + max(ends) + 1 if ends else line_start
            content.write(block)
    content.seek(0)
    return content


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, with a line feed for every kind of line end."""
    try:
        text = io.TextIOWrapper(_read_short_lines(path), encoding or "utf-8-sig").read()
    except UnicodeError as error:
        before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        raise InputError(
            f"{path}, line {before.count(b'\n') + 1} is not {encoding or 'UTF-8'} text: save it as "
            "UTF-8, or name its encoding, as in --encoding=cp1252 or --encoding=utf-16"
        ) from error
    # Files that were joined keep their byte-order marks.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")


def _decode_json(text: str, where: str) -> Any:
    """Numbers stay as they were written, since they may be ids."""
    require_shallow(text, where)
    try:
        return _DECODER.decode(text)
    except ValueError as error:
        raise InputError(f"{where} is not JSON: {error}") from error


_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def _require_object(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{where} is not a JSON object")
    return value


def parse_json(text: str, where: str) -> dict[str, Any]:
    return _require_object(_decode_json(text, where), where)


def read_json_records(
    path: Path, encoding: str | None = None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of JSON Lines by line number, or those of one JSON array by their number."""
    text = read_text(path, encoding)
    if re.match(r"\s*\[", text):
        for number, record in enumerate(_decode_json(text, str(path)), 1):
            yield number, _require_object(record, f"{path}, record {number}")
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, parse_json(line, f"{path}, line {number}")
