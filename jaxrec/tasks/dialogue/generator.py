"""The generator: BART with a token for each item, its loss, and the vocabulary bias.

The decoder has a vocabulary of its own: four special tokens, the words that training's replies
use, then the items. That is a quarter of BART's on ReDial, and it holds nothing that BART would
say but no assistant has.
"""

import dataclasses
import functools
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrec.data.ragged import Ragged
from jaxrec.nn import Bart, BartShape, Beams, Search, Sequences, generate_from
from jaxrec.nn.transformer import MASKED
from jaxrec.tasks.dialogue import backbone
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.examples import Assets
from jaxrec.tasks.dialogue.features import title_means
from jaxrec.tasks.dialogue.rows import Rows
from jaxrec.training import mesh
from jaxrec.training.devices import attention_kernel
from jaxrec.training.stage import Weights

PAD, START, END, RARE, FIRST_WORD = range(5)
# Turns that are encoded one by one do not show their order, so attention falls with their age.
_AGE_BIAS = -0.7


class Frozen(NamedTuple):
    """BART's weights that are not trained, and the word that each decoder token stands for."""

    bart: dict[str, Array]
    words: Int[Array, " words"]

    @classmethod
    def create(cls, config: CTACRSConfig, assets: Assets) -> "Frozen":
        bart = {name: jnp.asarray(one, config.precision) for name, one in assets.frozen.items()}
        return cls._make(mesh.replicate((bart, spoken_words(assets))))


def spoken_words(assets: Assets) -> Int[np.ndarray, " words"]:
    shape = assets.shape
    return np.concatenate([[shape.pad, shape.start, shape.end, shape.pad], assets.spoken])


def reply_targets(config: CTACRSConfig, assets: Assets, tokens: Ragged) -> Ragged:
    """Turns in the decoder's vocabulary, with their ends unless they are cut short."""
    words = FIRST_WORD + len(assets.spoken)
    table = np.full(assets.shape.vocabulary + assets.items, RARE, np.int32)
    table[assets.spoken] = np.arange(FIRST_WORD, words)
    table[assets.shape.vocabulary :] = words + np.arange(assets.items)
    said = Ragged(table[tokens.values], tokens.starts, tokens.ends)
    return Ragged.join(said, Ragged.constant([END], len(said))).head(config.reply_tokens)


def initial_weights(config: CTACRSConfig, assets: Assets, replies: Ragged) -> Weights:
    """An item starts as the mean of its title's words, and as likely as `replies` make it."""
    shape, weights = backbone.starting_bart(config)
    words = FIRST_WORD + len(assets.spoken)
    named = np.bincount(replies.packed().values, minlength=words + assets.items)[words:] + 0.5
    word_bias = np.asarray(weights["logit_bias"])[spoken_words(assets)]
    tuned = {n: weight for n, weight in weights.items() if backbone.is_tuned(config, shape, n)}
    tuned |= {
        "logit_bias": np.concatenate([word_bias, np.log(named / named.sum())]),
        "items": title_means(np.asarray(weights["words"]), assets.title_tokens),
        "item_shift": np.zeros(shape.width),
        "rare": np.zeros(shape.width),
    }
    tuned = {name: jnp.asarray(weight, jnp.float32) for name, weight in tuned.items()}
    return traverse_util.unflatten_dict(tuned, sep=".")


def _assemble(frozen: Frozen, tuned: Weights, stack: str) -> dict[str, Any]:
    weights = frozen.bart | traverse_util.flatten_dict(tuned, sep=".")
    params = traverse_util.unflatten_dict(weights, sep=".")
    added = {"added": params["items"] + params["item_shift"][None]} if tuned else {}
    return {stack: params[stack], "words": params["words"], **added}


def _bart(config: CTACRSConfig, shape: BartShape) -> Bart:
    kernel = attention_kernel(config.precision, config.cudnn)
    return Bart(shape, config.generator_dropout, jnp.dtype(config.precision), config.remat, kernel)


def encoder_of(
    config: CTACRSConfig, shape: BartShape, frozen: Frozen, tuned: Weights
) -> tuple[Bart, dict[str, Any]]:
    """The BART to encode with. `tuned` may be empty if none of the encoder is."""
    params = _assemble(frozen, tuned, "encoder")
    if config.titles:
        params.pop("added", None)
    shape = dataclasses.replace(shape, added=len(params.get("added", ())))
    params["logit_bias"] = jnp.zeros(shape.vocabulary + shape.added)
    return _bart(config, shape), params


def decoder_of(
    config: CTACRSConfig, shape: BartShape, frozen: Frozen, tuned: Weights
) -> tuple[Bart, dict[str, Any]]:
    """The BART to decode with."""
    params = _assemble(frozen, tuned, "decoder")
    words = params["words"][frozen.words]
    params["words"] = words.at[RARE].set(tuned["rare"].astype(words.dtype))
    params["logit_bias"] = tuned["logit_bias"]
    sizes = dict(vocabulary=len(words), added=len(params["added"]))
    shape = dataclasses.replace(shape, **sizes, begin=START, pad=PAD, start=START, end=END)
    return _bart(config, shape), params


def passage_ages(
    passage: Int[Array, "rows length"],
    first: Int[Array, "rows cases"],
    last: Int[Array, "rows cases"],
) -> Int[Array, "rows cases length"]:
    """How many passages before a context's last each token is, or -1 if it is outside."""
    inside = (passage[:, None] >= first[..., None]) & (passage[:, None] <= last[..., None])
    return jnp.where(inside, last[..., None] - passage[:, None], -1)


def age_bias(ages: Int[Array, "rows steps length"]) -> Float[Array, "rows 1 steps length"]:
    return jnp.where(ages >= 0, _AGE_BIAS * ages, MASKED)[:, None]


class TokenLosses(NamedTuple):
    """For each target, 0 on padding: -log p, and the mean of that over the whole vocabulary."""

    target: Float[Array, "rows steps"]
    uniform: Float[Array, "rows steps"]
    memory: Float[Array, "rows length width"]


def token_losses(
    config: CTACRSConfig,
    shape: BartShape,
    frozen: Frozen,
    tuned: Weights,
    rows: Rows,
    key: PRNGKeyArray | None = None,
) -> TokenLosses:
    """With a `key`, as in training."""

    def apply(model: tuple[Bart, Any], method: Any, *arguments: Any, **keywords: Any) -> Array:
        rngs = {} if key is None else {"dropout": key}
        result = model[0].apply(
            {"params": model[1]}, *arguments, method=method, rngs=rngs, **keywords
        )
        return cast(Array, result)

    batch, train = jax.tree.map(jnp.asarray, rows), key is not None
    if (memory := batch.memory.states) is None:
        encoder = encoder_of(config, shape, frozen, tuned)
        memory = apply(
            encoder, Bart.encode, batch.memory.tokens, None, batch.memory.positions, train
        )
    first, last = (
        jnp.take_along_axis(one, batch.slot, axis=1) for one in (batch.first, batch.last)
    )
    bias = age_bias(passage_ages(batch.memory.passage, first, last))
    inputs = jnp.where(batch.positions == 0, START, jnp.roll(batch.targets, 1, axis=1))
    decoder = decoder_of(config, shape, frozen, tuned)
    states = apply(decoder, Bart.decode, inputs, memory, bias, batch.positions, train)
    logits = apply(decoder, Bart.logits, states)
    total, real = jax.nn.logsumexp(logits, axis=2), batch.targets != PAD
    target = jnp.take_along_axis(logits, batch.targets[..., None], axis=2)[..., 0]
    return TokenLosses(real * (total - target), real * (total - logits.mean(axis=2)), memory)


def smoothed_loss(config: CTACRSConfig, losses: TokenLosses, rows: Rows) -> Float[Array, ""]:
    """Over the targets of `rows`, which may be more than `losses` are of."""
    smoothing = config.label_smoothing
    total = (1 - smoothing) * losses.target.sum() + smoothing * losses.uniform.sum()
    return total / jnp.maximum((rows.targets != PAD).sum(), 1)


def with_vocabulary_bias(
    logits: Float[Array, "batch beams vocabulary"],
    ranking: Float[Array, "batch items"],
    allowed: Bool[Array, "batch beams items"],
    weight: float | Float[Array, ""],
) -> Float[Array, "batch beams vocabulary"]:
    """The log-probabilities to search, with the items last.

    The search decides whether a step names an item, and the `ranking`, added `weight` times to the
    items' probabilities, which one. For that, the best item scores as all the items do together:
    or naming a film, which divides its chance by thousands, would always lose to small talk.
    """
    words = logits.shape[2] - ranking.shape[1]
    levels = jax.nn.log_softmax(logits)
    unsaid = jnp.zeros(words).at[jnp.array([PAD, START, RARE])].set(-jnp.inf)
    together = jax.nn.logsumexp(levels[..., words:], axis=2, keepdims=True)
    items = jnp.log(jnp.exp(levels[..., words:]) + weight * ranking[:, None] + 1e-30)
    best = jnp.where(allowed, items, MASKED).max(axis=2, keepdims=True)
    items = jnp.where(allowed, items - best + together, -jnp.inf)
    return jnp.concatenate([levels[..., :words] + unsaid[None, None], items], axis=2)


@functools.partial(jax.jit, static_argnums=(0, 1))
def write_replies(
    bart: Bart,
    search: Search,
    params: dict[str, Any],
    memory: Float[Array, "batch length width"],
    ages: Int[Array, "batch length"],
    ranking: Float[Array, "batch items"],
    allowed: Bool[Array, "batch items"],
    weight: float,
    most: int,
) -> Sequences:
    """A reply names `most` items or fewer, each `allowed`, once, and with words between."""

    def levels(logits: Array, beams: Beams) -> Array:
        item = beams.tokens - bart.shape.vocabulary
        may_name = (item[..., beams.step] < 0) & ((item >= 0).sum(axis=2) < most)
        free = allowed[:, None] & may_name[..., None]
        named = jnp.where(item < 0, allowed.shape[1], item)
        cells = (
            jnp.arange(len(item))[:, None, None],
            jnp.arange(item.shape[1])[None, :, None],
            named,
        )
        return with_vocabulary_bias(logits, ranking, free.at[cells].set(False, mode="drop"), weight)

    return generate_from(bart, params, memory, age_bias(ages[:, None]), search, levels)
