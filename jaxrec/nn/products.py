"""Matrix products whose operands, in both passes, are of a lower precision than their sums.

XLA on a CPU runs these at bfloat16's rate, and all that follows them in float32, which it is
much better at than bfloat16.
"""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def _product(subscripts: str, left: Array, right: Array, dtype: Any) -> Array:
    operands = left.astype(dtype), right.astype(dtype)
    return jnp.einsum(subscripts, *operands, preferred_element_type=jnp.float32)


def _forward(subscripts: str, left: Array, right: Array, dtype: Any) -> tuple[Array, Any]:
    return _product(subscripts, left, right, dtype), (left, right)


def _backward(subscripts: str, dtype: Any, saved: Any, slope: Array) -> tuple[Array, Array]:
    (left, right), (one, other, out) = saved, subscripts.replace("->", ",").split(",")
    return (
        _product(f"{out},{other}->{one}", slope, right, dtype).astype(left.dtype),
        _product(f"{out},{one}->{other}", slope, left, dtype).astype(right.dtype),
    )


_product.defvjp(_forward, _backward)


def dot_scores(
    queries: Float[Array, "queries width"], items: Float[Array, "items width"], dtype: Any
) -> Float[Array, "queries items"]:
    """`queries @ items.T` in float32, with the products of both passes taken in `dtype`."""
    return _product("qd,id->qi", queries, items, dtype)


def affine(
    x: Float[Array, "*shape inputs"],
    kernel: Float[Array, "inputs outputs"],
    bias: Float[Array, " outputs"] | None,
    dtype: Any,
) -> Float[Array, "*shape outputs"]:
    """`x @ kernel + bias`, likewise."""
    rows = x.reshape(-1, x.shape[-1])
    if jnp.dtype(dtype) == jnp.float32:
        y = rows.astype(dtype) @ kernel.astype(dtype)
    else:
        y = _product("ni,io->no", rows, kernel, dtype)
    y = y if bias is None else y + bias[None].astype(jnp.float32)
    return y.reshape(*x.shape[:-1], -1)


class Dense(nn.Module):
    """`affine`, with the parameters of Flax's `Dense`."""

    features: int
    kernel_init: Callable[..., Array]
    dtype: Any = jnp.float32
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "*shape inputs"]) -> Float[Array, "*shape outputs"]:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        bias = (
            self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else None
        )
        return affine(x, kernel, bias, self.dtype)
