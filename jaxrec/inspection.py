"""What `jaxrec inspect` says of a dataset."""

import functools
from typing import Any

import numpy as np

from jaxrec.data import needs
from jaxrec.data.dataset import Dataset
from jaxrec.errors import InputError
from jaxrec.models import MODELS


def inspect(data: Dataset) -> dict[str, Any]:
    """Its counts, how each table was read, what the histories are like, and what it can train."""
    events, found = data.interactions, {}
    for name, value in data.summary().items():
        found[name] = value
        if name == "attributes" and value:
            found["some_attributes"] = data.attributes.names[:: -(-value // 5)]
    found["tables"] = {kind: reading._asdict() for kind, reading in data.readings.items()}
    found["notes"] = data.list_remarks()
    if len(events.item):
        lengths = np.bincount(events.user)
        spread: dict[str, Any] = {
            "least": np.min,
            "median": np.median,
            "mean": np.mean,
            "most": np.max,
        }
        found["history_lengths"] = {
            name: round(float(of(lengths)), 2) for name, of in spread.items()
        }
        found["repeat_share"] = 1 - needs.distinct(events.pairs()) / len(events.item)
    if events.rating is not None and len(rated := events.rating[~np.isnan(events.rating)]):
        found["ratings"] = {"count": len(rated), "least": rated.min(), "most": rated.max()}
    found["reviews"] = sum(map(bool, events.review or ()))
    found["graph_coverage"] = 1 - found["items_outside_graph"] / (len(data.items) or 1)

    @functools.cache
    def obstacle(task: str) -> str:
        try:
            getattr(needs, task)(data)
        except InputError as error:
            return str(error)
        return ""

    obstacles = {name: obstacle(entry.task_name) for name, entry in MODELS.items()}
    found["models"] = [name for name, why in obstacles.items() if not why]
    return found | {"cannot_train": {name: why for name, why in obstacles.items() if why}}
