"""Dialogues and their turns, checked. Files and requests share the one form."""

import collections
import difflib
import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from jaxrec import limits
from jaxrec.data.id_spelling import format_id
from jaxrec.errors import InputError, unknown

_TURN_KEYS = ("role", "text", "content", "items", "entities")
# Chat logs also hold instructions and tool calls, which neither speaker said.
_UNSPOKEN_ROLES = ("system", "developer", "tool", "function")


class Turn(NamedTuple):
    role: str
    text: str
    items: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()


class Dialogue(NamedTuple):
    """`test` marks the dialogues of a dataset's official test part."""

    id: str
    turns: tuple[Turn, ...]
    test: bool = False


def parse_dialogues(
    records: Iterable[tuple[int, Any]], source: str, left_out: collections.Counter[str]
) -> tuple[Dialogue, ...]:
    """From numbered objects of the form of dialogues.jsonl. `left_out` counts what is skipped."""
    dialogues = []
    for number, record in records:
        fields = _normalize_keys(record)
        key = "messages" if "messages" in fields and "turns" not in fields else "turns"
        where, turns = f"{source} {number}: {key!r}", []
        for index, message in enumerate(_list_messages(fields.get(key), where), 1):
            role = str(message.get("role")).strip().lower()
            if role in _UNSPOKEN_ROLES or (
                message.get("tool_calls") and not message.get("content")
            ):
                left_out[f"{role if role in _UNSPOKEN_ROLES else 'tool'} messages"] += 1
                continue
            extra = [name for name in message if name not in _TURN_KEYS]
            left_out.update(f"the key {name!r} of a turn" for name in extra)
            misspelt = [name for name in extra if _find_similar_key(name) not in (None, *message)]
            turns.append(_parse_turn(message, f"{where}, turn {index}", misspelt))
        dialogues.append(Dialogue(str(fields.get("id", number)), tuple(turns)))
    return tuple(dialogues)


def parse_turns(turns: Any, where: str) -> tuple[Turn, ...]:
    """Of a request, where any key that would not be read is an error."""
    return tuple(
        _parse_turn(fields, f"{where}, turn {index}", [k for k in fields if k not in _TURN_KEYS])
        for index, fields in enumerate(_list_messages(turns, where), 1)
    )


def _list_messages(turns: Any, where: str) -> list[dict[str, Any]]:
    if isinstance(turns, str | bytes | Mapping) or not isinstance(turns, Iterable):
        raise InputError(f"{where} must be a list of objects with a 'role' and a 'text'")
    if len(turns := list(itertools.islice(turns, limits.TURNS + 1))) > limits.TURNS:
        raise InputError(f"{where} has over the limit of {limits.TURNS:,} turns")
    return [_normalize_keys(turn) for turn in turns]


def _normalize_keys(fields: Any) -> dict[str, Any]:
    items = fields.items() if isinstance(fields, Mapping) else ()
    return {str(key).strip().lower(): value for key, value in items}


@functools.lru_cache(maxsize=256)
def _find_similar_key(name: str) -> str | None:
    """`item_ids` or `itmes` was meant as `items`."""
    prefixed = [key for key in ("items", "entities") if name.startswith(key[:4])]
    return next(iter(prefixed or difflib.get_close_matches(name[:40], _TURN_KEYS, 1, 0.75)), None)


def _parse_turn(fields: Mapping[str, Any], where: str, refused_keys: list[str]) -> Turn:
    if refused_keys:
        raise InputError(f"{where}: {unknown('key', refused_keys[0][:80], _TURN_KEYS)}")
    if not isinstance(text := _get_text(fields, where), str):
        raise InputError(f"{where}: every turn needs a 'text'")
    if len(text) > limits.MESSAGE_CHARACTERS:
        raise InputError(
            f"{where} has {len(text):,} characters; the limit is {limits.MESSAGE_CHARACTERS:,}"
        )
    role = str(fields.get("role")).strip().lower()
    if role not in ("user", "assistant"):
        raise InputError(f"{where}: a turn's 'role' must be 'user' or 'assistant', not {role!r}")

    def parse_ids(field: str) -> tuple[str, ...]:
        values = fields.get(field)
        if values is None:
            return ()
        is_list = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)
        if not is_list or None in (ids := [format_id(value) for value in values]):
            raise InputError(f"{where}: a turn's {field!r} must be a list of ids")
        return tuple(filter(None, ids))

    # JSON can spell half of a surrogate pair, which is no character.
    text = text.encode(errors="replace").decode()
    return Turn(role, text, parse_ids("items"), parse_ids("entities"))


def _get_text(fields: Mapping[str, Any], where: str) -> Any:
    """`content` may be a list of parts, as chat APIs write it."""
    text, content = fields.get("text"), fields.get("content")
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
        content = " ".join(part for part in parts if isinstance(part, str))
    if None not in (text, content) and text != content:
        raise InputError(f"{where} has both a 'text' and a 'content': keep one")
    return content if text is None else text
