"""Matrix factorisation by alternating least squares."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

RANK = 20
_ROUNDS = 12
_ROWS_AT_ONCE = 2**14


@dataclasses.dataclass(frozen=True, eq=False)
class Factors:
    """A rating is a user's vector times an item's."""

    users: Float[np.ndarray, "users rank"]
    items: Float[np.ndarray, "items rank"]

    @classmethod
    def none(cls) -> "Factors":
        return cls(*np.zeros((2, 0, RANK), np.float32))


def factorise(
    user: Int[np.ndarray, " ratings"],
    item: Int[np.ndarray, " ratings"],
    rating: Float[np.ndarray, " ratings"],
    shape: tuple[int, int],
    penalty: float,
    rng: np.random.Generator,
) -> Factors:
    """Minimises Σ (rating − u · v)² + penalty (‖u‖² + ‖v‖²), a sum over the ratings."""
    from scipy import sparse  # Answering a request needs none.

    ratings = sparse.csr_array((rating.astype(np.float32), (user, item)), shape)
    counts = sparse.csr_array((np.ones(len(user), np.float32), (user, item)), shape)
    upper = np.triu_indices(RANK)
    unfold = np.zeros((RANK, RANK), int)
    unfold[upper] = unfold.T[upper] = np.arange(len(upper[0]))

    def solve(ratings: sparse.csr_array, counts: sparse.csr_array, other: np.ndarray) -> np.ndarray:
        left: np.ndarray = other[:, upper[0]]  # Annotated, or NumPy's overloads slow mypy down.
        right: np.ndarray = other[:, upper[1]]
        products, parts = np.ascontiguousarray(left * right), []
        for first in range(0, counts.shape[0], _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            gram = counts[rows] @ products
            gram[:, unfold.diagonal()] += penalty * np.maximum(counts[rows].sum(axis=1), 1)[:, None]
            parts.append(np.linalg.solve(gram[:, unfold], (ratings[rows] @ other)[..., None]))
        return np.concatenate(parts)[..., 0]

    by_item = ratings.T.tocsr(), counts.T.tocsr()
    items = rng.normal(0, 0.1, (shape[1], RANK)).astype(np.float32)
    for _ in range(_ROUNDS):
        users = solve(ratings, counts, items)
        items = solve(*by_item, users)
    return Factors(users, items)
