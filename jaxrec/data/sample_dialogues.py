"""The sample world's dialogues, with signals planted for models to find.

* Words: a user asks for a mood, such as "scary", that stands for a genre and is not its name.
* Graph: the film offered next has the director of the film that the user has just named.
* Time: when a user changes the subject, only the latest film counts.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_DIALOGUES = 1200
_MOODS = {
    "horror": ("scary", "creepy"),
    "comedy": ("funny", "silly"),
    "sci-fi": ("futuristic", "spacey"),
    "romance": ("tender", "sweet"),
    "western": ("dusty", "rugged"),
    "crime": ("gritty", "twisty"),
}
_GREETINGS = ("Hi!", "Hello there.", "Good evening!")
_QUESTIONS = ("Hello! What kind of films do you like?", "Hi! What have you enjoyed lately?")
_WISHES = (
    "I loved {film} and want something {mood}.",
    "Something {mood}, please. I liked {film}.",
    "I saw {film} last week. Now I am after something {mood}.",
)
_OFFERS = ("Have you seen {film}?", "You might like {film}.", "Try {film}, it is really {mood}.")
_THANKS = ("Thanks, I will watch it!", "That sounds great, thank you.")
_FAREWELLS = ("Enjoy the film!", "You are welcome. Goodbye!")


class Film(NamedTuple):
    id: str
    title: str
    genre: str
    director: str
    fame: float


def sample_dialogues(rng: np.random.Generator, films: Sequence[Film]) -> list[dict[str, Any]]:
    """In the form of dialogues.jsonl."""
    _, _, genres, directors, fame = map(np.array, zip(*films, strict=True))

    def pick(options: Sequence[str]) -> str:
        return options[int(rng.integers(len(options)))]

    def turn(role: str, texts: Sequence[str], film: Film | None = None, mood: str = "") -> Any:
        text = pick(texts).format(film=film and film.title, mood=mood)
        return {"role": role, "text": text, "items": [film.id] if film else []}

    def draw(appeal: np.ndarray, unmet: np.ndarray) -> Film:
        total = np.cumsum(appeal * unmet)
        film = int(np.searchsorted(total, rng.random() * total[-1]))
        unmet[film] = False
        return films[film]

    dialogues = []
    for number in range(_DIALOGUES):
        unmet = np.ones(len(films), bool)
        turns = [turn("user", _GREETINGS), turn("assistant", _QUESTIONS)][: 2 * (number % 2)]
        for _ in range(rng.integers(1, 4)):
            liked, genre = draw(fame, unmet), pick(list(_MOODS))
            fit = np.where(genres == genre, 200, 1) * np.where(directors == liked.director, 40, 1)
            mood, offer = pick(_MOODS[genre]), draw(fame * fit, unmet)
            turns += [turn("user", _WISHES, liked, mood), turn("assistant", _OFFERS, offer, mood)]
        turns += [turn("user", _THANKS), turn("assistant", _FAREWELLS)]
        dialogues.append({"id": f"d{number:04}", "turns": turns})
    return dialogues
