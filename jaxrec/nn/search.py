"""Greedy, beam and diverse beam search, in one compiled loop that knows nothing of the model."""

import dataclasses
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrec.nn.bounds import check_bounds
from jaxrec.nn.selection import top_k


@dataclasses.dataclass(frozen=True)
class Search:
    """How to decode. Lengths count new tokens, the end included.

    Attributes:
        min_length: At most `max_length`; or `max_length + 1`, which rules out the end token.
        beams: In all groups together. One is greedy decoding.
        groups: More than one is diverse beam search (Vijayakumar et al., 2018).
        diversity: What a token's log-probability loses for each beam of an earlier group that
            took it at the same step. It steers the search, and is no part of the scores.
        length_penalty: A finished sequence scores its log-probability over length ** this.
        no_repeat: No run of this many tokens comes twice; 0 for no such rule.
        first: A token that every sequence must begin with, as BART's summaries do with `<s>`.
    """

    max_length: int = 32
    min_length: int = 1
    beams: int = 1
    groups: int = 1
    diversity: float = 1.0
    length_penalty: float = 1.0
    no_repeat: int = 0
    first: int | None = None

    def __post_init__(self) -> None:
        minimums = dict(max_length=1, min_length=0, beams=1, groups=1, no_repeat=0)
        for name, minimum in (minimums | ({} if self.first is None else {"first": 0})).items():
            if (value := operator.index(getattr(self, name))) < minimum:
                raise ValueError(f"{name} must be at least {minimum}, not {value}")
        if self.beams % self.groups:
            raise ValueError(f"beams ({self.beams}) must be a multiple of groups ({self.groups})")
        if self.min_length > self.max_length + 1:
            raise ValueError(
                f"min_length ({self.min_length}) contradicts max_length ({self.max_length})"
            )
        if not 0 <= self.diversity < math.inf:
            raise ValueError(f"diversity must be finite and at least 0, not {self.diversity}")
        if not math.isfinite(self.length_penalty):
            raise ValueError(f"length_penalty must be finite, not {self.length_penalty}")


class Beams(NamedTuple):
    """The sequences under way, as the model sees them.

    Attributes:
        tokens: The start token, then those chosen so far, then padding.
        parents: The beam that each was at the step before.
        step: How many have been chosen: `tokens[..., step]` is the latest.
    """

    tokens: Int[Array, "batch beams length"]
    parents: Int[Array, "batch beams"]
    step: Int[Array, ""]


class Sequences(NamedTuple):
    """Best first, without the start token, and padded. Where none was found, the score is -inf."""

    tokens: Int[Array, "batch beams max_length"]
    scores: Float[Array, "batch beams"]


# From the beams and the model's own state, the next token's log-probabilities and the new state.
Model = Callable[[Beams, Any], tuple[Array, Any]]


def beam_search(
    model: Model, state: Any, batch: int, search: Search, *, start: int, end: int, pad: int
) -> Sequences:
    """A group stops once it has finished as many sequences as it has beams."""
    if search.first == end and search.min_length > 1:
        raise ValueError(f"first is the end token, which contradicts min_length: {search}")
    if search.first == start and search.no_repeat == 1:
        raise ValueError(f"first is the start token, which contradicts no_repeat: {search}")
    size = search.beams // search.groups
    groups = [slice(first, first + size) for first in range(0, search.beams, size)]
    tokens = jnp.full((batch, search.beams, 1 + search.max_length), pad).at[..., 0].set(start)
    nothing = jnp.full((batch, search.beams), -jnp.inf)

    def done(finished: Sequences, totals: Array, group: slice) -> Array:
        full = (finished.scores[:, group] > -jnp.inf).all(axis=1)
        return full | ~(totals[:, group] > -jnp.inf).any(axis=1)

    def unfinished(carry: Any) -> Array:
        beams, totals, finished, _ = carry
        stopped = jnp.stack([done(finished, totals, group) for group in groups])
        return (beams.step < search.max_length) & ~stopped.all()

    def advance(carry: Any) -> Any:
        beams, totals, finished, state = carry
        levels, state = model(beams, state)
        levels = totals[..., None] + _constrain(levels, beams, search, end)
        step, parts = beams.step + 1, []
        taken = jnp.zeros((batch, levels.shape[2])) if search.groups > 1 else None
        for group in groups:
            # Twice as many as there are beams, since each beam may end.
            total, parent, token = _best(levels[:, group], taken, search.diversity, 2 * size)
            parent += group.start
            longer = _take(beams.tokens, parent).at[..., step].set(token)
            active = ~done(finished, totals, group)[:, None]
            ends = (token == end) | (step == search.max_length)
            score = total / step**search.length_penalty
            pool = Sequences(
                jnp.concatenate([finished.tokens[:, group], longer[:, :size, 1:]], axis=1),
                jnp.concatenate(
                    [
                        finished.scores[:, group],
                        jnp.where(ends & active, score, -jnp.inf)[:, :size],
                    ],
                    axis=1,
                ),
            )
            going_on = jnp.argsort(ends, axis=1, stable=True)[:, :size]
            total = jnp.where(ends, -jnp.inf, total)
            kept = [_take(one, going_on) for one in (longer, parent, total)]
            parts.append((*kept, _sorted(pool, size)))
            if taken is not None:
                rows = jnp.arange(batch)[:, None]
                taken = taken.at[rows, _take(token, going_on)].add(active.astype(taken.dtype))
        longer, parent, totals, finished = jax.tree.map(lambda *x: jnp.concatenate(x, 1), *parts)
        return Beams(longer, parent, step), totals, finished, state

    beams = Beams(tokens, jnp.zeros(nothing.shape, jnp.int32), jnp.zeros((), jnp.int32))
    carry = beams, nothing.at[:, ::size].set(0), Sequences(tokens[..., 1:], nothing), state
    return _sorted(jax.lax.while_loop(unfinished, advance, carry)[2], search.beams)


def _take(rows: Array, beams: Array) -> Array:
    return rows[jnp.arange(len(rows))[:, None], beams]


def _sorted(pool: Sequences, count: int) -> Sequences:
    scores, order = jax.lax.top_k(pool.scores, count)
    return Sequences(_take(pool.tokens, order), scores)


def _best(
    levels: Float[Array, "batch beams vocabulary"],
    taken: Float[Array, "batch vocabulary"] | None,
    diversity: float,
    count: int,
) -> tuple[Array, Array, Array]:
    """The totals, beams and tokens of the best continuations, after the cost of `taken` tokens."""
    batch, _, vocabulary = levels.shape
    steered = levels if taken is None else levels - diversity * taken[:, None]
    values, best = top_k(steered.reshape(batch, -1), count)
    parent, token = jnp.divmod(best, vocabulary)
    return values if taken is None else values + diversity * _take(taken, token), parent, token


def _constrain(
    levels: Float[Array, "batch beams vocabulary"], beams: Beams, search: Search, end: int
) -> Float[Array, "batch beams vocabulary"]:
    batch, count, vocabulary = levels.shape
    token = jnp.arange(vocabulary)[None, None]
    check_bounds("the end token", end, vocabulary)
    if search.first is not None:
        check_bounds("first", search.first, vocabulary)
        levels = jnp.where(beams.step == 0, jnp.where(token == search.first, 0, -jnp.inf), levels)
    if search.min_length > 1:
        levels = jnp.where((token == end) & (beams.step + 1 < search.min_length), -jnp.inf, levels)
    if search.no_repeat:
        barred = jnp.where(_would_repeat(beams, search.no_repeat), beams.tokens, vocabulary)
        cells = jnp.arange(batch)[:, None, None], jnp.arange(count)[None, :, None], barred
        levels = levels.at[cells].set(-jnp.inf, mode="drop")
    return levels


def _would_repeat(beams: Beams, run: int) -> Bool[Array, "batch beams length"]:
    """Whether each token so far came after the same `run - 1` tokens as the next one will."""
    tokens, column = beams.tokens, jnp.arange(beams.tokens.shape[2])
    same = jnp.broadcast_to((column >= run - 1) & (column <= beams.step), tokens.shape)
    for back in range(1, run):
        same &= jnp.roll(tokens, back, axis=2) == tokens[..., beams.step + 1 - back, None]
    return same
