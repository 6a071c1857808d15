"""Recognises a column whose cells are lists written as text, and joins their values by `|`."""

import ast
import collections
import re
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.data.columns import TEXT, is_text, join_lists, match_cells, sample_values
from jaxrec.data.schema import is_plural, normalize_header

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# Quoted values, as Python, JSON, NumPy and RecBole print them.
_QUOTED_LIST = re.compile(rf"(?:[\[\](){{}},\s]|u?(?:{_STRING})|None|null|nan)++")
_BRACKETED_LIST = re.compile(r"\[.*\]|\{.*\}", re.DOTALL)
_NAME_SUFFIX = r"(?!\s*(?:[JS]r|Inc|Ltd|LLC|Co|Corp|I{2,3}|IV|Ph\.?D|M\.?D|The)\.?\s*(?:[,;]|$))"
_DECIMAL = re.compile(r"[^\d,]*+(\d++(,\d\d?)?)?[^\d,]*+")
_PEOPLE = re.compile("author|director|artist|actor|writer|name")
_MIN_MOBILITY, _MIN_LIST_SHARE = 0.1, 0.2


def normalize_attribute_lists(header: str, cells: pa.Array) -> pa.Array:
    """A `|` in any cell marks the column as already in that form."""
    if not is_text(cells):
        return join_lists(cells)
    encoded = cells.dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    counts = np.bincount(np.asarray(encoded.indices.drop_null()), minlength=len(texts))
    split = _choose_literal_parser(texts)
    if not split and not any("|" in text for text in texts):
        split = _choose_separator(header, texts, counts.tolist())
    if not split and header.endswith("_seq"):  # RecBole separates a list's values by spaces.
        split = str.split
    if not split:
        return cells
    return pa.array(["|".join(split(text)) for text in texts], TEXT).take(encoded.indices)


def parse_explicit_lists(cells: pa.Array) -> pa.Array | None:
    """Real lists, or text in brackets; otherwise None. One GUID in braces is no list."""
    if not is_text(cells):
        return join_lists(cells) if pa.types.is_nested(cells.type) else None
    sample = sample_values(cells)
    if not (sample and all(map(_BRACKETED_LIST.fullmatch, sample))):
        return None
    if sample[0].startswith("{") and not match_cells(cells, ",").any():
        return None
    return pa.array([text and "|".join(_parse_literal(text)) for text in cells.to_pylist()], TEXT)


def separate_values(cells: pa.Array, by_spaces: bool = True) -> pa.Array:
    """With `|` for the first separator that any cell has."""
    for separator in (r"\|", ";", ",", r"\s+")[: 3 + by_spaces]:
        if match_cells(cells, separator).any():
            return pc.replace_substring_regex(cells, separator, "|")
    return cells


def normalize_item_lists(header: str, cells: pa.Array, users: pa.Array) -> pa.Array | None:
    """None unless each cell is a list of ids, such as a user's whole history."""
    if (lists := parse_explicit_lists(cells)) is not None or not is_text(cells):
        return lists
    sample = pa.array(sample_values(cells), TEXT)
    if header.endswith("_seq"):
        return separate_values(cells)
    if is_plural(header):  # "red mug" may still be one item's name.
        return separate_values(cells, bool(match_cells(sample, r"^(\S*\d\S*(\s+|$))+$").all()))
    # Several numbers may be one id, such as a barcode, unless each user has just one row.
    if 2 * match_cells(sample, r"^\d+([ ,;|]+\d+){2,}$").sum() <= len(sample):
        return None
    is_history = not pa.types.is_nested(users.type) and 1 < len(users) == len(users.unique())
    return separate_values(cells) if is_history else None


def _choose_literal_parser(texts: Sequence[str]) -> Callable[[str], list[str]] | None:
    bracketed = [_BRACKETED_LIST.fullmatch(text) is not None for text in texts]
    quoted = [_QUOTED_LIST.fullmatch(text) is not None for text in texts]
    if all(bracketed):
        return _parse_literal
    if 2 * sum(quoted) > len(texts) or any(map(min, bracketed, quoted)):
        return lambda text: _parse_literal(text) if _QUOTED_LIST.fullmatch(text) else [text]
    return None


def _parse_literal(text: str) -> list[str]:
    if _QUOTED_LIST.fullmatch(text):
        return [_unquote(value) for value in re.findall(_STRING, text)]
    inside = text[1:-1] if _BRACKETED_LIST.fullmatch(text) else text
    # NumPy prints numbers with no commas, and PostgreSQL quotes only the values that need it.
    pattern = r"[\d.]+" if re.fullmatch(r"[\d.\s]*", inside) else rf"\s*(?:{_STRING})|[^,]+"
    return [_unquote(value.strip()) for value in re.findall(pattern, inside)]


def _unquote(value: str) -> str:
    if not re.fullmatch(_STRING, value):
        return value
    if "\\" not in value:
        return value[1:-1]
    try:
        with warnings.catch_warnings(action="ignore"):  # JSON's \/ is no escape in Python.
            text = ast.literal_eval(value.replace("\\/", "/"))
    except (SyntaxError, ValueError):
        return value[1:-1]
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _choose_separator(
    header: str, texts: Sequence[str], counts: Sequence[int]
) -> Callable[[str], list[str]] | None:
    """Tells "Horror, Drama" from "Smith, John" and "Paris, France" by the whole column."""
    for separator in ";,":
        # Not inside parentheses, a number or an HTML entity, nor before the suffix of a name.
        pattern = re.compile(
            rf"(?<!&amp){separator}(?![^()]{{0,80}}\))(?<!\d,(?=\d{{3}}\b)){_NAME_SUFFIX}"
        )
        lists = [[value.strip() for value in pattern.split(text)] for text in texts]
        several = [values for values in lists if len(values) > 1]
        if not several:
            continue
        if separator == "," and all(map(_DECIMAL.fullmatch, texts)):  # Such as shoe sizes.
            continue
        if _has_mobile_values(lists) or (is_plural(header) and _is_common(header, lists, counts)):
            return pattern.split
    return None


def _is_common(header: str, lists: Sequence[Sequence[str]], counts: Sequence[int]) -> bool:
    """Whether many rows have several values, apart from "Lee, Ann" and "Patio, Lawn & Garden"."""
    is_people = _PEOPLE.search(normalize_header(header))
    list_counts = [
        count
        for count, values in zip(counts, lists, strict=True)
        if len(values) > 1 and not re.search(" (&|&amp;|and) ", values[-1])
        if not (is_people and len(values) == 2 and " " not in values[0])
    ]
    return sum(list_counts) >= (_MIN_LIST_SHARE if len(list_counts) > 1 else 1) * sum(counts)


def _has_mobile_values(lists: Sequence[Sequence[str]]) -> bool:
    """Whether values are often away from their usual index. A first name never is."""
    indices: dict[str, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    for values in lists:
        for index, value in enumerate(values):
            indices[value][index] += 1
    mobility = {value: 1 - max(seen.values()) / seen.total() for value, seen in indices.items()}
    mobile = [value for value, share in mobility.items() if share]
    if len(mobile) < 2 and mobile not in lists:  # Washington is both a city and a state.
        return False
    shares = [mobility[value] for values in lists if len(values) > 1 for value in values]
    return sum(shares) >= _MIN_MOBILITY * len(shares)
