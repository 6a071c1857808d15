"""The OpenAPI description's shapes. `jaxrec.requests` does the checking, for HTTP as for Python."""

from typing import Any

from jaxrec import limits

Schema = dict[str, Any]


def _object(required: str = "", **fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": required.split()}


def _list(of: Schema, description: str = "") -> Schema:
    return {"type": "array", "items": of} | ({"description": description} if description else {})


def _switch(description: str) -> Schema:
    return {"type": "boolean", "description": description}


_TEXT, _NUMBER, _WHOLE = {"type": "string"}, {"type": "number"}, {"type": "integer"}
_RUN = _TEXT | {"description": "A run folder's base name. Needed if there are several."}
_UNKNOWN = {"type": "object", "additionalProperties": _list(_TEXT), "description": "Ids, by field."}
_TURN = _object(
    "role text",
    role={"enum": ["user", "assistant"]},
    text=_TEXT | {"maxLength": limits.MESSAGE_CHARACTERS},
    items=_list(_TEXT),
    entities=_list(_TEXT),
)
_TURNS = _list(_TURN, "Dialogue: all that has been said. The server remembers nothing.")
_SIDE = _object(
    "words local mutual", words=_list(_TEXT), local=_list(_NUMBER), mutual=_list(_NUMBER)
)
_NAMED = _object("id title", id=_TEXT, title=_TEXT)

REQUEST = _object(
    run=_RUN,
    k=_WHOLE | {"minimum": 1, "default": 10},
    candidates=_list(_TEXT, "Rank only these."),
    exclude=_list(_TEXT, "Never these."),
    explain=_switch(f"Add `because`, for a k of up to {limits.HTTP_EXPLAINED}."),
    user=_TEXT | {"description": "All but dialogue: start from this user's whole history."},
    items=_list(_TEXT, "Sequence and interactive: a history or likes, oldest first."),
    disliked=_list(_TEXT, "Interactive: shown and refused, oldest first."),
    attributes=_list(_TEXT, "Sequence: what is wanted. A preference, not a filter."),
    repeats=_switch("Sequence and dialogue: let items already met be recommended."),
    turns=_TURNS,
    reply=_switch("Dialogue: false skips the reply."),
) | {"additionalProperties": False}
ANSWER = _object(
    "items unknown",
    items=_list(
        _object("id title score", id=_TEXT, title=_TEXT, score=_NUMBER, because=_list(_TEXT))
    ),
    reply=_TEXT,
    named=_list(_TEXT, "The ids of the items in the reply."),
    unknown=_UNKNOWN,
)
PAIRS = _object("pairs", run=_RUN, pairs=_list(_object("user item", user=_TEXT, item=_TEXT)))
PREDICTIONS = _object("predictions unknown", predictions=_list(_NUMBER), unknown=_UNKNOWN)
PAIR = _object("user item", run=_RUN, user=_TEXT, item=_TEXT)
ATTENTION = _object("user item", user=_SIDE, item=_SIDE)
DIALOGUE = _object("turns", run=_RUN, turns=_TURNS)
MENTIONS = _object(
    "spans weights",
    spans=_list(
        _list(_object("start end name", start=_WHOLE, end=_WHOLE, name=_TEXT)),
        "For each turn, where its text names something, counted in code points.",
    ),
    weights=_list(_object("name weight", name=_TEXT, weight=_NUMBER), "Oldest first."),
)
FOUND = _object("found", found=_list(_NAMED))
HEALTH = _object(
    "runs", runs=_list(_object("name model task", name=_TEXT, model=_TEXT, task=_TEXT))
)
_ERROR = _object("error", error=_TEXT)


def operation(gives: Schema, takes: Schema | None = None) -> dict[str, Any]:
    """The keywords of a route."""

    def content(schema: Schema) -> Schema:
        return {"content": {"application/json": {"schema": schema}}}

    responses = {
        200: content(gives),
        "4XX": content(_ERROR) | {"description": "The request is at fault, as the error says."},
        503: content(_ERROR) | {"description": "Too many requests are waiting."},
    }
    body = {"requestBody": content(takes) | {"required": True}} if takes else None
    return {"responses": responses, "openapi_extra": body}
