"""Word vectors in GloVe's text format: on each line a word, then its numbers."""

import io
import os
from collections.abc import Collection
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxrec.data.files import open_bytes
from jaxrec.errors import InputError


def read_vectors(file: str, words: Collection[str]) -> dict[str, Float[np.ndarray, " width"]]:
    """Those of the lower-case `words` that the file has, each from its first line in any case."""
    path, found, width = Path(os.path.expanduser(file)), {}, 0
    with open_bytes(path) as stream:
        for number, line in enumerate(io.TextIOWrapper(stream, "utf-8-sig", "replace"), 1):
            word, *rest = line.split(None, 1) or [""]
            word = word.lower()
            if not rest or (width and (word not in words or word in found)):
                continue
            cells = rest[0].split()
            if not width and len(cells) == 1 and word.isdigit():  # word2vec's count and width.
                continue
            width = width or len(cells)
            if len(cells) > width and not _numbers(cells[:1]).size:  # A phrase.
                continue
            if len(vector := _numbers(cells)) != width:
                raise InputError(
                    f"{path}, line {number}: expected a word and then {width} numbers, parted by "
                    f"spaces, not {line[:60].strip()!r}"
                )
            if word in words:
                found[word] = vector
    return found


def _numbers(cells: list[str]) -> Float[np.ndarray, " width"]:
    """Empty unless all are finite numbers."""
    try:
        numbers = np.array(cells, np.float32)
    except ValueError:
        return np.zeros(0)
    return numbers if np.isfinite(numbers).all() else np.zeros(0)
