"""The columns of each kind of table, and the names that exports give them."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from typing import Self

from jaxrec.data.options import TABLE_COLUMNS, ReadOptions
from jaxrec.errors import InputError

# Headers are compared without case, spaces or punctuation. A column's own name beats these.
_ALIASES = {
    "user": "customer customerid reviewerid",
    "item": "product productid movieid artistid sku asin parentasin",
    "timestamp": "time date datetime ts createdat eventtime orderdate unixreviewtime",
    "rating": "stars label overall",
    "review": "reviewtext text",
    "title": "name productname itemname moviename movietitle",
    "quantity": "qty",
}
_NOUN = "(item|product|article|stock|book|movie|film|song|track|album|game|video|recipe|business)"
# Tried in order, and only where no name above matches.
_PATTERNS = {
    "user": [r"(user|customer|client|member|visitor|account)(s|ids?|no|number|code)", "username"],
    "item": [rf"{_NOUN}(ids?|no|number|code)|isbn(10|13)?|skus", f"{_NOUN}s?"],
    "timestamp": ["timestamps|dates"],
    "rating": [rf"({_NOUN}|user|star|review)?ratings?"],
    "review": [r"reviews|review(body|content)"],
    "title": [rf"{_NOUN}?(title|name)s?", rf"{_NOUN}?description"],
    "event": [rf"{noun}(type|name)?" for noun in ("event", "action", "behaviou?r", "interaction")],
    "quantity": [r"(order|item)(quantity|qty)|quantityordered"],
}
# An item may have all of these at once.
_ATTRIBUTES = (
    rf"{_NOUN}?((attribute|tag|genre|type|brand|colou?r|size|material|style|author|director|artist"
    r"|language|cuisine|mood)s?|(categor|subcategor|cit|countr)(y|ies)|class(es)?)"
)
# In a log, a plain `title` or `name` may be a review's or a user's.
_TITLE_IN_LOG = [rf"{_NOUN}(title|name)", rf"{_NOUN}?description"]
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


def strip_type(header: str) -> str:
    """A header without the type that RecBole adds, in lower case."""
    return _RECBOLE_TYPE.sub("", header.strip()).lower()


def normalize_header(header: str) -> str:
    return re.sub(r"[\W_]", "", strip_type(header)) or header


def is_plural(header: str) -> bool:
    return re.search(r"(?<![su])s$|list$", normalize_header(header)) is not None


class HeaderError(InputError):
    """A file lacks the columns of the table that it was read as."""


@dataclasses.dataclass(frozen=True)
class Schema:
    """The columns of one kind of table, and how the user has said to read it."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    options: ReadOptions = dataclasses.field(default_factory=ReadOptions)
    kind: str = ""

    @classmethod
    def create(cls, kind: str, options: ReadOptions | None = None) -> Self:
        return cls(*TABLE_COLUMNS[kind], options or ReadOptions(), kind)

    def finds_by_name(self, column: str) -> bool:
        """Unless the user names it, a log's `city` or `name` may be the user's, not the item's."""
        return self.kind != "interactions" or column not in TABLE_COLUMNS["items"][1]

    def is_header(self, cells: Sequence[str]) -> bool:
        return self.find_candidates(cells).keys() >= set(self.required)

    def find_candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each of our columns that `header` has, the indices that could be it."""
        names = [normalize_header(name) for name in header]

        def search(pattern: str, headers: Sequence[str | None]) -> list[int]:
            return [i for i, name in enumerate(headers) if name and re.fullmatch(pattern, name)]

        found, given = {}, self.options.columns
        for column in self.required + self.optional:
            matches = [
                search(re.escape(one), header) or search(re.escape(normalize_header(one)), names)
                for one in given.get(column, ())
            ]
            chosen = matches if column == "attributes" else [some for some in matches if some][:1]
            found[column] = [index for some in chosen for index in some]
        taken = {index for indices in found.values() for index in indices}
        if "parentasin" in names:  # Beside it, Amazon's asin is a mere variant of the product.
            taken.update(search("asin", names))
        free = [None if index in taken else name for index, name in enumerate(names)]
        for column, indices in found.items():
            if not indices and "" not in given.get(column, ()):
                usual, others = self._list_patterns(column, free)
                tiers = [search(pattern, free) for pattern in usual]
                # Rivals for an optional column, among the less usual names, stay unread.
                tiers += [
                    some
                    for pattern in others
                    if len(some := search(pattern, free)) == 1 or column in self.required
                ]
                found[column] = next(filter(None, tiers), [])
        return {column: indices for column, indices in found.items() if indices}

    def _list_patterns(
        self, column: str, names: Sequence[str | None]
    ) -> tuple[list[str], list[str]]:
        """Of the usual headers of `column`, and of the others, each in order of preference."""
        if not self.finds_by_name(column):
            return [], _TITLE_IN_LOG if column == "title" else []
        if column == "attributes":
            return [_ATTRIBUTES], []
        with_id = [f"{column}id"] * (column in self.required)
        # Beside "Item ID", a plain "Item" may well be a title, so the two are rivals.
        usual = [column] if column in names else _ALIASES.get(column, "").split()
        only_id = ["id"] * (self.required == (column,))
        return ["|".join(usual + with_id), *only_id], _PATTERNS.get(column, [])

    def match(self, header: Sequence[str], source: str) -> dict[str, list[int]]:
        """The index in `header` of each of our columns that it has.

        Attributes may have several, and a timestamp two: a date, then its time.
        """
        found = self.find_candidates(header)
        if missing := [column for column in self.required if column not in found]:
            raise HeaderError(
                f"{source} has no {' and no '.join(map(repr, missing))} column: "
                f"its header is {', '.join(map(repr, header))[:300] or 'empty'}. If it has one by "
                f"another name, give --columns={','.join(f'{name}:NAME' for name in missing)}"
            )
        for column, indices in found.items():
            if sorted(normalize_header(header[i]) for i in indices) == ["date", "time"]:
                indices.sort(key=lambda i: normalize_header(header[i]))
            elif len(indices) > 1 and column != "attributes":
                raise make_ambiguity_error(source, column, [header[i] for i in indices])
        return found


def create_schemas(kinds: Collection[str], options: ReadOptions) -> dict[str, Schema]:
    """The schema of each of the tables that are read together."""
    unnamed = dataclasses.replace(options, column_names=())
    schemas = {kind: Schema.create(kind, unnamed) for kind in TABLE_COLUMNS if kind in kinds}
    if options.column_names:  # They are for the table that they describe best.
        fitting = [kind for kind, one in schemas.items() if one.is_header(options.column_names)]
        if not schemas:
            raise InputError("column_names is for a table, and the data has none")
        kind = max(fitting or schemas, key=lambda kind: len(schemas[kind].required) * bool(fitting))
        schemas[kind] = Schema.create(kind, options)
    if (log := schemas.get("interactions")) and "items" not in schemas:
        # One export may have the items' columns on every row.
        optional = log.optional + TABLE_COLUMNS["items"][1]
        schemas["interactions"] = dataclasses.replace(log, optional=optional)
    return schemas


def make_ambiguity_error(source: str, column: str, headers: Sequence[str]) -> InputError:
    return InputError(
        f"{source}: {' and '.join(map(repr, headers))} could each be the {column}; name the right "
        f"one, as in --columns={column}:{headers[0]}"
    )
