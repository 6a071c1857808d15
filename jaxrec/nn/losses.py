"""Ranking losses, and the means to take one over a whole catalogue without holding its scores."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def pairwise_loss(
    positive: Float[Array, " *cases"], negative: Float[Array, " *cases"]
) -> Float[Array, " *cases"]:
    """-log sigmoid(positive - negative), on raw scores."""
    return jax.nn.softplus(negative - positive)


def softmax_loss(
    scores: Float[Array, "*cases items"], positive: Float[Array, " *cases"]
) -> Float[Array, " *cases"]:
    """log Σ exp(scores) - positive: the cross-entropy, when `positive` is one of the scores.

    Computing the target's score apart spares the gradient a pass over all the scores.
    """
    return jax.nn.logsumexp(scores, axis=-1) - positive


def sampled_softmax_loss(
    negatives: Float[Array, "*cases negatives"], positives: Float[Array, "*cases targets"]
) -> Float[Array, "*cases targets"]:
    """For each positive, the cross-entropy of picking it out from among the negatives.

    Give every score less the log of its item's chance of being drawn. If the negatives were drawn
    with replacement, the scores then learn what the full softmax's would, accidental hits and all.
    """
    return jax.nn.softplus(jax.nn.logsumexp(negatives, axis=-1, keepdims=True) - positives)


def sum_in_chunks(
    loss: Callable[..., Array], shared: Any, inputs: Any, labels: Any, chunks: int
) -> Float[Array, ""]:
    """`loss(shared, inputs, labels)`, a sum over cases, computed in that many `chunks` of them.

    Each chunk's gradient is taken while its intermediate values are still in the cache, so they
    are neither stored for a backward pass nor computed twice.

    Args:
        loss: Gives one number. Anything that needs a gradient must be among its arguments.
        shared: Floats that all cases use, such as item vectors.
        inputs: Floats with the cases on their first axis, such as queries.
        labels: Likewise, but without gradients. A case of zeros must add nothing to the loss.
        chunks: Case n is in chunk n % chunks.
    """
    if chunks < 1:
        raise ValueError(f"chunks must be at least 1, not {chunks}")
    return _scanned_sum(loss, shared, *deal((inputs, labels), chunks))


def deal(cases: Any, chunks: int) -> Any:
    """Deals the rows out in turn, so that each chunk spans all the devices that they do.

    Each array gains a first axis of `chunks`, and the last are filled up with zeros.
    """

    def dealt(rows: Array) -> Array:
        rows = jnp.pad(rows, [(0, -len(rows) % chunks)] + [(0, 0)] * (rows.ndim - 1))
        return rows.reshape(len(rows) // chunks, chunks, *rows.shape[1:]).swapaxes(0, 1)

    return jax.tree.map(dealt, cases)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scanned_sum(loss: Callable[..., Array], shared: Any, inputs: Any, labels: Any) -> Array:
    return jax.lax.map(lambda chunk: loss(shared, *chunk), (inputs, labels)).sum()


def _scanned_forward(
    loss: Callable[..., Array], shared: Any, inputs: Any, labels: Any
) -> tuple[Array, Any]:
    def add_chunk(total: Any, chunk: Any) -> tuple[Any, Any]:
        value, (to_shared, to_inputs) = jax.value_and_grad(loss, (0, 1))(shared, *chunk)
        return jax.tree.map(jnp.add, total, to_shared), (value, to_inputs)

    zeros = jax.tree.map(jnp.zeros_like, shared)
    to_shared, (values, to_inputs) = jax.lax.scan(add_chunk, zeros, (inputs, labels))
    return values.sum(), (to_shared, to_inputs)


def _scanned_backward(loss: Callable[..., Array], gradients: Any, slope: Array) -> Any:
    return *jax.tree.map(lambda gradient: gradient * slope.astype(gradient.dtype), gradients), None


_scanned_sum.defvjp(_scanned_forward, _scanned_backward)
