"""The recommender's input for each turn to be predicted, made from earlier turns alone."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxrec.data.ragged import Ragged
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.examples import Assets
from jaxrec.tasks.dialogue.transcripts import Transcripts

# Who speaks next: the user, the assistant, or either in a dialogue that is read from its end.
BACKWARDS, SPEAKERS = 2, 3
_WORDS = 96
_MOST_TARGETS = 12
_LOOKAHEAD_DECAY = 0.7


class Contexts(NamedTuple):
    """Nodes and words count from 1, oldest first, with 0 after them. Ages count turns from 0.

    Attributes:
        offered: Whether it was the assistant that made a mention.
        mean: Of the encoder's states.
    """

    mentions: Int[Any, "cases mentions"]
    mention_ages: Int[Any, "cases mentions"]
    offered: Bool[Any, "cases mentions"]
    words: Int[Any, "cases words"]
    word_ages: Int[Any, "cases words"]
    speaker: Int[Any, " cases"]
    mean: Float[Any, "cases width"]


class Targets(NamedTuple):
    """The items of a turn, which are named `now`, and of the turns after it."""

    items: Int[np.ndarray, "cases targets"]
    weights: Float[np.ndarray, "cases targets"]
    now: Bool[np.ndarray, "cases targets"]


def _cells(lists: Ragged, spans: Ragged, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A table of `spans` of the values of `lists`, counted from 1; and the turn of each."""
    cell = spans.starts[:, None] + np.arange(width)
    table = spans.padded(width) + 1
    return table, np.where(table > 0, np.searchsorted(lists.ends, cell, side="right"), 0)


def contexts_of(
    config: CTACRSConfig,
    assets: Assets,
    transcripts: Transcripts,
    turns: Int[np.ndarray, " cases"],
    means: Float[np.ndarray, "cases width"],
) -> Contexts:
    def latest(lists: Ragged, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        table, turn = _cells(lists, transcripts.before(lists, turns).tail(width), width)
        ages = np.where(table > 0, turns[:, None] - 1 - turn, 0).astype(np.int32)
        return table, ages, (table > 0) & transcripts.assistant[turn]

    tokens, heard = transcripts.tokens, assets.features.heard
    word = np.searchsorted(heard, tokens.values).clip(max=len(heard) - 1)
    words = Ragged(word, tokens.starts, tokens.ends).where(heard[word] == tokens.values)
    mentions = latest(transcripts.mentions, config.max_mentions)
    speaker = transcripts.assistant[turns].astype(np.int32)
    return Contexts(*mentions, *latest(words, _WORDS)[:2], speaker, means)


def targets_of(
    config: CTACRSConfig, transcripts: Transcripts, turns: Int[np.ndarray, " cases"]
) -> Targets:
    listed, dialogue = transcripts.listed, transcripts.dialogue
    closing = np.searchsorted(dialogue, dialogue[turns], side="right") - 1
    ahead = Ragged(listed.values, listed.starts[turns], listed.ends[closing])
    items, turn = _cells(listed, ahead.head(_MOST_TARGETS), _MOST_TARGETS)
    later = (turn - turns[:, None]).clip(min=0)
    weights = np.where(later > 0, config.lookahead * _LOOKAHEAD_DECAY ** (later - 1.0), 1)
    weights *= (items > 0) * np.where(transcripts.assistant[turn], 1, config.user_targets)
    return Targets(np.maximum(items - 1, 0), weights.astype(np.float32), (items > 0) & (later == 0))
