"""The settings of `popular`, `sasrec` and `precrs`: each adds to the one before."""

import dataclasses

from jaxrec.errors import InputError
from jaxrec.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class SequenceConfig(Settings):
    protocol = (*Settings.protocol, "repeats", "sampled_negatives")

    repeats: bool | None = setting(
        None,
        "Let items of the history be targets and be recommended; by default if at least a tenth "
        "of the training targets are repeats.",
    )
    max_items: int = setting(
        50, "How much of a history's end a model reads.", at_least=2, below=2049
    )
    max_attributes: int = setting(10, "The most attributes in a request.", at_least=3, below=256)
    sampled_negatives: int = setting(
        0, "Evaluate against this many random items; 0 ranks the whole catalogue.", inference=True
    )
    eval_cases: int | None = setting(
        None,
        "Score a fixed sample of at most this many cases, or with 0 all; by default all, unless "
        "the catalogue makes that take many minutes.",
        inference=True,
    )
    eval_batch_size: int | None = setting(
        None,
        "Queries scored at a time; by default from the catalogue.",
        at_least=1,
        below=2**16 + 1,
        inference=True,
    )


@dataclasses.dataclass(frozen=True)
class NextItemConfig(SequenceConfig):
    """Of any model that is trained to name the next item."""

    width: int = setting(64, "The size of item vectors and states.", at_least=1)
    loss: str = setting(
        "softmax",
        "Rank the next item above the whole catalogue, or above one random item.",
        choices=("softmax", "pairwise"),
    )
    sampled_softmax: int | None = setting(
        None,
        "Train against this many drawn items, or with 0 the whole catalogue; by default from "
        "its size and the device.",
        below=2**20,
    )
    lookahead: float | None = setting(
        None,
        "Later items are targets too, each with this share of the weight of the one before; "
        "by default from the length of histories.",
        below=1,
    )
    learning_rate: float = setting(2e-3, "AdamW's step size.")
    weight_decay: float = setting(0.5, "AdamW's decay, of vectors and matrices.")
    averaging: float = setting(0.99, "The decay of the running average of weights.", below=1)
    batch_size: int | None = setting(
        None,
        "Sequences a step, on average, on all devices; by default from the data and the device.",
        at_least=1,
    )
    patience: int | None = setting(
        None, "Epochs without a gain before stopping; by default from the data.", at_least=1
    )
    precision: str | None = setting(
        None,
        "Of training's products with the catalogue; by default from the device.",
        choices=("float32", "bfloat16"),
    )


@dataclasses.dataclass(frozen=True)
class SASRecConfig(NextItemConfig):
    layers: int = setting(2, "Transformer blocks of the item encoder.", at_least=1)
    heads: int = setting(2, "Attention heads.", at_least=1)
    feed_forward: int = setting(256, "The size of a block's hidden layer.", at_least=1)
    positions: str = setting(
        "distance",
        "Learn an attention bias by distance, or a vector by position.",
        choices=("distance", "absolute"),
    )
    attribute_vectors: bool = setting(True, "Add its attributes' vectors to each item's.")
    shortcut: bool = setting(True, "Add a recency-weighted mean of the items to each state.")
    dropout: float = setting(0.5, "Dropout on states.", below=1)
    attention_dropout: float = setting(0.2, "Dropout on attention weights.", below=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise InputError(f"width ({self.width}) must be a multiple of heads ({self.heads})")


@dataclasses.dataclass(frozen=True)
class PreCRSConfig(SASRecConfig):
    attribute_layers: int = setting(1, "Transformer blocks of the attribute encoder.", at_least=1)
    generator_layers: int = setting(2, "Transformer blocks of the SASRec generator.", at_least=1)
    causal: bool = setting(
        True, "Fine-tune with one-way attention, so that one pass scores every position."
    )
    matching: bool = setting(True, "Learn weights on how well an item fits the wanted attributes.")
    generator_weight: float = setting(
        0.5, "The generator's share in the final scores; 0 for none.", below=1
    )
    transition_weight: float = setting(
        12.0, "The weight of how often an item followed the latest ones in training; 0 for none."
    )
    inputs: str = setting(
        "both",
        "What the fine-tuned model reads: both, or one alone as an ablation.",
        choices=("both", "items", "attributes"),
    )
    pretrain_epochs: int = setting(4, "Epochs of pre-training.", at_least=1)
    mip_weight: float = setting(1.0, "The weight of masked item prediction; 0 leaves it out.")
    sad_weight: float = setting(0.1, "That of substituted attribute discrimination, likewise.")
    mask_rate: float = setting(0.2, "The share of items masked.", at_least=0.01, below=0.51)
    substitution_rate: float = setting(0.5, "The share of attributes substituted.", below=1)
    negatives: str = setting(
        "generator",
        "Draw MIP's negatives from a frozen SASRec, or uniformly.",
        choices=("generator", "uniform"),
    )
    correct_negatives: bool = setting(
        True, "Allow for how often the generator draws an item, so MIP learns true odds."
    )
    conversation_rate: float = setting(
        0.125,
        "The share of fine-tuning's positions that get attributes.",
        at_least=0.01,
        below=1.01,
    )
    conversation_weight: float = setting(0.25, "The weight of the loss on those positions.")
