"""BART under a search, with a key-value cache that is never reordered.

The beams of one input share a row. Each step appends all their keys, and a beam's attention is
masked to its own ancestors. So choosing beams moves no cache, and they share the memory's keys.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrec.nn.bart import Bart, clip_padding, key_bias
from jaxrec.nn.bounds import check_bounds
from jaxrec.nn.search import Beams, Search, Sequences, beam_search
from jaxrec.nn.transformer import MASKED, Cache, remember


def generate(
    bart: Bart,
    params: dict[str, Any],
    tokens: Int[Array, "batch length"],
    mask: Bool[Array, "batch length"],
    search: Search = Search(),  # noqa: B008
) -> Sequences:
    """Decodes from each row of `tokens`, whose padding is where `mask` is false."""
    token_count = bart.shape.vocabulary + bart.shape.added
    check_bounds("tokens", clip_padding(bart.shape, tokens, mask), token_count)
    return _generate(bart, params, tokens, mask, search)


@functools.partial(jax.jit, static_argnames=("bart", "search"))
def _generate(bart: Bart, params: Any, tokens: Array, mask: Array, search: Search) -> Sequences:
    memory = bart.apply({"params": params}, tokens, mask, method=Bart.encode)
    return generate_from(bart, params, cast(Array, memory), key_bias(mask), search)


def generate_from(
    bart: Bart,
    params: dict[str, Any],
    memory: Float[Array, "batch length width"],
    memory_bias: Float[Array, "#batch #heads 1 length"],
    search: Search,
    levels: Callable[[Array, Beams], Array] = lambda logits, beams: jax.nn.log_softmax(logits),
) -> Sequences:
    """Decodes from the encoder's states. `levels` turns a step's logits into what is searched."""
    shape, batch, capacity = bart.shape, len(memory), search.max_length * search.beams
    if search.max_length > shape.positions:
        raise ValueError(f"this BART writes {shape.positions} tokens, not {search.max_length}")
    blocks = [params["decoder"][f"block_{layer}"] for layer in range(shape.decoder_layers)]
    memories = [remember(one["memory"], memory.astype(bart.dtype), shape.heads) for one in blocks]
    empty = jnp.zeros((batch, shape.heads, capacity, shape.width // shape.heads))

    def step(bound: Bart, beams: Beams, state: tuple[Array, Any]) -> tuple[Array, Any]:
        ancestors, caches = state
        own = (
            jnp.arange(capacity)[None]
            == beams.step * search.beams + jnp.arange(search.beams)[:, None]
        )
        ancestors = ancestors[jnp.arange(batch)[:, None], beams.parents] | own[None]
        x, position = bound.embed(beams.tokens[..., beams.step]), beams.step[None, None]
        bias = jnp.where(ancestors, 0.0, MASKED)[:, None]
        x, caches = bound.decoder(x, position, bias, memories, memory_bias, caches)
        return levels(bound.logits(x), beams), (ancestors, caches)

    model: Any = functools.partial(bart.apply, {"params": params}, method=step)
    caches = [Cache(empty.mT, empty, jnp.zeros((), jnp.int32))] * shape.decoder_layers
    state = jnp.zeros((batch, search.beams, capacity), bool), caches
    found = beam_search(
        model, state, batch, search, start=shape.start, end=shape.end, pad=shape.pad
    )
    # The search itself would report a NaN input as -inf: no sequence found.
    is_nan = jnp.isnan(memory).any(axis=(1, 2))[:, None]
    return found._replace(scores=jnp.where(is_nan, jnp.nan, found.scores))
