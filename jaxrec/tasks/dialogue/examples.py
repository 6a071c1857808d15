"""What a run keeps of the data, and the split."""

import dataclasses
import itertools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Int

from jaxrec.data import needs
from jaxrec.data.dialogues import Dialogue
from jaxrec.data.ragged import Ragged
from jaxrec.errors import InputError
from jaxrec.nn import BartShape
from jaxrec.tasks.dialogue import backbone, linker, partition
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.features import Features
from jaxrec.tasks.dialogue.knowledge import Knowledge, Paths, Subgraph
from jaxrec.tasks.dialogue.transcripts import Reader, Transcripts
from jaxrec.tasks.split import TEST, TRAIN, VALIDATION, Split

if TYPE_CHECKING:
    from jaxrec.data.dataset import Dataset


@dataclasses.dataclass(frozen=True, eq=False)
class Assets:
    """Only `transcripts`, `ids`, `part` and `digests` hold anything of the held-out dialogues.

    Attributes:
        ids: Of the dialogues.
        part: Each dialogue's: `TRAIN`, `VALIDATION`, `TEST` or `partition.EXCLUDED`.
        title_tokens: Each item's title as words.
        spoken: The words that the generator may say, after BART's special tokens.
        frozen: BART's weights that are used and not trained, by dotted name.
        digests: Equal for copies of a dialogue. None if the split took no account of copies.
    """

    reader: Reader
    transcripts: Transcripts
    ids: list[str]
    part: Int[np.ndarray, " dialogues"]
    subgraph: Subgraph
    paths: Paths
    features: Features
    title_tokens: Ragged
    spoken: Int[np.ndarray, " spoken"]
    shape: BartShape
    frozen: dict[str, np.ndarray]
    digests: Int[np.ndarray, " dialogues"] | None = None

    @property
    def items(self) -> int:
        return len(self.reader.items)


@dataclasses.dataclass(frozen=True, eq=False)
class Cases:
    """Turns to predict, each from the earlier turns of its dialogue. None opens a dialogue."""

    transcripts: Transcripts
    ids: list[str]
    turns: Int[np.ndarray, " turns"]
    unscored: dict[str, int] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        """The number of targets."""
        return int(self.transcripts.listed.lengths[self.replies].sum())

    @property
    def replies(self) -> Int[np.ndarray, " replies"]:
        return self.turns[self.transcripts.assistant[self.turns]]

    def targets(self) -> tuple[Int[np.ndarray, " targets"], Int[np.ndarray, " targets"]]:
        """Each item that an assistant's turn lists: the turn, and the item."""
        listed = self.transcripts.listed
        case, cell = listed.take(self.replies).cells()
        return self.replies[case], listed.values[cell]

    def naming_items(self, turns: Int[np.ndarray, " some"]) -> Int[np.ndarray, " fewer"]:
        return turns[self.transcripts.listed.lengths[turns] > 0]

    def sample_replies(self, most: int, seed: int) -> Int[np.ndarray, " replies"]:
        return np.sort(np.random.default_rng(seed).permutation(self.replies)[:most])

    def backwards(self) -> "Cases":
        """The same dialogues, each read from its last turn to its first."""
        dialogue = self.transcripts.dialogue
        rows = np.flatnonzero(np.isin(dialogue, dialogue[self.turns]))
        transcripts = self.transcripts.take(rows[np.lexsort((-rows, dialogue[rows]))])
        turns = np.arange(len(rows))
        return Cases(transcripts, self.ids, turns[turns > transcripts.opening(turns)])


@dataclasses.dataclass(frozen=True, eq=False)
class Examples(Split[Cases]):
    training: Cases


def _dialogues(data: "Dataset") -> tuple[Dialogue, ...]:
    needs.dialogue(data)
    return data.dialogues


def _transcribe(reader: Reader, dialogues: tuple[Dialogue, ...]) -> Transcripts:
    """Where no turn lists its items, those that the linker finds stand in."""
    transcripts = reader.read(dialogue.turns for dialogue in dialogues)
    if any(turn.items for dialogue in dialogues for turn in dialogue.turns):
        return transcripts
    mentions = transcripts.mentions
    return dataclasses.replace(
        transcripts, listed=mentions.where(mentions.values < len(reader.items))
    )


def prepare(config: CTACRSConfig, data: "Dataset") -> Assets:
    dialogues = _dialogues(data)
    digests = partition.compute_digests(dialogues, data.items)
    part = partition.assign_parts(config, digests, np.array([one.test for one in dialogues]))
    if any((copies := partition.count_copies(digests, part)).values()):
        print(partition.describe_copies(**copies), file=sys.stderr)
    messages = [
        message
        for dialogue, own in zip(dialogues, part, strict=True)
        if own == TRAIN
        for message in dialogue.turns
    ]
    shape, weights = backbone.starting_bart(config)
    tokenizer = backbone.make_tokenizer(config, [*data.titles, *(one.text for one in messages)])
    knowledge = Knowledge.create(data.knowledge(), config.least_edges)
    listing = [(one.text, set(data.items.find(one.items)[0])) for one in messages]
    finder = linker.fit(data.titles, knowledge.spoken_names(), listing)
    reader = Reader(data.items, data.titles, knowledge, finder, tokenizer, shape.vocabulary)
    transcripts = _transcribe(reader, dialogues)
    training = part[transcripts.dialogue] == TRAIN
    _cases(transcripts, [], part == TRAIN, "training")  # Refuses too little data.
    said = transcripts.tokens.take(training & transcripts.assistant).packed().values
    uses = np.bincount(said[said < shape.vocabulary], minlength=shape.vocabulary)
    uses[[shape.begin, shape.pad, shape.end, shape.start]] = -1
    title_tokens = Ragged.from_lists(reader.tokenize([f" {title}" for title in data.titles]))
    features = Features.create(
        np.asarray(weights["words"]),
        title_tokens,
        transcripts.tokens.take(training),
        transcripts.listed.take(training),
    )
    return Assets(
        reader=reader,
        transcripts=transcripts,
        ids=[dialogue.id for dialogue in dialogues],
        part=part,
        subgraph=Subgraph.create(knowledge, transcripts.mentions.take(training).packed().values),
        paths=Paths.create(knowledge, features.counts),
        features=features,
        title_tokens=title_tokens,
        spoken=np.flatnonzero(uses >= config.least_uses).astype(np.int32),
        shape=shape,
        frozen=_frozen(config, shape, weights),
        digests=digests,
    )


def _frozen(config: CTACRSConfig, shape: BartShape, weights: dict[str, Any]) -> dict[str, Any]:
    return {
        name: np.asarray(weight)
        for name, weight in weights.items()
        if not backbone.is_tuned(config, shape, name)
        and (config.generator or not name.startswith("decoder"))
    }


def _cases(transcripts: Transcripts, ids: list[str], chosen: np.ndarray, name: str) -> Cases:
    turns = np.flatnonzero(chosen[transcripts.dialogue])
    cases = Cases(transcripts, ids, turns[turns > transcripts.opening(turns)])
    if not len(cases):
        raise InputError(
            f"too few dialogues: in the {chosen.sum():,} of the {name} part, no assistant "
            "names an item after the opening turn"
        )
    return cases


def split(config: CTACRSConfig, assets: Assets) -> Examples:
    def cases(part: int, name: str) -> Cases:
        return _cases(assets.transcripts, assets.ids, assets.part == part, name)

    training, validation = cases(TRAIN, "training"), cases(VALIDATION, "validation")
    test = None if config.train_on_all else cases(TEST, "test")
    sizes = {"train": len(training), "validation": len(validation), "test": len(test or ())}
    if assets.digests is not None:
        sizes |= partition.count_copies(assets.digests, assets.part)
    return Examples(validation, test, sizes, training)


def test_cases(config: CTACRSConfig, assets: Assets, data: "Dataset") -> Cases:
    """Without copies of the dialogues that the run was trained or validated on."""
    dialogues, reader = _dialogues(data), assets.reader
    digests = partition.compute_digests(dialogues, reader.items)
    official = np.array([one.test for one in dialogues])
    part = partition.assign_parts(
        dataclasses.replace(config, train_on_all=False), digests, official
    )
    dialogues = tuple(one for one, own in zip(dialogues, part, strict=True) if own == TEST)
    transcripts = _transcribe(reader, dialogues)
    # The same words are a copy too if this data lists their items differently, or not at all.
    is_learned = np.isin(assets.part, (TRAIN, VALIDATION))
    met = _wordings(reader, assets.transcripts, len(assets.ids))
    used = set(itertools.compress(met, is_learned)) - set(itertools.compress(met, ~is_learned))
    wordings = _wordings(reader, transcripts, len(dialogues))
    fresh = np.array([one not in used for one in wordings], bool)
    if assets.digests is not None:
        fresh &= ~np.isin(digests[part == TEST], assets.digests[is_learned])
    ids = [dialogue.id for dialogue in dialogues]
    replies = [turn for one in dialogues for turn in one.turns[1:] if turn.role == "assistant"]
    unscored = {
        "dialogues that the run has learned from": int((~fresh).sum()),
        "items outside the catalogue": sum(
            len(assets.reader.items.find(t.items)[1]) for t in replies
        ),
    }
    return dataclasses.replace(_cases(transcripts, ids, fresh, "unseen test"), unscored=unscored)


def _wordings(reader: Reader, transcripts: Transcripts, dialogues: int) -> list[str]:
    tokens = transcripts.tokens
    lengths = np.bincount(transcripts.dialogue, tokens.lengths, dialogues).astype(np.int64)
    parts = np.split(tokens.values, np.cumsum(lengths))[:-1]
    return [partition.normalize_text(reader.write(part.tolist())) for part in parts]
