"""Bounds checks for indices, which JAX would otherwise clip, wrap or drop without an error.

A concrete index that is out of range raises `ValueError`. A traced one cannot, so the layer that
reads it returns NaN.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


def check_bounds(name: str, indices: Any, stop: int, start: int = 0, axis: Any = None) -> Any:
    """Checks that `start <= indices < stop`, and returns the `valid` argument of `fill_invalid`.

    Returns:
        True for concrete indices. For traced ones, whether all along `axis` are in range.

    Raises:
        ValueError: If concrete indices are out of range. The message calls them `name`.
    """
    # An array that spans several hosts cannot be read here either.
    if isinstance(indices, jax.core.Tracer) or not getattr(indices, "is_fully_addressable", True):
        return ((indices >= start) & (indices < stop)).all(axis=axis)
    values = np.asarray(indices)
    if (invalid := values[(values < start) | (values >= stop)]).size:
        raise ValueError(f"{name} must be at least {start} and below {stop}, not {invalid[0]}")
    return True


def fill_invalid(values: Array, valid: Any) -> Array:
    """`values` with NaN where `valid`, which spans their leading axes, is false."""
    if valid is True:
        return values
    valid = valid.reshape(valid.shape + (1,) * (values.ndim - valid.ndim))
    # Unlike a select, a product also makes the gradient NaN.
    return values * jnp.where(valid, 1, jnp.nan).astype(values.dtype)


def take_rows(name: str, table: Array, indices: Any) -> Array:
    """`table[indices]`, checked: negative indices are out of range too."""
    valid = check_bounds(name, indices, len(table), axis=())
    return fill_invalid(jnp.take(table, indices, axis=0, mode="clip"), valid)
