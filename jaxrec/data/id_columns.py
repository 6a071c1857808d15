"""Columns of ids: markers for a missing id, damaged ids, and their numbering."""

from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int

from jaxrec.data.columns import TEXT, match_cells, to_mask
from jaxrec.data.id_spelling import FLOAT_SPELLING, normalize_id
from jaxrec.data.ids import Ids
from jaxrec.data.table import Table
from jaxrec.errors import InputError

_ALWAYS_MISSING = ("\\n", "#n/a", "<na>", "(null)", "[null]")
# Each could also be a real id, among ids that are words.
_WORDS_FOR_MISSING = ("null", "nan", "none", "na", "n/a", "nil", "undefined", "guest", "anonymous")
_MIN_WORD_SHARE = 0.1
_DAMAGE = {
    r"[\r\n]": "holds a line break, which no id does: look for a stray quote",
    r"^-?\d([.,]\d+)?[eE]\+\d\d+$": (
        "is a number that a spreadsheet has rounded, so different ids may have merged: export "
        "the column again as text"
    ),
}
_MIN_IDS_TO_COMPARE, _MIN_SHARED_SHARE = 5, 0.05


def encode_intact_ids(table: Table, column: str) -> pa.DictionaryArray:
    """Refuses ids that stray quotes or a spreadsheet have damaged."""
    encoded = table.get_id_text(column).dictionary_encode()
    for pattern, problem in _DAMAGE.items():
        if (damaged := match_cells(encoded.dictionary, pattern)).any():
            table.refuse(to_mask(pa.array(damaged).take(encoded.indices)), column, problem)
    return encoded


def encode_ids(table: Table, column: str) -> pa.DictionaryArray:
    """The ids of users or items, null where a cell is empty or a marker such as NULL."""
    encoded = encode_intact_ids(table, column)
    names, indices = encoded.dictionary, encoded.indices
    if (missing := _find_missing_markers(names)).any():
        indices = pc.if_else(pa.array(missing).take(indices), None, indices)
    return pa.DictionaryArray.from_arrays(indices, names, safe=False)


def _find_missing_markers(names: pa.Array) -> Bool[np.ndarray, " names"]:
    lower = pc.ascii_lower(names)
    missing = to_mask(pc.is_in(lower, pa.array(_ALWAYS_MISSING, TEXT)))
    doubtful = to_mask(pc.is_in(lower, pa.array(_WORDS_FOR_MISSING, TEXT)))
    if not doubtful.any():
        return missing
    others = names.filter(~(missing | doubtful))

    def is_common(pattern: str) -> bool:
        return match_cells(others, pattern).sum() >= _MIN_WORD_SHARE * len(others)

    if len(others) > 1 and not is_common(r"^[\pL\pM _.'-]+$"):
        return missing | doubtful
    return missing if is_common(r"^\p{Lu}{2,}$") else missing | to_mask(pc.equal(names, "NULL"))


def number_ids(*columns: pa.Array) -> tuple[Ids, list[Int[np.ndarray, " _rows"]]]:
    """The ids of all the columns together, and each column as indices into them."""
    encoded = [column.dictionary_encode() for column in columns]
    indices = [np.asarray(one.indices) for one in encoded]
    in_use = [np.zeros(len(one.dictionary), bool) for one in encoded]
    for used, index in zip(in_use, indices, strict=True):
        used[index] = True
    spellings = [one.dictionary.filter(used) for one, used in zip(encoded, in_use, strict=True)]
    merged = normalize_ids(pa.concat_arrays(spellings)).dictionary_encode()
    order = np.asarray(pc.sort_indices(merged.dictionary))
    ranks = np.argsort(order).astype(np.int32)[np.asarray(merged.indices)]
    numbered, start = [], 0
    for used, index in zip(in_use, indices, strict=True):
        numbers = np.zeros(len(used), np.int32)
        numbers[used] = ranks[start : (start := start + int(used.sum()))]
        numbered.append(numbers[index])
    return Ids(merged.dictionary.take(order).to_pylist()), numbered


def normalize_ids(names: pa.Array) -> pa.Array:
    """Gives the spellings of one id the same text.

    A full-width id stays, as does a 1.0 among ids such as 1.1, unless its normal form is there too.
    """
    unusual = ~to_mask(pc.string_is_ascii(names))
    has_decimals = False
    if to_mask(pc.match_substring(names, ".")).any():
        unusual |= match_cells(names, FLOAT_SPELLING.pattern)
        has_decimals = bool(match_cells(names, r"^-?\d+\.\d*[1-9]\d*$").any())
    if not unusual.any():
        return names
    spellings = names.filter(unusual).to_pylist()
    normal = pa.array(list(map(normalize_id, spellings)), TEXT)
    alone = [
        normalize_id(name) if name.isascii() and not has_decimals else normalize("NFC", name)
        for name in spellings
    ]
    chosen = pc.if_else(pc.is_in(normal, names), normal, pa.array(alone, TEXT))
    return pc.replace_with_mask(names, unusual, chosen)


def require_matching_ids(table: Table, column: str, used: pa.Array, must_overlap: bool) -> None:
    """Refuses a table whose ids were meant to be those in `used`, but are spelt differently.

    Args:
        table: Of items, links or triples.
        column: Its column of item ids.
        used: The distinct item ids of the interactions and dialogues.
        must_overlap: Also refuse tables of several items each with hardly any in common.
    """
    table.get_required(column)
    ours, theirs = normalize_ids(used), normalize_ids(encode_intact_ids(table, column).dictionary)
    if not (len(ours) and len(theirs)):
        return
    only_ours = ours.filter(pc.invert(pc.is_in(ours, theirs)))
    only_theirs = theirs.filter(pc.invert(pc.is_in(theirs, ours)))
    (header,) = table.headers.get(column, [column])
    advice = f"spell the ids alike, or name the right column with --columns={column}:NAME"
    fewest, shared = min(len(ours), len(theirs)), len(ours) - len(only_ours)
    ours_loose, theirs_loose = _loosen_ids(only_ours), _loosen_ids(only_theirs)
    similar = to_mask(pc.is_in(ours_loose, theirs_loose))
    padded_count = sum(match_cells(names, "^0").sum() for names in (only_ours, only_theirs))
    at_risk_count = min(len(only_ours), len(only_theirs), padded_count or len(ours))
    if similar.sum() >= max(at_risk_count / 2, 2):
        first = int(similar.argmax())
        other = only_theirs[pc.index(theirs_loose, ours_loose[first]).as_py()].as_py()
        raise InputError(
            f"{table.source} has {other[:80]!r} under {header!r} where the other tables have "
            f"{only_ours[first].as_py()[:80]!r}: {similar.sum():,} ids differ only in leading "
            f"zeros, letter case or digits past the 15th, as after a spreadsheet; {advice}"
        )
    if must_overlap and fewest >= _MIN_IDS_TO_COMPARE and shared <= _MIN_SHARED_SHARE * fewest:
        count = f"only {shared:,} of the items" if shared else "no item"
        raise InputError(
            f"{table.source} lists {count} of the interactions under {header!r}: {advice}"
        )


def _loosen_ids(names: pa.Array) -> pa.Array:
    """What is left of an id after a spreadsheet has taken it for a number, in lower case."""
    names = pc.utf8_ltrim(pc.utf8_lower(names), "0")
    return pc.replace_substring_regex(names, r"^(\d{15})\d+$", r"\1…")
