"""Requests and answers: one shape for the command line, Python and HTTP, in the user's own ids."""

import collections
import contextlib
import dataclasses
import gc
import itertools
import json
import numbers
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

from jaxrec import limits
from jaxrec.data.dialogues import Turn, parse_turns
from jaxrec.data.id_spelling import format_id
from jaxrec.data.nesting import require_shallow
from jaxrec.errors import InputError, unknown

COMMON_FIELDS = ("k", "candidates", "exclude", "explain")
Names = dict[str, tuple[Sequence[str], Sequence[str]]]


class Request(NamedTuple):
    """A checked request. docs/commands.md describes the fields."""

    k: int = 10
    candidates: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    explain: bool = False
    user: str | None = None
    items: Sequence[str] = ()
    disliked: Sequence[str] = ()
    attributes: Sequence[str] = ()
    repeats: bool | None = None
    turns: Sequence[Turn] = ()
    reply: bool | None = None


class Item(NamedTuple):
    """One recommendation. `because` is None unless the request asked to explain."""

    id: str
    title: str
    score: float
    because: list[str] | None = None


@dataclasses.dataclass(frozen=True)
class Answer:
    """Items, best first, and the request's unknown ids by field.

    A dialogue model adds its `reply`, and the ids of the items `named` in it.
    """

    items: list[Item]
    unknown: dict[str, list[str]]
    reply: str | None = None
    named: list[str] | None = None

    def to_dict(self) -> dict[str, Any]:
        """The answer as `--json` prints it."""
        items = [{k: v for k, v in item._asdict().items() if v is not None} for item in self.items]
        reply = {} if self.reply is None else {"reply": self.reply, "named": self.named}
        return {"items": items, **reply, "unknown": self.unknown}


class Predictions(list[float]):
    """A rating for each pair, in order, and the pairs' `unknown` ids by field."""

    def __init__(self, ratings: Iterable[float], unknown: dict[str, list[str]]) -> None:
        super().__init__(ratings)
        self.unknown = unknown


def parse_pairs(pairs: Any) -> tuple[list[str], list[str]]:
    """The users and the items of a frame, or of pairs such as `("u", "a")` or a dict of both."""
    if isinstance(pairs, Mapping) or hasattr(pairs, "columns"):
        from jaxrec.data.load import load_pairs  # Other requests need no table reader.

        pairs = load_pairs(pairs)
    users, items = [], []
    for number, pair in enumerate(pairs if isinstance(pairs, Iterable) else [pairs], 1):
        ids = [pair.get("user"), pair.get("item")] if isinstance(pair, Mapping) else pair
        if len(ids := _ids(f"pair {number}", ids)) != 2 or isinstance(pair, Set):
            raise InputError(f"pair {number} must be a user and then an item, not {pair!r}")
        users.append(ids[0])
        items.append(ids[1])
    return users, items


def decode_request(text: bytes) -> dict[str, Any]:
    """The fields of a JSON object."""
    if len(text) > limits.LINE_BYTES:
        raise InputError(f"the request is over the limit of {limits.LINE_BYTES:,} bytes")
    require_shallow(text.decode(errors="replace"), "the request")
    try:
        fields = json.loads(text, object_pairs_hook=_refuse_repeated_keys)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from error
    return dict(_an_object(fields))


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        ((key, _),) = collections.Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the request has the key {key[:80]!r} more than once")
    return fields


def _an_object(fields: Any) -> Mapping[str, Any]:
    if not isinstance(fields, Mapping):
        raise InputError(f"a request must be an object of fields, not {type(fields).__name__}")
    return fields


def parse_request(fields: Mapping[str, Any], usable: Collection[str]) -> Request:
    """Checks `fields`, of which None means absent, against the ones that a task can use."""
    checked = {}
    for name, value in _an_object(fields).items():
        if value is None:
            continue
        if name not in usable:
            raise unknown("request field for this model", str(name), usable)
        checked[name] = _CHECKS[name](name, value)
    return Request(**checked)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Answers are many small objects without cycles: searching them takes a third of the time."""
    if was_on := gc.isenabled():  # Or one thread could undo another's `enable`.
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _count(name: str, value: Any) -> int:
    if not _is_integer(value) or value < 1:
        raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")
    return int(value)


def _switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def _id(name: str, value: Any) -> str:
    if (text := format_id(value)) is None:
        raise InputError(f"an id in {name} must be text, not {value!r}")
    return text


def _ids(name: str, value: Any) -> list[str]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise InputError(f"{name} must be a list of ids, not {value!r}")
    if len(given := list(itertools.islice(value, limits.REQUEST_IDS + 1))) > limits.REQUEST_IDS:
        raise InputError(f"{name} has over the limit of {limits.REQUEST_IDS:,} ids")
    ids = [one.strip() if type(one) is str else _id(name, one) for one in given]
    return sorted(ids) if isinstance(value, Set) else ids  # A set's order differs between runs.


_CHECKS: dict[str, Any] = {
    "k": _count,
    "candidates": _ids,
    "exclude": _ids,
    "explain": _switch,
    "user": _id,
    "items": _ids,
    "disliked": _ids,
    "attributes": _ids,
    "repeats": _switch,
    "turns": lambda name, value: parse_turns(value, name),
    "reply": _switch,
}
