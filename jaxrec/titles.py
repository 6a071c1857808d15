"""Finds ids by their titles, for a person who is typing."""

import heapq
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from jaxrec.errors import InputError

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: each character counts as a word.
_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_NORMALIZATION_BLOCK_SIZE = 256
_MAX_QUERY_WORDS = 1000  # Each is one pass over the titles that still match.


class Named(NamedTuple):
    id: str
    title: str


def decompose_text(text: str) -> str:
    """Case-folded NFKD. By blocks, as sorting a run of combining marks can take quadratic time."""
    text, size = text.casefold(), _NORMALIZATION_BLOCK_SIZE
    if text.isascii():
        return text
    blocks = (text[start : start + size] for start in range(0, len(text), size))
    return "".join(unicodedata.normalize("NFKD", block) for block in blocks)


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else decompose_text(text).translate(_ACCENTS)


class Titles:
    def __init__(self, ids: Sequence[str], titles: Sequence[str]) -> None:
        self._ids, self._titles = ids, titles
        self._texts = [_folded(f"{title}\n{id}") for id, title in zip(ids, titles, strict=True)]

    def search(self, text: str, k: int) -> list[Named]:
        """Those that hold every word: the very id first, then by how well the title starts."""
        texts, words = self._texts, _folded(text).split()
        rows: Sequence[int] = range(len(texts))
        if len(distinct_words := dict.fromkeys(words)) > _MAX_QUERY_WORDS:
            raise InputError(
                f"the search text has {len(distinct_words):,} distinct words; "
                f"the limit is {_MAX_QUERY_WORDS:,}"
            )
        for word in distinct_words:
            rows = [row for row in rows if word in texts[row]]
        phrase, id = " ".join(words), text.strip()
        spaced_phrase = f" {phrase}"

        def rank(row: int) -> tuple[bool, bool, bool, int]:
            own = texts[row]
            return (
                self._ids[row] != id,
                not own.startswith(phrase),
                spaced_phrase not in f" {own}",
                len(own),
            )

        best = heapq.nsmallest(k, rows, rank) if words else rows[:k]
        return [Named(self._ids[row], self._titles[row]) for row in best]
