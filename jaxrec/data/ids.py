"""The map between the user's ids and the integers that models see."""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np
from jaxtyping import Int

from jaxrec.data.id_spelling import normalize_id


@dataclasses.dataclass(frozen=True)
class Ids:
    """Distinct ids in text order, so that an index says nothing of when an id first appeared."""

    names: list[str]

    def __len__(self) -> int:
        return len(self.names)

    @functools.cached_property
    def index(self) -> dict[str, int]:
        """By exact spelling. `get_index` also finds the other spellings."""
        return {name: position for position, name in enumerate(self.names)}

    @functools.cached_property
    def _index_by_normal_form(self) -> dict[str, int]:
        """Only of the ids that are not in their normal form."""
        forms = enumerate(map(normalize_id, self.names))
        return {form: position for position, form in forms if form != self.names[position]}

    def get_index(self, name: str) -> int:
        """The index of `name` in any spelling, or -1."""
        if (position := self.index.get(name)) is not None:
            return position
        form = normalize_id(name)
        return self.index.get(form, self._index_by_normal_form.get(form, -1))

    def within(self, others: "Ids") -> Int[np.ndarray, " ids"]:
        """Each id's index in `others`, or -1."""
        if self == others:
            return np.arange(len(self), dtype=np.int32)
        return np.array([others.get_index(name) for name in self.names], np.int32)

    def find(self, names: Iterable[str]) -> tuple[list[int], list[str]]:
        """The indices of the known names, in order, and the unknown names, each once."""
        index, known, unknown = self.index, [], {}
        for name in names:
            if (position := index[name] if name in index else self.get_index(name)) >= 0:
                known.append(position)
            else:
                unknown[name] = True
        return known, list(unknown)


def pair_keys(user: np.ndarray, item: np.ndarray) -> Int[np.ndarray, " pairs"]:
    """One number for each pair of a user and an item, which sorts by user and then by item."""
    return user.astype(np.int64) << 32 | item
