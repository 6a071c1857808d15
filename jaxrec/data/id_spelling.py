"""The text of one id. Nothing here imports NumPy, as `--help` imports it."""

import decimal
import numbers
import re
import unicodedata
import uuid
from typing import Any

# A whole number that has passed through a float column, such as 17850.0.
FLOAT_SPELLING = re.compile(r"^(-?(?:0|[1-9][0-9]*))\.0+$")
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def normalize_id(name: str) -> str:
    """One spelling for `1.0` and `1`, and for the Unicode forms and widths of a name."""
    if name.isascii():
        return FLOAT_SPELLING.sub(r"\1", name) if "." in name else name
    return unicodedata.normalize("NFC", name).translate(_FULL_WIDTH_TO_ASCII)


def format_id(value: object) -> str | None:
    """The text of an id given as a Python value, or None if no exact id has that value."""
    if isinstance(value, str):
        return value.strip()  # As the cells of a table are.
    if isinstance(value, numbers.Integral | uuid.UUID | decimal.Decimal):
        return None if isinstance(value, bool) else str(value)
    if isinstance(value, numbers.Real) and float(value).is_integer():
        magnitude: Any = abs(value)
        is_exact = (magnitude + 1) - magnitude == 1  # In the precision of its own type.
        return str(int(float(value))) if is_exact else None
    return None
