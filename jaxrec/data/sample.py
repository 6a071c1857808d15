"""The sample world: invented films and viewers, with signals planted for models to find.

* Order: films come in trilogies, and a viewer often watches the next part next.
* Taste: a viewer favours two genres and one director.
* Graph: each film is linked to its genre and its director.
* Talk: see `sample_dialogues`.
* Reviews: see `sample_reviews`.
"""

import itertools

import numpy as np

from jaxrec.data.dataset import Dataset
from jaxrec.data.sample_dialogues import Film, sample_dialogues
from jaxrec.data.sample_reviews import sample_reviews

_SUBJECTS = {
    "horror": ("Crypt", "Cellar", "Scarecrow", "Séance", "Howling"),
    "comedy": ("Mix-up", "Roommate", "Picnic", "Prank", "Talent Show"),
    "sci-fi": ("Orbit", "Android", "Nebula", "Starship", "Wormhole"),
    "romance": ("Love Letter", "Waltz", "Promise", "Serenade", "Rendezvous"),
    "western": ("Saloon", "Canyon", "Outlaw", "Stagecoach", "Sheriff"),
    "crime": ("Heist", "Alibi", "Informant", "Ransom", "Getaway"),
}
_ADJECTIVES = ("Last", "Silent", "Crimson", "Midnight")
_PARTS = ("", " II", " III")
_DIRECTORS = (
    "Ada Brandt", "Bruno Okafor", "Chiyo Marsh", "Dario Quill",
    "Edith Varga", "Farid Lunde", "Greta Amaro", "Hugo Teller",
)  # fmt: skip
_MOODS = ("dark", "gentle", "fast-paced", "quirky", "epic")
_VIEWERS = 800
_SEQUEL_CHANCE = 0.55


def sample_world() -> Dataset:
    """The same 360 films, 800 viewers and 1,200 dialogues at every call."""
    rng = np.random.default_rng(0)
    titles, genres, directors = [], [], []
    for genre, subjects in _SUBJECTS.items():
        for adjective, subject in itertools.product(_ADJECTIVES, subjects):
            titles += [f"The {adjective} {subject}{part}" for part in _PARTS]
            genres += [genre] * len(_PARTS)
            directors += [_DIRECTORS[rng.integers(len(_DIRECTORS))]] * len(_PARTS)
    films = [f"m{number:03}" for number in range(len(titles))]
    attributes = [
        "|".join([genre, director, *rng.choice(_MOODS, rng.integers(1, 4), replace=False)])
        for genre, director in zip(genres, directors, strict=True)
    ]
    fame = rng.lognormal(0, 0.6, len(films)) * np.resize([3, 1, 1], len(films))
    log = [
        (viewer, film)
        for viewer in range(_VIEWERS)
        for film in _viewing(rng, fame, np.array(genres), np.array(directors))
    ]
    users, items = [f"u{viewer:03}" for viewer, _ in log], [films[film] for _, film in log]
    ratings, reviews = sample_reviews(*np.array(log).T)
    return Dataset.from_tables(
        interactions={"user": users, "item": items, "rating": ratings, "review": reviews},
        items={"item": films, "title": titles, "attributes": attributes},
        graph={
            "head": films * 2,
            "relation": ["genre"] * len(films) + ["director"] * len(films),
            "tail": genres + directors,
        },
        dialogues=sample_dialogues(rng, list(map(Film, films, titles, genres, directors, fame))),
    )


def _viewing(
    rng: np.random.Generator, fame: np.ndarray, genres: np.ndarray, directors: np.ndarray
) -> list[int]:
    """One viewer's films, oldest first."""
    appeal = fame * np.where(np.isin(genres, rng.choice(list(_SUBJECTS), 2, replace=False)), 20, 1)
    appeal *= np.where(directors == rng.choice(_DIRECTORS), 4, 1)
    watched: list[int] = []
    for _ in range(rng.integers(6, 20)):
        film = watched[-1] + 1 if watched else 0
        if not (film % len(_PARTS) and appeal[film] and rng.random() < _SEQUEL_CHANCE):
            film = int(rng.choice(len(appeal), p=appeal / appeal.sum()))
        watched.append(film)
        appeal[film] = 0
    return watched
