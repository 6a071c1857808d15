"""A truncated SVD of a sparse matrix of any shape."""

from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

if TYPE_CHECKING:
    from scipy import sparse

_ROUNDS = 6


def main_directions(matrix: "sparse.csr_array", rank: int) -> Float[np.ndarray, "rows found"]:
    """Its first left singular vectors, by subspace iteration: `rank`, or one for each row."""
    basis = np.random.default_rng(0).standard_normal((matrix.shape[0], 2 * rank), np.float32)
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(matrix @ (matrix.T @ basis))[0]
    seen = matrix.T @ basis
    return basis @ np.linalg.eigh(seen.T @ seen)[1][:, ::-1][:, :rank]
