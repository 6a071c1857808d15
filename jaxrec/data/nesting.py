"""Refuses JSON that is nested too deeply, before a parser recurses into it."""

import re

from jaxrec import limits
from jaxrec.errors import InputError

_NOT_A_BRACKET = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++)++', re.DOTALL)


def require_shallow(text: str, where: str) -> None:
    if text.count("[") + text.count("{") <= limits.NESTING:
        return
    depth = 0
    for bracket in _NOT_A_BRACKET.sub("", text):
        if (depth := depth + (1 if bracket in "[{" else -1)) > limits.NESTING:
            raise InputError(f"{where} is nested over the limit of {limits.NESTING} levels")
