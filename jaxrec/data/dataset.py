"""`Dataset`: the user's tables, checked once and numbered."""

import collections
import concurrent.futures
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from jaxrec.data import catalogue, feedback
from jaxrec.data.columns import TEXT
from jaxrec.data.dialogues import Dialogue, parse_dialogues
from jaxrec.data.events import Interactions, clean_log, order_events
from jaxrec.data.id_columns import encode_ids, number_ids, require_matching_ids
from jaxrec.data.ids import Ids
from jaxrec.data.options import TABLE_COLUMNS, Columns, ReadOptions
from jaxrec.data.ragged import Ragged
from jaxrec.data.schema import create_schemas, normalize_header
from jaxrec.data.table import Reading, Table
from jaxrec.data.times import compute_time_order
from jaxrec.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """Triples of (head, relation, tail).

    Attributes:
        item_entity: Each item's entity, or -1.
        author: The user who stated each triple, such as a tag, or -1.
    """

    entities: Ids
    relations: Ids
    triples: Int[np.ndarray, "triples 3"]
    item_entity: Int[np.ndarray, " items"]
    author: Int[np.ndarray, " triples"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """All that is known of users and items. Make one with `load_data` or `from_tables`.

    Attributes:
        negatives: Pairs of a user and an item that a dataset's makers drew at random.
        remarks: What reading changed or left out, besides the rows that `readings` count.
        files: Those that it was read from.
    """

    users: Ids
    items: Ids
    titles: list[str]
    attributes: Ids
    item_attributes: Ragged
    interactions: Interactions
    negatives: Int[np.ndarray, "pairs 2"]
    graph: Graph
    dialogues: tuple[Dialogue, ...]
    readings: dict[str, Reading]
    not_read: dict[str, tuple[str, ...]]
    remarks: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    @classmethod
    def from_tables(
        cls,
        interactions: Any = None,
        items: Any = None,
        graph: Any = None,
        links: Any = None,
        dialogues: Iterable[Mapping[str, Any]] = (),
        columns: Columns | None = None,
        dates: str | None = None,
        skip_incomplete: bool = False,
        positive_threshold: float | None = None,
    ) -> "Dataset":
        """From pandas, Polars or Arrow frames, or dicts of columns, named as in the files.

        `dialogues` are dicts like the lines of dialogues.jsonl. The rest are as in `load_data`.
        """
        options = ReadOptions.create(
            columns, dates, skip_incomplete, positive_threshold=positive_threshold
        )
        frames = dict(interactions=interactions, items=items, graph=graph, links=links)
        schemas = create_schemas([kind for kind in frames if frames[kind] is not None], options)
        tables = {kind: Table.from_frame(frames[kind], one, kind) for kind, one in schemas.items()}
        left_out = collections.Counter[str]()
        parsed = parse_dialogues(enumerate(dialogues, 1), "dialogue", left_out)
        dataset = build_dataset(tables, parsed, options, left_out)
        return dataset.with_positive_threshold(positive_threshold)

    def with_positive_threshold(self, threshold: float | None) -> Self:
        """With the ratings below `threshold` as negative feedback. None changes nothing."""
        if threshold is None:
            return self
        if self.interactions.rating is None:
            raise InputError("positive_threshold applies to ratings, and the data has none")
        events = self.interactions.with_positive_threshold(float(threshold))
        return dataclasses.replace(self, interactions=events)

    def knowledge(self) -> Graph:
        """The graph, or if there is none, the one that the items' attributes make."""
        if len(self.graph.triples):
            return self.graph
        item, cell = self.item_attributes.cells()
        attribute, first = self.item_attributes.values[cell], len(self.attributes)
        # A cell never starts with a space, so no item takes the name of an attribute.
        entities = Ids([*self.attributes.names, *(f" {name}" for name in self.items.names)])
        triples = np.stack([first + item, np.zeros_like(item), attribute], axis=1)
        own = first + np.arange(len(self.items))
        return Graph(entities, Ids(["attribute"]), triples, own, np.full(len(item), -1))

    def summary(self) -> dict[str, Any]:
        """Its counts, and what was not read."""
        graph = self.knowledge()
        linked = np.isin(graph.item_entity, graph.triples[:, ::2])
        drawn = {"sampled_negatives": len(self.negatives)} if len(self.negatives) else {}
        return {
            "users": len(self.users),
            "items": len(self.items),
            "interactions": len(self.interactions.item),
            "negative_events": int(self.interactions.negative.sum()),
            **drawn,
            "attributes": len(self.attributes),
            "dialogues": len(self.dialogues),
            "triples": len(self.graph.triples),
            "items_outside_graph": int((~linked).sum()),
            "not_read": self.not_read,
        }

    def notes(self) -> list[str]:
        """What a person should know was left out or changed."""
        notes = [f"Not read in {kind}: {list(names)}" for kind, names in self.not_read.items()]
        for kind, reading in self.readings.items():
            notes += [f"Set aside in {kind}, {why}: {n:,}" for why, n in reading.set_aside.items()]
        if len(self.interactions.item) and "timestamp" not in self.readings["interactions"].columns:
            notes.append("No timestamp was found, so file order is taken for time order")
        return notes + self.list_remarks()

    def list_remarks(self) -> list[str]:
        """`remarks`, and the counts of negative feedback."""
        events, threshold = self.interactions, self.interactions.positive_threshold
        counts = {
            "a negative quantity, or an event such as a refund": events.marked_negative.sum(),
            f"a rating below {threshold:g}": events.find_low_ratings(threshold).sum(),
        }
        return [*self.remarks] + [
            f"Negative feedback, {cause}: {count:,}" for cause, count in counts.items() if count
        ]

    def fingerprint(self) -> str:
        """A hash of the content, the same however the files spelled it."""
        events, graph = self.interactions, self.graph
        ids = (self.users, self.items, self.attributes, graph.entities, graph.relations)
        text = [[one.names for one in ids], self.titles, events.review, self.dialogues]
        digest = hashlib.sha256(json.dumps(text).encode())
        attributes = (self.item_attributes.values, self.item_attributes.ends)
        log = (events.user, events.item, events.moment, events.rating, self.negatives)
        for array in (*log, *attributes, graph.triples, graph.item_entity, graph.author):
            digest.update(b"|" if array is None else b"|" + array.tobytes())
        # The ratings imply their own negative feedback, unless a threshold was given.
        implied = events.find_low_ratings(feedback.compute_positive_threshold(events.rating))
        if not np.array_equal(events.negative, implied):
            digest.update(events.negative.tobytes())
        return digest.hexdigest()

    def __repr__(self) -> str:
        return f"Dataset({', '.join(f'{k}={v}' for k, v in self.summary().items())})"


def build_dataset(
    given: Mapping[str, Table],
    dialogues: tuple[Dialogue, ...],
    options: ReadOptions,
    left_out_of_dialogues: Mapping[str, int],
) -> Dataset:
    """Numbers the ids of the given tables, by kind. A table that is not given is empty."""
    _require_named_columns(given, options)
    tables = {
        kind: given.get(kind) or Table.from_frame(dict.fromkeys(required, ()), kind, kind)
        for kind, (required, _) in TABLE_COLUMNS.items()
    }
    log, remarks = clean_log(tables.pop("interactions"))
    tables["items"] = tables["items"].with_columns({"item": encode_ids(tables["items"], "item")})
    tables = {kind: table.drop_incomplete_rows() for kind, table in tables.items()}
    mentions = pa.array([id for one in dialogues for turn in one.turns for id in turn.items], TEXT)
    drawn = given.get("negatives") or log.take_rows(np.zeros(0, int))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        numbering = pool.submit(number_ids, log.get_required("user"), drawn.get_ids("user"))
        items, (item, mentioned, listed, drawn_item) = number_ids(
            log.get_required("item"),
            mentions,
            tables["items"].get_ids("item"),
            drawn.get_ids("item"),
        )
        time = compute_time_order(log) if log.has("timestamp") else np.arange(len(item))
        users, (user, drawn_user) = numbering.result()
    used = pa.concat_arrays([log.columns["item"].dictionary, mentions]).unique()
    require_matching_ids(tables["items"], "item", used, must_overlap=len(item) > 0)
    kind, column = ("links", "item") if "links" in given else ("graph", "head")
    require_matching_ids(tables[kind], column, used, must_overlap=False)

    tables["interactions"] = log
    kind, owner = ("items", listed) if "items" in given else ("interactions", item)
    tables[kind] = catalogue.drop_description_unless_title(tables[kind], owner)
    titles, renamed_count = catalogue.choose_titles(tables[kind], owner, items)
    attributes, item_attributes = catalogue.collect_attributes(tables[kind], owner, len(items))
    if renamed_count:
        remarks.append(f"Items with several titles, given their commonest: {renamed_count:,}")
    remarks += [
        f"Set aside in dialogues, {what}: {n:,}" for what, n in left_out_of_dialogues.items()
    ]
    return Dataset(
        users=users,
        items=items,
        titles=titles,
        attributes=attributes,
        item_attributes=item_attributes,
        interactions=order_events(log, user, item, time),
        negatives=np.stack([drawn_user, drawn_item], axis=1),
        graph=_build_graph(
            tables["graph"], tables["links"] if "links" in given else None, items, users
        ),
        dialogues=_respell_mentions(dialogues, [items.names[index] for index in mentioned]),
        readings={kind: tables.get(kind, table).get_reading() for kind, table in given.items()},
        not_read={kind: tables[kind].ignored for kind in TABLE_COLUMNS if tables[kind].ignored},
        remarks=tuple(remarks),
    )


def _require_named_columns(tables: Mapping[str, Table], options: ReadOptions) -> None:
    """Or a misspelt header would leave its column unread, or let another stand in for it."""
    for column, names in options.columns.items():
        headers = (one for table in tables.values() for one in table.headers.get(column, ()))
        read = set(map(normalize_header, headers))
        for name in names:
            if name and normalize_header(name) not in read:
                raise InputError(f"no table has values under {name!r}, to be read as the {column}")


def _respell_mentions(dialogues: tuple[Dialogue, ...], names: list[str]) -> tuple[Dialogue, ...]:
    """With `names`, the catalogue's spelling of each item that a turn lists, in order."""
    remaining = iter(names)
    return tuple(
        dialogue._replace(
            turns=tuple(
                turn._replace(items=tuple(next(remaining) for _ in turn.items))
                if turn.items
                else turn
                for turn in dialogue.turns
            )
        )
        for dialogue in dialogues
    )


def _build_graph(graph: Table, links: Table | None, items: Ids, users: Ids) -> Graph:
    entities, (head, tail) = number_ids(graph.get_ids("head"), graph.get_ids("tail"))
    relations, (relation,) = number_ids(graph.get_ids("relation"))
    item_entity = np.full(len(items), -1, np.int32)
    if links:
        (linked, (item,)), (targets, (entity,)) = (
            number_ids(links.get_ids(column)) for column in ("item", "entity")
        )
        first = entity[np.unique(item, return_index=True)[1]]
        links.refuse(
            first[item] != entity, "entity", "differs from an earlier entity of the same item"
        )
        known = (position := linked.within(items)) >= 0
        item_entity[position[known]] = targets.within(entities)[first[known]]
    elif len(entities):
        item_entity = items.within(entities)
    author = np.full(len(head), -1, np.int32)
    if graph.has("author"):
        authors, (index,) = number_ids(graph.get_id_text("author").fill_null(""))
        author = authors.within(users)[index]
    return Graph(entities, relations, np.stack([head, relation, tail], axis=1), item_entity, author)
