"""Finds the items and entities that a message names.

A title is also ordinary speech ("It", "Up", "Scary Movie"). So a match counts only if its odds are
good, by naive Bayes on the training dialogues: how often the name was a listed mention and how
often mere words, whether it is typed with capitals, and the words on either side.
"""

import collections
import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from jaxrec.tasks.dialogue import names as spelling
from jaxrec.tasks.dialogue.name_index import ROOT, NameIndex

_YEAR = re.compile(r"[^\w\n]{0,4}?\(\s*(\d{4})\s*\)|,? (?:from )?(\d{4})\b")
_SENTENCE_END = re.compile(r"[.!?\n]")
_BEFORE, _AFTER = re.compile(r"([\w'’]+)[^\w.!?]*$"), re.compile(r"[^\w.!?]*([\w'’]+)")
_INSIDE = re.compile(r"(?<=[\w,] )")
# How many characters a cue is looked for in. Unspaced text is one word to these patterns.
_BEFORE_WINDOW, _AFTER_WINDOW = 40, 200
_PLAIN, _OPENING, _CAPITALS = range(3)
# For each of those forms: how often a mention has it, and how many ordinary uses to assume of a
# name of everyday words, of one word, and of several, on top of those that were counted.
_FORM_SHARES = (0.5, 0.1, 0.5)
_ASSUMED_USES = ((300.0, 100.0, 0.4), (1.0, 0.5, 0.1), (0.3, 0.1, 0.05))
_CUE_SMOOTHING, _LARGEST_CUE = 10.0, 3.0
_USES_THAT_COUNT = 30
_MESSAGES_THAT_HALVE_DOUBT, _LEAST_DOUBT = 5000, 0.3
_LEAST_LOG_ODDS = 0.5  # Any higher, and a title that training never met would need its capitals.


class Mention(NamedTuple):
    """`text[start:end]` names `node`: an item, or an entity numbered after the items."""

    start: int
    end: int
    node: int


class _Match(NamedTuple):
    start: int
    end: int
    name: str
    form: int


@dataclasses.dataclass(frozen=True, eq=False)
class Linker:
    """Make one with `fit`.

    Attributes:
        items: For each name, the items that go by it, the likeliest first.
        years: Each item's, or 0.
        entities: For each name, the entity's node and whether it must be typed with a capital.
        odds: For each name of an item, the log-odds that a match is a mention, by its form.
        cues: What "word<" before a match, or ">word" after it, adds to those.
    """

    items: dict[str, list[int]]
    years: list[int]
    entities: dict[str, tuple[int, bool]]
    odds: dict[str, list[float]]
    cues: dict[str, float]

    def link(self, text: str, listed: Collection[int] = ()) -> list[Mention]:
        """The mentions in `text`, in order. The `listed` items are known to be among them."""
        matches = self._matches(text)
        found = self._locate(text, matches, listed)
        taken = bytearray(len(text))
        choose_by_year = functools.cache(self._choose_by_year)  # A name may have many items.

        def claim(mention: Mention) -> bool:
            if free := _is_free(taken, mention):
                _mark_span(taken, mention)
            return free

        found = [mention for mention in found if claim(mention)]
        for match in sorted(matches, key=lambda match: match.start - match.end):
            if (mention := self._judge(text, match, choose_by_year)) and claim(mention):
                found.append(mention)
        return sorted(found)

    @functools.cached_property
    def _index(self) -> NameIndex:
        return NameIndex((*self.entities, *self.items))

    def _matches(self, text: str) -> list[_Match]:
        """Every occurrence of every name, by its first word and then its last."""
        words, index, shouting = spelling.words(text), self._index, text.isupper()
        capitals = [text[word.start].isupper() and word.plain != "i" for word in words]
        capital_counts = [0, *itertools.accumulate(capitals)]

        @functools.cache
        def opens_sentence(first: int) -> bool:
            gap = text[words[first - 1].end : words[first].start]
            return not first or bool(_SENTENCE_END.search(gap))

        def make_match(name: str, word_count: int, last: int, end: int) -> _Match:
            first = last + 1 - word_count
            inner_capitals = (
                capital_counts[last + 1] - capital_counts[first + opens_sentence(first)]
            )
            form = _CAPITALS if inner_capitals else _OPENING if capitals[first] else _PLAIN
            return _Match(words[first].start, end, name, _PLAIN if shouting else form)

        state, matches = ROOT, []
        transitions: dict[tuple[int, str], int] = {}
        for last, (word, _, end) in enumerate(words):
            previous, state = state, index.advance(state, word, transitions)
            matches += [make_match(*found, last, end) for found in index.list_names(state)]
            if text[end - 2 : end].lower() in ("'s", "’s"):
                owners = index.list_names(index.advance(previous, word[:-1], transitions))
                matches += [
                    make_match(name, word_count, last, end - 2)
                    for name, word_count in owners
                    if name not in spelling.EVERYDAY
                ]
        return sorted(matches, key=lambda match: match.start)

    def _locate(self, text: str, matches: list[_Match], listed: Collection[int]) -> list[Mention]:
        """Each listed item's surest matches, the longest first. Namesakes yield to the likelier."""
        # For each name and the year after it, then for any year (None): the spans of each form.
        spans: dict[str, dict[int | None, dict[int, list[tuple[int, int]]]]] = {}
        for match in matches if listed else ():
            ends: dict[int | None, int] = {None: match.end}
            if year := _YEAR.match(text, match.end):
                ends[int(year[1] or year[2])] = year.end()
            for number, end in ends.items():
                by_form = spans.setdefault(match.name, {}).setdefault(number, {})
                by_form.setdefault(match.form, []).append((match.start, end))
        options, listed = collections.defaultdict(list), set(listed)
        for name, by_year in spans.items():
            for item in filter(listed.__contains__, self.items.get(name, ())):
                number = self.years[item] if self.years[item] in by_year else None
                form = max(by_year[number])
                options[item].append(((number is not None, len(name), form), (name, number, form)))
        owners: dict[tuple[str, int | None, int], int] = {}
        for item, found in options.items():
            surest = max(sureness for sureness, _ in found)
            for sureness, group in found:
                if sureness == surest:
                    owners.setdefault(group, item)
        best = [
            Mention(start, end, item)
            for (name, number, form), item in owners.items()
            for start, end in spans[name][number][form]
        ]
        return sorted(best, key=lambda mention: mention.start - mention.end)

    def _choose_by_year(self, name: str, year: int, in_brackets: bool) -> int | None:
        """The likeliest item of that name and year. One in brackets may be off by one."""
        items, years = self.items[name], self.years
        exact = (item for item in items if years[item] == year)
        close = (item for item in items if not years[item] or abs(years[item] - year) < 2)
        return next(itertools.chain(exact, close if in_brackets else ()), None)

    def _judge(
        self, text: str, match: _Match, choose_by_year: Callable[[str, int, bool], int | None]
    ) -> Mention | None:
        if items := self.items.get(match.name):
            if year := _YEAR.match(text, match.end):
                item = choose_by_year(match.name, int(year[1] or year[2]), bool(year[1]))
                if item is not None:
                    return Mention(match.start, year.end(), item)
                if year[1]:
                    return None
            cues = sum(self.cues.get(cue, 0.0) for cue in _cues_around(text, match))
            if self.odds[match.name][match.form] + cues > _LEAST_LOG_ODDS:
                return Mention(match.start, match.end, items[0])
        if match.name in self.entities:
            node, needs_capital = self.entities[match.name]
            if match.form == _CAPITALS or not needs_capital:
                return Mention(match.start, match.end, node)
        return None


def fit(
    titles: Sequence[str],
    entities: Mapping[str, tuple[int, bool]],
    messages: Sequence[tuple[str, Collection[int]]],
) -> Linker:
    """Counts on `messages`: each one's text and the items that it lists."""
    mentions = collections.Counter(item for _, listed in messages for item in listed)
    weights: dict[str, dict[int, float]] = collections.defaultdict(dict)
    for item, title in enumerate(titles):
        for name, share in spelling.title_names(title).items():
            weights[name][item] = share * (mentions[item] + 1)
    items = {name: sorted(one, key=one.__getitem__, reverse=True) for name, one in weights.items()}
    years = [spelling.split_year(title)[1] for title in titles]
    finder = Linker(items, years, {}, {}, {})
    named, ordinary = [], collections.defaultdict(list)
    uses: collections.Counter[tuple[str, int]] = collections.Counter()
    for text, listed in messages:
        matches, taken = finder._matches(text), bytearray(len(text))
        spans = finder._locate(text, matches, listed)
        named += [_cues_around(text, span) for span in spans]
        for span in spans:
            _mark_span(taken, span)
        for match in matches:
            # Where nothing is listed, only a lone word without capitals is surely no mention.
            doubtful = not mentions and (match.form == _CAPITALS or " " in match.name)
            if not doubtful and _is_free(taken, match):
                uses[match.name, match.form] += 1
                ordinary[match.name].append(_cues_around(text, match))

    # The more has been read without meeting a word, the less likely it is an ordinary one.
    doubt = max(1 / (1 + len(messages) / _MESSAGES_THAT_HALVE_DOUBT), _LEAST_DOUBT)

    def odds(name: str) -> list[float]:
        words, mentioned = name.split(), sum(weights[name].values())
        everyday = spelling.EVERYDAY.issuperset(words)
        kind = 0 if everyday and len(words) < 3 else min(len(words), 2)
        assumed = [count * (doubt if kind == 1 else 1) for count in _ASSUMED_USES[kind]]
        found = [
            round(math.log(mentioned * share / (uses[name, form] + assumed[form])), 2)
            for form, share in enumerate(_FORM_SHARES)
        ]
        # A capital never counts against a name, unless it is a word that sentences open with.
        opens = kind == 0 or uses[name, _OPENING] > uses[name, _PLAIN]
        return found if opens else [found[_PLAIN], max(found[:2]), max(found)]

    return Linker(items, years, dict(entities), {n: odds(n) for n in items}, _cues(named, ordinary))


def _is_free(taken: bytearray, span: Mention | _Match) -> bool:
    return taken.find(1, span.start, span.end) < 0


def _mark_span(taken: bytearray, span: Mention | _Match) -> None:
    taken[span.start : span.end] = b"\1" * (span.end - span.start)


def _cues_around(text: str, span: Mention | _Match) -> list[str]:
    """The words on either side within the sentence, and whether they carry on a longer name."""
    before = _BEFORE.search(text, max(span.start - _BEFORE_WINDOW, 0), span.start)
    after = _AFTER.match(text, span.end, span.end + _AFTER_WINDOW)
    cues = [f"{before[1].lower() if before else ''}<", f">{after[1].lower() if after else ''}"]
    if (
        before
        and before[0].istitle()
        and before[0] == before[1] + " "
        and _INSIDE.match(text, before.start())
    ):
        cues.append("Name<")
    if (
        after
        and after[0] == " " + after[1]
        and after[1].istitle()
        and after[1][:2] not in ("I", "I'", "I’")
    ):
        cues.append(">Name")
    return cues


def _cues(named: list[list[str]], ordinary: dict[str, list[list[str]]]) -> dict[str, float]:
    """Each neighbouring word's log-ratio between mentions and mere words."""
    if not named or not ordinary:
        return {}
    beside_mentions = collections.Counter(cue for cues in named for cue in cues)
    beside_words: dict[str, float] = collections.defaultdict(float)
    for places in ordinary.values():
        for cue in itertools.chain(*places):  # Capped, or "it" would outvote every other name.
            beside_words[cue] += min(1, _USES_THAT_COUNT / len(places))
    scale = beside_mentions.total() / sum(beside_words.values())
    ratios = {
        cue: (beside_mentions[cue] + _CUE_SMOOTHING) / (scale * beside_words[cue] + _CUE_SMOOTHING)
        for cue in sorted({*beside_mentions, *beside_words})
    }
    cues = {c: min(max(math.log(r), -_LARGEST_CUE), _LARGEST_CUE) for c, r in ratios.items()}
    return {cue: round(value, 2) for cue, value in cues.items() if abs(value) > 0.1}
