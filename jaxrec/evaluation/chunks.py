"""The host's side of ranking in chunks: each chunk's filter, and fetching its results."""

import collections
import concurrent.futures
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxrec.data.ragged import Ragged
from jaxrec.errors import InputError
from jaxrec.training import mesh
from jaxrec.training.devices import on_cpu
from jaxrec.training.packing import in_batches

FEW = 16
_THREADS = 2
_MAX_BATCHED_LIST_LENGTH = 1024


class Filters(NamedTuple):
    """Which items each query may be given.

    Attributes:
        barred: Never these, whatever else is said.
        candidates: Only these, for the queries that are `restricted`.
    """

    barred: Sequence[Ragged] = ()
    candidates: Ragged | None = None
    restricted: Bool[np.ndarray, " queries"] | None = None

    def allowed(self, chunk: slice, items: int) -> Bool[np.ndarray, "chunk items"]:
        allowed = np.ones((chunk.stop - chunk.start, items), bool)
        if self.candidates is not None and self.restricted is not None:
            allowed[np.flatnonzero(self.restricted[chunk])] = False
            _fill_mask(allowed, self.candidates.take(chunk), True)
        for lists in self.barred:
            _fill_mask(allowed, lists.take(chunk), False)
        return allowed


def _fill_mask(mask: Bool[np.ndarray, "chunk items"], lists: Ragged, value: bool) -> None:
    """Sets `mask[row, item]` to `value` for each item in that row of `lists`.

    Many rows may be views of one long history. It is read once, and never copied for each row.
    """
    is_long = lists.lengths > _MAX_BATCHED_LIST_LENGTH
    rows, indices = lists.head(lists.lengths * ~is_long).cells()
    mask[rows, lists.values[indices]] = value
    rows_by_span = collections.defaultdict(list)
    for row in np.flatnonzero(is_long):
        rows_by_span[lists.starts[row], lists.ends[row]].append(row)
    for (start, end), shared_rows in rows_by_span.items():
        is_listed = np.zeros(mask.shape[1], bool)
        is_listed[lists.values[start:end]] = True
        mask[shared_rows] = (
            mask[shared_rows] | is_listed if value else mask[shared_rows] & ~is_listed
        )


def fetched(function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
    """`function` of each chunk, on the host and in order, with the next ones under way meanwhile.

    A CPU takes several at once, in threads, as one chunk is too small to keep its cores busy.
    """
    if not on_cpu() or mesh.size() > 1:
        for result, _ in itertools.pairwise(itertools.chain(map(function, chunks), [None])):
            yield mesh.to_host(result)
        return
    chunks = iter(chunks)
    yield from map(mesh.to_host, map(function, itertools.islice(chunks, 1)))  # It may compile.
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        started = (pool.submit(function, chunk) for chunk in chunks)
        waiting = collections.deque(itertools.islice(started, 2 * _THREADS))
        while waiting:
            waiting.extend(itertools.islice(started, 1))
            yield mesh.to_host(waiting.popleft().result())


def in_chunks(
    function: Callable[..., Any],
    inputs: tuple[Any, ...],
    size: int,
    allowed: Callable[[slice], np.ndarray] | None = None,
) -> Any:
    """`function(*inputs)`, a row of which depends on that row alone, shared among the devices.

    It is compiled for one row, a `FEW`, and about `size`. It also gets any `allowed` items.
    """
    rows = len(jax.tree.leaves(inputs)[0])
    size = 1 if rows == 1 else mesh.evenly(min(size, FEW) if rows <= FEW else size)
    batches = in_batches(inputs, size)

    def start(number: int) -> Any:
        more = [allowed(slice(number * size, (number + 1) * size))] if allowed else []
        return function(*mesh.split((*batches[number], *more)))

    results = fetched(start, range(len(batches)))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:rows], *results)


def require_finite(top_scores: Float[np.ndarray, " queries"]) -> None:
    """Given each query's top score after `ranking.bar`."""
    if (top_scores == np.inf).any():
        raise InputError("the model gave a score that is not finite: its weights are unusable")
