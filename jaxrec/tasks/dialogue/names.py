"""The ways in which people spell titles and the graph's entities, as plain words."""

import re
import urllib.parse
from typing import NamedTuple

from jaxrec.titles import UNSPACED, decompose_text

_WORD = re.compile(rf"[^\W_{UNSPACED}]+(?:['’][^\W_{UNSPACED}]+)*|[&{UNSPACED}]")
_SPELLINGS = {"&": "and", "ii": "2", "iii": "3", "iv": "4"}
# These are searched for: with a leading repetition, each start would scan the rest of the title.
_YEAR = re.compile(r"\((\d{4})\)$")
_ARTICLE_LAST = re.compile(r"(?i), (the|an?)$")
_GENRE = re.compile(r"(.*) (?:film|\(genre\))$")
_NO_GENRE_ALONE = {"art", "dark", "feature", "lost", "short", "silent", "sound", "television"}
_SHORT_FORMS = {
    "science fiction": ("sci fi", "scifi"),
    "romantic comedy": ("rom com", "rom coms", "romcom", "romcoms"),
}
# How often, next to a whole title, people type it without its article, or its subtitle alone.
_NO_ARTICLE, _SUBTITLE = 0.3, 0.05

# A name made of these alone is ordinary speech, however few dialogues there are to show it.
EVERYDAY = frozenset(
    "a about after again all also am an and any are as at back be been before big but by bye can "  # noqa: SIM905
    "did do does down else ever film for from get go good great had has have he hello help her "
    "here hey hi him his how i if im in is it its just know last like love me more movie much my "
    "new next nice no not now of off oh ok okay old on once one only or other others our out over "
    "please really right see she so some something sure than thank thanks that the their them "
    "then there these they thing this those time to today too try two up us very want was watch "
    "we well were what when where which who why will with would yes you your".split()
)


class Word(NamedTuple):
    plain: str
    start: int
    end: int


def _plain(word: str) -> str:
    """It has no cache, which would keep the words of requests."""
    if word.isascii() and word.isalnum():
        return _SPELLINGS.get(plain := word.lower(), plain)
    letters = decompose_text(word)
    plain = "".join(letter for letter in letters if letter.isalnum()) or word
    return _SPELLINGS.get(plain, plain)


def words(text: str) -> list[Word]:
    """Without case, accents or punctuation."""
    return [Word(_plain(match[0]), *match.span()) for match in _WORD.finditer(text)]


def name_of(text: str) -> str:
    return " ".join(map(_plain, _WORD.findall(text)))


def split_year(title: str) -> tuple[str, int]:
    """`("Alien", 1979)` for "Alien (1979)". The year is 0 if there is none."""
    year = _YEAR.search(title)
    name = title[: year.start()].rstrip() if year else ""
    return (name, int(year[1])) if year and name else (title, 0)


def title_names(title: str) -> dict[str, float]:
    """Each name that a title goes by, and how likely it is next to the whole title."""
    title = split_year(title)[0]
    if article := _ARTICLE_LAST.search(title):
        title = f"{article[1]} {title[: article.start()]}"
    names = {name_of(title.partition(": ")[2]): _SUBTITLE, name_of(title): 1.0}
    for name, share in list(names.items()):
        names.setdefault(re.sub("^(the|an?) ", "", name), share * _NO_ARTICLE)
    return {name: share for name, share in names.items() if name}


def label(entity: str) -> str:
    """An address such as <http://dbpedia.org/resource/Ridley_Scott> as a name. Other ids stay."""
    if address := re.fullmatch(r"<?https?://[^/]+/(?:resource/)?(.+?)>?", entity):
        return urllib.parse.unquote(address[1]).replace("_", " ")
    return entity


def genre_names(entity: str) -> list[str]:
    """Of "Horror film" or "Horror (genre)", horror. Of "Short film", short film and short movie."""
    genre = _GENRE.fullmatch(label(entity))
    name = name_of(genre[1] if genre else label(entity))
    if genre and name in _NO_GENRE_ALONE:
        return [f"{name} film", f"{name} movie"]
    return [name] if genre or name in _SHORT_FORMS else []


def entity_name(entity: str) -> str:
    """Without what a graph adds in brackets to tell namesakes apart."""
    return name_of(label(entity).partition(" (")[0])


def other_forms(name: str) -> list[str]:
    """The plural, and the short forms of a genre."""
    return [f"{name[:-1]}ies" if name.endswith("y") else f"{name}s", *_SHORT_FORMS.get(name, ())]
