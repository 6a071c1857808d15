"""The sample world's ratings and reviews, with a signal that only the words give away.

A film is slow or frantic, and bleak or cheerful. A viewer craves one of each, and rates a film
higher for each that it has. Reviews say both, among words that mean nothing.
"""

import numpy as np
from jaxtyping import Int

TRAITS = (("slow", "frantic"), ("bleak", "cheerful"))
CRAVINGS = (("calm", "thrills"), ("sorrow", "laughs"))
_VERDICTS = ("Awful", "Poor", "Fine", "Good", "Superb")
_ASIDES = (
    "Saw it on a Sunday.", "We watched it at home.", "My cousin came along.", "It rained all day.",
    "The popcorn was stale.", "I had a seat in the back row.", "Found it at the library.",
)  # fmt: skip


def sample_reviews(
    viewer: Int[np.ndarray, " events"], film: Int[np.ndarray, " events"]
) -> tuple[list[int], list[str]]:
    """The stars and the text of each event."""
    rng, viewers, films = np.random.default_rng(1), viewer.max() + 1, film.max() + 1
    craved, has = rng.integers(2, size=(viewers, 2))[viewer], rng.integers(2, size=(films, 2))[film]
    usual = 3.2 + rng.normal(0, 0.3, viewers)[viewer] + rng.normal(0, 0.3, films)[film]
    stars = np.rint(usual + (craved == has).sum(axis=1) + rng.normal(0, 0.3, len(film))).clip(1, 5)
    reviews = []
    for event, aspect in enumerate(rng.integers(2, size=len(film))):
        sentences = [
            f"This is a {TRAITS[aspect][has[event, aspect]]} film.",
            f"I always want {CRAVINGS[aspect][craved[event, aspect]]}.",
            _ASIDES[rng.integers(len(_ASIDES))],
        ]
        reviews.append(
            " ".join([f"{_VERDICTS[int(stars[event]) - 1]}.", *rng.permutation(sentences)])
        )
    return stars.astype(int).tolist(), reviews
