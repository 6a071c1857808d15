"""Writes a BART checkpoint with random weights, for benchmarks that run offline."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tokenizers

_SHAPES = {
    "random:base": dict(vocabulary_size=50_265, width=768, layer_count=6, head_count=12),
    "random:tiny": dict(vocabulary_size=1_024, width=32, layer_count=1, head_count=2),
}
NAMES = tuple(_SHAPES)


def write_random_bart(name: str, texts: Iterable[str], directory: Path) -> None:
    """`name` is one of `NAMES`. The tokenizer is learned from `texts`."""
    import torch  # A benchmark on a real checkpoint needs it only in the peer's environment.
    import transformers

    shape = _SHAPES[name]
    settings: dict[str, Any] = dict(vocab_size=shape["vocabulary_size"], d_model=shape["width"])
    for stack in ("encoder", "decoder"):
        settings[f"{stack}_layers"] = shape["layer_count"]
        settings[f"{stack}_attention_heads"] = shape["head_count"]
        settings[f"{stack}_ffn_dim"] = 4 * shape["width"]
    torch.manual_seed(0)
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(**settings))
    model.save_pretrained(directory)
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        (f" {text}" for text in texts),
        shape["vocabulary_size"],
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        show_progress=False,
    )
    tokenizer.save(str(directory / "tokenizer.json"))
