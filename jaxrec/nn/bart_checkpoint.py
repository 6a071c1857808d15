"""Loads a BART in the format of Hugging Face: config.json, and safetensors, whole or sharded."""

import difflib
import functools
import json
import math
import os
import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import traverse_util

from jaxrec.errors import InputError
from jaxrec.nn.bart import Bart, BartShape

_WEIGHTS, _SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
_FILES = ["config.json", "tokenizer*.json", "vocab.json", "merges.txt"]
_FILES += [_WEIGHTS, _SHARD_INDEX, "model-*-of-*.safetensors"]
# The field of config.json for each size and each special token of `BartShape`.
_SIZE_FIELDS = {
    "vocabulary": "vocab_size",
    "width": "d_model",
    "heads": "encoder_attention_heads",
    "hidden": "encoder_ffn_dim",
    "encoder_layers": "encoder_layers",
    "decoder_layers": "decoder_layers",
    "positions": "max_position_embeddings",
}
_TOKEN_FIELDS = {
    "begin": "bos_token_id",
    "pad": "pad_token_id",
    "end": "eos_token_id",
    "start": "decoder_start_token_id",
}
# Two real fields, such as scale_embedding and normalize_embedding, are less similar than this.
_MISSPELLING_SIMILARITY = 0.85
# Applied in order, they turn a checkpoint's name into a path among our parameters.
_RENAMES = {
    r"^model\.": "",
    r"^(shared|lm_head|(en|de)coder\.embed_tokens)\.weight$": "words",
    r"^final_logits_bias$": "logit_bias",
    r"embed_positions\.weight": "positions",
    r"layers\.(\d+)": r"block_\1",
    "layernorm_embedding": "input_norm",
    "final_layer_norm": "feed_forward_norm",
    "_layer_norm": "_norm",
    "self_attn": "attention",
    "encoder_attn": "memory",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "output",
    "fc1": "expand",
    "fc2": "contract",
    r"norm\.weight$": "norm.scale",
    r"\.weight$": ".kernel",
}
_UNUSED_POSITIONS = 2


@functools.cache
def _download(name: str, revision: str | None) -> Path:
    import huggingface_hub  # Slow to import, as is transformers.

    return Path(huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=_FILES))


def _is_local(name: str | os.PathLike[str]) -> bool:
    return Path(os.path.expanduser(name)).is_dir()


def find_checkpoint(name: str | os.PathLike[str], revision: str | None = None) -> Path:
    """`name` if it is a folder, or else the folder that the model of that name is downloaded to."""
    if _is_local(name):
        if revision is not None:
            raise InputError(f"{name} is a local directory, which has no revision {revision}")
        return Path(os.path.expanduser(name))
    try:
        return _download(str(name), revision)
    except Exception as error:  # The hub, its HTTP client and the disk each have their own kinds.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        at_revision = f" at revision {revision}" if revision else ""
        raise InputError(
            f"{str(name)!r} is not a folder, and cannot be downloaded{at_revision} "
            f"({reason}). Copy the model's config.json, "
            "model.safetensors and tokenizer.json into a folder, and pass that: --bart=FOLDER"
        ) from error


def find_revision(name: str | os.PathLike[str]) -> str | None:
    """The commit hash that this process loads for a hub name; None for a local directory."""
    return None if _is_local(name) else find_checkpoint(name).name  # snapshots/COMMIT in the cache.


def load_bart(
    name: str | os.PathLike[str] = "facebook/bart-base",
    dtype: Any = jnp.float32,
    *,
    revision: str | None = None,
) -> tuple[Bart, dict[str, Any]]:
    """The module and its parameters, both in `dtype`, from a Hugging Face name or a folder.

    `revision` is a commit hash, tag or branch on the hub; by default the main branch.

    Raises:
        InputError: If config.json is invalid, or a weight is missing, has no place or has the
            wrong shape.
    """
    folder = find_checkpoint(name, revision)
    bart = Bart(_read_shape(folder / "config.json"), dtype=dtype)
    weights = _read_weights(folder)
    weights.setdefault("logit_bias", np.zeros(bart.shape.vocabulary))  # A BartModel has no head.
    tokens = jnp.zeros((1, 1), jnp.int32)
    empty = jax.eval_shape(bart.init, jax.random.key(0), tokens, tokens == 0, tokens)["params"]
    places = traverse_util.flatten_dict(empty, sep=".")
    faults = {
        "missing": places.keys() - weights.keys(),
        "unplaced": weights.keys() - places.keys(),
        "misshapen": {n for n in places if n in weights and weights[n].shape != places[n].shape},
    }
    for fault, names in faults.items():
        if names:
            listed = ", ".join(sorted(names)[:5])
            raise InputError(f"{name} has {len(names)} {fault} weights, such as {listed}")
    params = {path: jnp.asarray(weights.pop(path), dtype) for path in places}
    return bart, traverse_util.unflatten_dict(params, sep=".")


def _read_shape(path: Path) -> BartShape:
    from huggingface_hub.errors import StrictDataclassError
    from transformers import BartConfig

    try:
        config: Any = BartConfig.from_json_file(path)
        _validate_config(config, json.loads(path.read_text("utf-8")))
    except (OSError, ValueError, TypeError, StrictDataclassError) as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    return BartShape(
        embedding_scale=math.sqrt(config.d_model) if config.scale_embedding else 1.0,
        **{ours: getattr(config, name) for ours, name in (_SIZE_FIELDS | _TOKEN_FIELDS).items()},
    )


def _validate_config(config: Any, written: dict[str, Any]) -> None:
    """Raises `ValueError` for what `BartConfig` accepts and `Bart` cannot compute.

    Args:
        config: The `BartConfig`, which has BART-large's value for any field that is absent.
        written: The fields that config.json has.
    """
    required = {
        "model_type": "bart",
        "activation_function": "gelu",
        "decoder_attention_heads": config.encoder_attention_heads,
        "decoder_ffn_dim": config.encoder_ffn_dim,
    }
    used = {*_SIZE_FIELDS.values(), *_TOKEN_FIELDS.values(), *required, "scale_embedding"}
    for name in sorted(used - written.keys()):
        others = written.keys() - used
        if close := difflib.get_close_matches(name, others, 1, _MISSPELLING_SIMILARITY):
            raise ValueError(f"unknown field {close[0]!r}: did you mean {name!r}?")
    for name in _SIZE_FIELDS.values():
        if type(size := getattr(config, name)) is not int or size < 1:
            raise ValueError(f"{name} must be a positive integer, not {size!r}")
    for name in _TOKEN_FIELDS.values():
        if type(token := getattr(config, name)) is not int or not 0 <= token < config.vocab_size:
            raise ValueError(f"{name} must be one token below vocab_size, not {token!r}")
    for name, expected in required.items():
        if (value := getattr(config, name)) != expected:
            raise ValueError(f"only {name} = {expected!r} is supported here, not {value!r}")
    if config.d_model % config.encoder_attention_heads:
        raise ValueError(f"encoder_attention_heads must divide d_model ({config.d_model})")


def _list_weight_files(directory: Path) -> list[Path]:
    if (directory / _WEIGHTS).exists():
        return [directory / _WEIGHTS]
    if not (index := directory / _SHARD_INDEX).exists():
        raise InputError(
            f"{directory} has no {_WEIGHTS} and no {_SHARD_INDEX}. Weights in PyTorch's pickle "
            "format (pytorch_model.bin) are not read. With PyTorch installed, convert them to a "
            "directory that also has the tokenizer's files: "
            "transformers.BartForConditionalGeneration.from_pretrained(NAME).save_pretrained(DIR)"
        )
    try:
        shards = json.loads(index.read_text("utf-8"))["weight_map"].values()
        return sorted({directory / shard for shard in shards})
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read the 'weight_map' of {index}: {error!r}") from error


def _read_weights(directory: Path) -> dict[str, np.ndarray]:
    """By our names and in our layout."""
    weights: dict[str, np.ndarray] = {}
    tensors: dict[str, np.ndarray] = {}
    for path in _list_weight_files(directory):
        try:
            tensors |= safetensors.numpy.load_file(path)
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"cannot read {path}: {error}") from error
    for name, tensor in tensors.items():
        ours = name
        for pattern, replacement in _RENAMES.items():
            ours = re.sub(pattern, replacement, ours)
        if ours.endswith(".kernel"):
            tensor = tensor.T
        elif ours.endswith(".positions"):
            tensor = tensor[_UNUSED_POSITIONS:]
        elif ours == "logit_bias":
            tensor = tensor.ravel()
        if ours in weights and not np.array_equal(weights[ours], tensor):
            raise InputError(
                f"{directory}: {name} is unplaced, as it is not tied to the word vectors"
            )
        weights[ours] = tensor
    return weights
