"""What BART's encoder reads of each context."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from jaxrec.data.ragged import Ragged
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.examples import Assets
from jaxrec.tasks.dialogue.transcripts import Transcripts

_ASSISTANT_MARK = ">"


@dataclasses.dataclass(frozen=True, eq=False)
class Passages:
    """Texts that the encoder reads one by one: single turns, or whole contexts.

    The context of case c is the passages from `first[c]` up to and with `last[c]`.
    """

    tokens: Ragged
    first: Int[np.ndarray, " cases"]
    last: Int[np.ndarray, " cases"]

    @classmethod
    def create(
        cls,
        config: CTACRSConfig,
        assets: Assets,
        transcripts: Transcripts,
        turns: Int[np.ndarray, " cases"],
    ) -> "Passages":
        """For the contexts of `turns`. A turn ends with `</s>`, which serves as <EOT>."""
        shape, room = assets.shape, config.context_tokens
        opening = transcripts.opening(turns)
        earlier = np.flatnonzero(_covered(opening, turns - 1, len(transcripts.dialogue)))
        text = transcripts.tokens.take(earlier).packed()
        text = written_out(assets, text, room) if config.titles else text
        marks = assets.reader.tokenize([_ASSISTANT_MARK])[0]
        marked = Ragged.constant(marks, len(earlier)).head(
            len(marks) * transcripts.assistant[earlier]
        )
        text = Ragged.join(marked, text, Ragged.constant([shape.end], len(earlier)))
        first, last = np.searchsorted(earlier, opening), np.searchsorted(earlier, turns - 1)
        if config.reading == "joined":
            text = Ragged(text.values, text.starts[first], text.ends[last])
            first = last = np.arange(len(turns))
        text = Ragged.join(Ragged.constant([shape.begin], len(text)), text.tail(room - 1))
        first = np.maximum(first, np.searchsorted(text.starts, text.ends[last] - room))
        used = np.flatnonzero(_covered(first, last, len(text)))
        return cls(text.take(used).packed(), *np.searchsorted(used, [first, last]))

    def spans(self) -> Ragged:
        """Each context's tokens."""
        tokens = self.tokens
        return Ragged(tokens.values, tokens.starts[self.first], tokens.ends[self.last])

    def means(
        self, sums: Float[np.ndarray, "passages width"], decay: float
    ) -> Float[np.ndarray, "cases width"]:
        """The mean state of each context, in which a passage weighs `decay` times the next."""
        total = np.zeros((len(self.last), sums.shape[1]), np.float32)
        weight = np.zeros(len(self.last), np.float32)
        for age in range((self.last - self.first).max() + 1):
            cases = np.flatnonzero(self.last - age >= self.first)
            total[cases] += np.float32(decay**age) * sums[self.last[cases] - age]
            weight[cases] += decay**age * self.tokens.lengths[self.last[cases] - age]
        return total / weight[:, None]


def _covered(first: np.ndarray, last: np.ndarray, size: int) -> np.ndarray:
    """Which of `size` places lie in some range from `first` up to and with `last`."""
    changes = np.bincount(first, minlength=size + 1) - np.bincount(last + 1, minlength=size + 1)
    return changes.cumsum()[:size] > 0


def written_out(assets: Assets, text: Ragged, max_tokens: int) -> Ragged:
    """Packed rows of tokens, with each item's token replaced by its title's last `max_tokens`."""
    titles, item = assets.title_tokens.tail(max_tokens), text.values - assets.shape.vocabulary
    own = len(titles.values) + np.arange(len(item))
    starts = np.where(item >= 0, titles.starts[item.clip(0)], own)
    ends = np.where(item >= 0, titles.ends[item.clip(0)], own + 1)
    return text.expand(Ragged(np.concatenate([titles.values, text.values]), starts, ends))
