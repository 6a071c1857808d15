"""Mutual attention between two documents: A[j, k] = 1 / (1 + ‖u_j − v_k‖).

The squared distance is expanded into a matrix product, so that neither pass holds more than
length × length numbers for a pair.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

# Under the root. It bounds the slope between equal features, and outweighs the rounding there.
EPSILON = 1e-3
_FAR = 1e30  # The squared distance to padding.


def _product(subscripts: str, left: Array, right: Array) -> Array:
    return jnp.einsum(subscripts, left, right, preferred_element_type=jnp.float32)


def _distances(u: Array, v: Array, u_mask: Array, v_mask: Array) -> Array:
    u_norms, v_norms = (
        jnp.where(mask, (x.astype(jnp.float32) ** 2).sum(axis=-1), _FAR)
        for x, mask in ((u, u_mask), (v, v_mask))
    )
    products = jax.lax.optimization_barrier(_product("...jf,...kf->...jk", u, v))
    squares = u_norms[..., None] + v_norms[..., None, :] - 2 * products
    return jnp.sqrt(jnp.maximum(squares, 0) + EPSILON)


def mutual_attention(
    u: Float[Array, "*#batch j filters"],
    v: Float[Array, "*#batch k filters"],
    u_mask: Bool[Array, "*#batch j"],
    v_mask: Bool[Array, "*#batch k"],
) -> Float[Array, "*batch j k"]:
    """The whole of A, with 0 for padding."""
    return (u_mask[..., None] & v_mask[..., None, :]) / (1 + _distances(u, v, u_mask, v_mask))


def mutual_weights(
    u: Float[Array, "*#batch j filters"],
    v: Float[Array, "*#batch k filters"],
    u_mask: Bool[Array, "*#batch j"],
    v_mask: Bool[Array, "*#batch k"],
    dtype: Any = jnp.float32,
) -> tuple[Float[Array, "*batch j"], Float[Array, "*batch k"]]:
    """The row sums and the column sums of A. Its products take their operands in `dtype`."""
    batch = jnp.broadcast_shapes(u.shape[:-2], v.shape[:-2])
    u, v = (jnp.broadcast_to(x.astype(jnp.float32), batch + x.shape[-2:]) for x in (u, v))
    return _sums(dtype, u, v, u_mask, v_mask)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sums(dtype: Any, u: Array, v: Array, u_mask: Array, v_mask: Array) -> tuple[Array, Array]:
    return _forward(dtype, u, v, u_mask, v_mask)[0]


def _forward(dtype: Any, u: Array, v: Array, u_mask: Array, v_mask: Array) -> tuple[Any, Any]:
    u, v = u.astype(dtype), v.astype(dtype)
    attention = jax.lax.optimization_barrier(1 / (1 + _distances(u, v, u_mask, v_mask)))
    return (attention.sum(axis=-1) * u_mask, attention.sum(axis=-2) * v_mask), (u, v, attention)


def _backward(dtype: Any, saved: Any, slopes: Any) -> tuple[Array, Array, None, None]:
    """With d = 1 / A − 1, each pair of words pulls on u_j by A² / d times v_k − u_j."""
    (u, v, attention), (to_rows, to_columns) = saved, slopes
    pull = (to_rows[..., None] + to_columns[..., None, :]) * attention**3 / (1 - attention)
    pull = jnp.where(attention > 1e-9, pull, 0).astype(dtype)

    def gradient(subscripts: str, own: Array, other: Array) -> Array:
        # Columns of ones give the pull's own sums, and a width that a CPU multiplies faster.
        width = other.shape[-1]
        ones = [(0, 0)] * (other.ndim - 1) + [(0, 32 - width % 32)]
        sums = _product(subscripts, pull, jnp.pad(other, ones, constant_values=1))
        return sums[..., :width] - sums[..., -1:] * own.astype(jnp.float32)

    return gradient("...jk,...kf->...jf", u, v), gradient("...jk,...jf->...kf", v, u), None, None


_sums.defvjp(_forward, _backward)
