"""Dialogues as numbers. Training, evaluation and requests all read their text here."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tokenizers
from jaxtyping import Bool, Int

from jaxrec.data.dialogues import Turn
from jaxrec.data.ids import Ids
from jaxrec.data.ragged import Ragged
from jaxrec.tasks.dialogue.knowledge import Knowledge
from jaxrec.tasks.dialogue.linker import Linker, Mention

_QUOTES = {'""', "''", "“”", "‘’"}


@dataclasses.dataclass(frozen=True, eq=False)
class Transcripts:
    """The turns of dialogues, one dialogue after another. A turn is all of a speaker's messages.

    Attributes:
        dialogue: Which one each turn is in.
        tokens: Its text, in which an item is one token, numbered after the words.
        mentions: The nodes that it names, in order, each once: listed, or found by the linker.
        listed: The items that it lists.
    """

    dialogue: Int[np.ndarray, " turns"]
    assistant: Bool[np.ndarray, " turns"]
    tokens: Ragged
    mentions: Ragged
    listed: Ragged

    def opening(self, turns: Int[np.ndarray, " cases"]) -> Int[np.ndarray, " cases"]:
        """The first turn of each one's dialogue."""
        return np.searchsorted(self.dialogue, self.dialogue[turns])

    def before(self, lists: Ragged, turns: Int[np.ndarray, " cases"]) -> Ragged:
        """For each of `turns`, all that `lists` has for the earlier turns of its dialogue."""
        return Ragged(lists.values, lists.starts[self.opening(turns)], lists.starts[turns])

    def take(self, turns: Int[np.ndarray, " turns"]) -> "Transcripts":
        lists = (one.take(turns).packed() for one in (self.tokens, self.mentions, self.listed))
        return Transcripts(self.dialogue[turns], self.assistant[turns], *lists)

    def excerpt(
        self, turns: Int[np.ndarray, " cases"]
    ) -> tuple["Transcripts", Int[np.ndarray, " cases"]]:
        """No more than the dialogues of `turns`, and where those turns are in it."""
        dialogues = np.unique(self.dialogue[turns])
        bounds = (np.searchsorted(self.dialogue, dialogues, side) for side in ("left", "right"))
        rows = Ragged(self.dialogue, *bounds).cells()[1]
        return self.take(rows), np.searchsorted(rows, turns)

    def continued(self) -> tuple["Transcripts", Int[np.ndarray, " dialogues"]]:
        """With an empty turn of the assistant's after each dialogue, and where those turns are."""
        ends = np.flatnonzero(np.diff(self.dialogue, append=-1)) + 1
        lists = (
            Ragged.from_lengths(one.values, np.insert(one.lengths, ends, 0))
            for one in (self.tokens, self.mentions, self.listed)
        )
        dialogue = np.insert(self.dialogue, ends, self.dialogue[ends - 1])
        longer = Transcripts(dialogue, np.insert(self.assistant, ends, True), *lists)
        return longer, ends + np.arange(len(ends))


@dataclasses.dataclass(frozen=True, eq=False)
class Reader:
    """Between text and numbers.

    Attributes:
        tokenizer: As its JSON.
        words: The size of BART's own vocabulary, and so the first item's token.
    """

    items: Ids
    titles: list[str]
    knowledge: Knowledge
    linker: Linker
    tokenizer: str
    words: int

    def __getstate__(self) -> dict[str, Any]:
        """Without `_tokenizer`: a pickled or copied one loses `encode_special_tokens`."""
        return {name: value for name, value in vars(self).items() if name != "_tokenizer"}

    @functools.cached_property
    def _tokenizer(self) -> tokenizers.Tokenizer:
        tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # A user's "</s>" is four characters, not an end.
        return tokenizer

    @functools.cached_property
    def twins(self) -> Ragged:
        """For each item, all that have its very title. Nobody could tell them apart in a reply."""
        # An array of strings would give every title the width of the longest.
        numbers: dict[str, int] = {}
        groups = np.array([numbers.setdefault(one.casefold(), len(numbers)) for one in self.titles])
        return Ragged.from_lengths(np.argsort(groups, kind="stable"), np.bincount(groups)).take(
            groups
        )

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        encode = self._tokenizer.encode_batch_fast
        return [one.ids for one in encode(list(texts), add_special_tokens=False)]

    def write(self, tokens: Iterable[int]) -> str:
        """Tokens as text, with items as their titles."""
        parts = []
        for is_item, run in itertools.groupby(tokens, lambda token: token >= self.words):
            if is_item:
                parts.append(",".join(f" {self.titles[token - self.words]}" for token in run))
            else:
                parts.append(self._tokenizer.decode(list(run)))
        return " ".join("".join(parts).split())

    def name(self, node: int) -> str:
        return self.titles[node] if node < len(self.titles) else self.knowledge.label(node)

    def read(self, dialogues: Iterable[Sequence[Turn]]) -> Transcripts:
        """Ids that the run does not know are passed over."""
        numbers, roles, texts, mentions, listed = [], [], [], [], []
        for number, messages in enumerate(dialogues):
            for role, run in itertools.groupby(messages, lambda message: message.role):
                pieces, nodes, items = self._turn(list(run))
                numbers.append(number)
                roles.append(role == "assistant")
                texts.append(pieces)
                mentions.append(nodes)
                listed.append(items)
        spans = list({piece: None for pieces in texts for piece in pieces if type(piece) is str})
        known = dict(zip(spans, self.tokenize(spans), strict=True))
        tokens = [
            [t for p in pieces for t in (known[p] if type(p) is str else [self.words + int(p)])]
            for pieces in texts
        ]
        lists = map(Ragged.from_lists, (tokens, mentions, listed))
        return Transcripts(np.array(numbers, np.int32), np.array(roles, bool), *lists)

    def spans(self, message: Turn) -> list[Mention]:
        """What `read` finds in a message, placed in its own text, whatever spaces that has."""
        words = re.finditer(r"\S+", message.text)
        places = [place for word in words for place in range(word.start() - 1, word.end())]
        found = self.linker.link(_spaced(message), set(self.items.find(message.items)[0]))
        return [Mention(places[start], places[end - 1] + 1, node) for start, end, node in found]

    def _turn(self, messages: list[Turn]) -> tuple[list[str | int], list[int], list[int]]:
        """The text as words and items, the nodes mentioned, and the items listed."""
        pieces: list[str | int] = []
        nodes, listed = [], []
        for message in messages:
            text, at = _spaced(message), 0
            items = self.items.find(message.items)[0]
            entities = self.knowledge.entities.find(message.entities)[0]
            if (
                pieces
                and text.strip()
                and (type(pieces[-1]) is int or str(pieces[-1])[-1].isalnum())
            ):
                pieces.append(".")  # People leave it off the end of a message.
            for start, end, node in self.linker.link(text, set(items)):
                nodes.append(node)
                if node < len(self.items):
                    quoted = text[start - 1] + text[end : end + 1] in _QUOTES
                    pieces += [*filter(None, [text[at : start - quoted].rstrip()]), node]
                    at = end + quoted
            pieces += filter(None, [text[at:].rstrip()])
            nodes += items + self.knowledge.entity_node[entities].tolist()
            listed += items
        return pieces, list(dict.fromkeys(nodes)), list(dict.fromkeys(listed))


def _spaced(message: Turn) -> str:
    return " " + " ".join(message.text.split())
