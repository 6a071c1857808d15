"""Answers a file of requests, one JSON object a line."""

import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import jaxrec
from jaxrec import limits
from jaxrec.errors import InputError
from jaxrec.requests import Request, decode_request

_REQUESTS_AT_ONCE = 8192


def answer_file(load: Callable[[], "jaxrec.Model"], path: Path, defaults: dict[str, Any]) -> None:
    """Answers each line that is not blank. Flags stand in for the fields that a line lacks."""

    def read(number: int, line: bytes) -> Request | str:
        try:
            return model.request(defaults | decode_request(line))
        except InputError as error:
            return f"line {number}: {error}"

    failures = 0
    with path.open("rb") as file:
        model = load()
        lines = (read(number, line) for number, line in enumerate(_lines(file), 1) if line.strip())
        while chunk := list(itertools.islice(lines, _REQUESTS_AT_ONCE)):
            answers = iter(model.recommend_many(one for one in chunk if isinstance(one, Request)))
            for one in chunk:
                failures += isinstance(one, str)
                print(
                    json.dumps({"error": one} if isinstance(one, str) else next(answers).to_dict())
                )
    if failures:
        raise InputError(f"{failures} of the requests in {path} had an error: see their lines")


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Of a line that is past the limit, only the start is held."""
    while line := file.readline(limits.LINE_BYTES + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(limits.LINE_BYTES)
        yield line
