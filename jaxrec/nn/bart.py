"""BART (Lewis et al., 2020): a two-way encoder and a causal decoder on one table of tokens."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrec.nn.bounds import check_bounds, fill_invalid, take_rows
from jaxrec.nn.dropout import Dropout
from jaxrec.nn.products import dot_scores
from jaxrec.nn.transformer import MASKED, Block, Cache, Kernel, same_sequence, small_normal


@dataclasses.dataclass(frozen=True)
class BartShape:
    """The sizes and special tokens of a BART. The defaults are BART-base's.

    Attributes:
        added: Tokens numbered after the `vocabulary`, with a table of their own, so that they
            can be trained while the words stay frozen.
        start: The decoder's first input.
    """

    vocabulary: int = 50265
    added: int = 0
    width: int = 768
    heads: int = 12
    hidden: int = 3072
    encoder_layers: int = 6
    decoder_layers: int = 6
    positions: int = 1024
    embedding_scale: float = 1.0
    begin: int = 0
    pad: int = 1
    end: int = 2
    start: int = 2

    def __post_init__(self) -> None:
        for name in ("begin", "pad", "end", "start"):
            check_bounds(f"the {name} token", getattr(self, name), self.vocabulary + self.added)


class _Stack(nn.Module):
    """Learned positions, a layer norm, and blocks."""

    shape: BartShape
    layers: int
    dropout: float
    dtype: Any
    remat: bool
    kernel: Kernel

    @nn.compact
    def __call__(
        self,
        x: Array,
        positions: Array,
        bias: Array,
        memories: Sequence[Array | Cache] | None = None,
        memory_bias: Array | None = None,
        caches: Sequence[Cache] | None = None,
        train: bool = False,
    ) -> tuple[Array, list[Cache | None]]:
        shape, written = self.shape, []
        table = self.param("positions", small_normal, (shape.positions, shape.width))
        x += take_rows("positions", table, positions)
        x = nn.LayerNorm(epsilon=1e-5, dtype=self.dtype, name="input_norm")(x)
        x = Dropout(self.dropout)(x, train)
        for layer in range(self.layers):
            block = (nn.remat(Block, static_argnums=(6,)) if self.remat else Block)(
                shape.heads,
                shape.hidden,
                self.dropout,
                activation=functools.partial(nn.gelu, approximate=False),
                dtype=self.dtype,
                kernel=self.kernel,
                name=f"block_{layer}",
            )
            memory = memories[layer] if memories else None
            cache = caches[layer] if caches else None
            x, cache = block(x, bias, memory, memory_bias, cache, train)
            written.append(cache)
        return x, written


def key_bias(mask: Bool[Array, "batch keys"]) -> Float[Array, "batch 1 1 keys"]:
    """The attention bias that hides the keys where `mask` is false."""
    return jnp.where(mask, 0.0, MASKED)[:, None, None]


def clip_padding(
    shape: BartShape, tokens: Int[Array, "batch length"], mask: Bool[Array, "batch length"]
) -> Int[Array, "batch length"]:
    """Brings the tokens where `mask` is false into range: padding may be any integer."""
    return jnp.where(mask, tokens, tokens.clip(0, shape.vocabulary + shape.added - 1))


class Bart(nn.Module):
    """`load_bart` gives one with its weights, and `generate` decodes with it.

    With `remat`, a gradient computes each block's states again instead of keeping them.
    For `kernel`, see `Attention`.
    """

    shape: BartShape = BartShape()
    dropout: float = 0.0
    dtype: Any = jnp.float32
    remat: bool = False
    kernel: Kernel = None

    def setup(self) -> None:
        shape = self.shape
        self.encoder = _Stack(
            shape, shape.encoder_layers, self.dropout, self.dtype, self.remat, self.kernel
        )
        self.decoder = _Stack(
            shape, shape.decoder_layers, self.dropout, self.dtype, self.remat, self.kernel
        )
        self.words = self.param("words", small_normal, (shape.vocabulary, shape.width))
        if shape.added:
            self.added = self.param("added", small_normal, (shape.added, shape.width))
        self.logit_bias = self.param(
            "logit_bias", nn.initializers.zeros, (shape.vocabulary + shape.added,)
        )

    def __call__(
        self,
        tokens: Int[Array, "batch length"],
        mask: Bool[Array, "batch length"],
        decoder_tokens: Int[Array, "batch steps"],
        train: bool = False,
    ) -> Float[Array, "batch steps vocabulary"]:
        """The logits of the token after each of `decoder_tokens`. `mask` is false on padding."""
        memory = self.encode(tokens, mask=mask, train=train)
        return self.logits(self.decode(decoder_tokens, memory, key_bias(mask), train=train))

    def embed(self, tokens: Int[Array, " *shape"]) -> Float[Array, "*shape width"]:
        words, vectors = self.shape.vocabulary, jnp.take(self.words, tokens, axis=0, mode="clip")
        if self.shape.added:
            added = jnp.take(self.added, tokens - words, axis=0, mode="clip")
            vectors = jnp.where((tokens >= words)[..., None], added, vectors)
        valid = check_bounds("tokens", tokens, words + self.shape.added, axis=())
        return fill_invalid(vectors, valid) * self.shape.embedding_scale

    def encode(
        self,
        tokens: Int[Array, "batch length"],
        mask: Bool[Array, "batch length"] | None = None,
        positions: Int[Array, "batch length"] | None = None,
        train: bool = False,
    ) -> Float[Array, "batch length width"]:
        """Give a `mask` for padded rows, or `positions` for rows of packed sequences."""
        positions, bias = self._layout(tokens, positions, causal=False)
        if mask is not None:
            bias += key_bias(mask)
            tokens = clip_padding(self.shape, tokens, mask)
        return self.encoder(self.embed(tokens), positions, bias, train=train)[0]

    def decode(
        self,
        tokens: Int[Array, "batch steps"],
        memory: Float[Array, "batch length width"],
        memory_bias: Float[Array, "#batch #heads #steps length"],
        positions: Int[Array, "batch steps"] | None = None,
        train: bool = False,
    ) -> Float[Array, "batch steps width"]:
        """The decoder's states, all at once. `positions` are for rows of packed sequences."""
        positions, bias = self._layout(tokens, positions, causal=True)
        memories = [memory] * self.shape.decoder_layers
        x = self.embed(tokens)
        return self.decoder(x, positions, bias, memories, memory_bias, train=train)[0]

    def logits(self, states: Float[Array, "*shape width"]) -> Float[Array, "*shape vocabulary"]:
        table = jnp.concatenate([self.words, self.added]) if self.shape.added else self.words
        scores = dot_scores(states.reshape(-1, self.shape.width), table, self.dtype)
        # Fused with a softmax after it, the product takes ten times as long on a CPU.
        scores = jax.lax.optimization_barrier(scores)
        return (scores + self.logit_bias[None]).reshape(*states.shape[:-1], -1)

    def _layout(self, tokens: Array, positions: Array | None, causal: bool) -> tuple[Array, Array]:
        if positions is None:
            if (length := tokens.shape[1]) > self.shape.positions:
                raise ValueError(f"this BART reads {self.shape.positions} tokens, not {length}")
            positions = jnp.arange(length)[None]
        return positions, jnp.where(same_sequence(positions, causal), 0.0, MASKED)[:, None]


def extend_vocabulary(
    bart: Bart, params: dict[str, Any], vectors: Float[Array, "added width"]
) -> tuple[Bart, dict[str, Any]]:
    """`bart` and its `params` with one more token for each of `vectors`, such as items."""
    if vectors.shape[1] != bart.shape.width:
        raise ValueError(f"vectors must have width {bart.shape.width}, not {vectors.shape[1]}")
    added = jnp.concatenate([params["added"], vectors]) if bart.shape.added else vectors
    logit_bias = jnp.pad(params["logit_bias"], (0, len(vectors)))
    shape = dataclasses.replace(bart.shape, added=len(added))
    return bart.clone(shape=shape), params | {"added": added, "logit_bias": logit_bias}
