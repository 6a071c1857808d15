"""Where a run's BART comes from, and which of its weights are tuned."""

import re
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import tokenizers
from flax import traverse_util

from jaxrec.errors import InputError
from jaxrec.nn import Bart, BartShape
from jaxrec.nn.bart_checkpoint import find_checkpoint, find_revision, load_bart
from jaxrec.nn.transformer import MAX_CUDNN_HEAD_WIDTH
from jaxrec.tasks.dialogue.config import TINY, CTACRSConfig
from jaxrec.training.devices import jit_once

_TINY_SHAPE = dict(width=64, heads=2, hidden=128, encoder_layers=1, decoder_layers=1)
_TINY_WORDS = 1024
# Learning merges takes time quadratic in the length of a word, or of a run of whitespace.
_RUN, _MAX_RUN_LENGTH = re.compile(r"\S+|\s+"), 1000


def make_tokenizer(config: CTACRSConfig, training_texts: Iterable[str]) -> str:
    """As JSON: the checkpoint's, or for the tiny BART one learned from the texts."""
    if config.bart == TINY:
        learned = tokenizers.ByteLevelBPETokenizer(add_prefix_space=False)
        learned.train_from_iterator(
            (" " + _RUN.sub(lambda run: run[0][:_MAX_RUN_LENGTH], text) for text in training_texts),
            vocab_size=_TINY_WORDS,
            show_progress=False,
            special_tokens=["<s>", "<pad>", "</s>"],
        )
        return learned.to_str()
    from transformers import AutoTokenizer  # Slow to import, and only training needs it.

    folder = find_checkpoint(config.bart, config.bart_revision)
    if not any((folder / name).exists() for name in ("tokenizer.json", "vocab.json")):
        raise InputError(f"{folder} has no tokenizer.json, and no vocab.json with merges.txt")
    try:
        return AutoTokenizer.from_pretrained(folder).backend_tokenizer.to_str()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the tokenizer in {folder}: {error}") from error


def choose_revision(config: CTACRSConfig) -> str | None:
    """The hub commit that `starting_bart` loads, for a resumed run to load again."""
    return config.bart_revision or (None if config.bart == TINY else find_revision(config.bart))


def starting_bart(config: CTACRSConfig) -> tuple[BartShape, dict[str, Any]]:
    """The sizes, and the weights before any training, by dotted name."""
    if config.bart == TINY:
        bart = Bart(BartShape(vocabulary=_TINY_WORDS, **_TINY_SHAPE))
    else:
        bart, params = load_bart(config.bart, revision=config.bart_revision)
    if config.from_scratch:
        one = jnp.zeros((1, 1), jnp.int32)
        params = jit_once(bart.init)(jax.random.key(config.seed), one, one == 0, one)["params"]
    if max(config.context_tokens, config.reply_tokens) > bart.shape.positions:
        raise InputError(f"{config.bart} reads {bart.shape.positions} tokens at most")
    if config.cudnn and (head_width := bart.shape.width // bart.shape.heads) > MAX_CUDNN_HEAD_WIDTH:
        raise InputError(
            f"cudnn needs attention heads of width {MAX_CUDNN_HEAD_WIDTH} at most, and those of "
            f"{config.bart} have width {head_width}: pass --nocudnn"
        )
    return bart.shape, traverse_util.flatten_dict(params, sep=".")


def tuned_layers(config: CTACRSConfig, shape: BartShape) -> dict[str, int]:
    """How many of each stack's top blocks are trained."""
    encoder, decoder = config.tuned_encoder_layers, config.tuned_decoder_layers
    if encoder is None:
        encoder = shape.encoder_layers if config.from_scratch and config.generator else 0
    return {
        "encoder": min(encoder, shape.encoder_layers),
        "decoder": shape.decoder_layers if decoder is None else min(decoder, shape.decoder_layers),
    }


def is_tuned(config: CTACRSConfig, shape: BartShape, name: str) -> bool:
    """Positions and first norms go with a stack's lowest block; words with the encoder's."""
    stack, _, inside = name.partition(".")
    if stack == "logit_bias":
        return True
    stack = "encoder" if stack == "words" else stack
    layer = int(inside.split(".")[0].removeprefix("block_")) if inside.startswith("block_") else 0
    return layer >= getattr(shape, f"{stack}_layers") - tuned_layers(config, shape)[stack]
