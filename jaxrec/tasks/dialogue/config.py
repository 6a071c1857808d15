"""The settings of `ctacrs`."""

import dataclasses
import re
from typing import Any

from jaxrec.errors import InputError
from jaxrec.settings import Settings, declared, setting

TINY = "tiny"


@dataclasses.dataclass(frozen=True)
class CTACRSConfig(Settings):
    # BART, and what it reads.
    bart: str = setting(
        "facebook/bart-base",
        f"A Hugging Face name, a folder, or {TINY} for a small BART trained from scratch.",
    )
    bart_revision: str | None = setting(
        None, "The commit hash of a Hugging Face model; by default its main branch's latest."
    )
    pretrained: bool = setting(True, "Start from the checkpoint's weights, not only its sizes.")
    generator: bool = setting(True, "Train the generator; without it, answers have no reply.")
    joint: bool = setting(False, "Train generator and recommender together, not one by one.")
    reading: str = setting(
        "turns",
        "Encode each turn once, by itself, or each context anew as its turns joined.",
        choices=("turns", "joined"),
    )
    titles: bool = setting(True, "Give the encoder an item's title, not its token.")
    context_tokens: int = setting(
        128, "How much of a dialogue's end BART reads.", at_least=16, below=1025
    )
    reply_tokens: int = setting(40, "The longest reply.", at_least=4, below=257)
    tuned_encoder_layers: int | None = setting(
        None, "The top blocks to train; by default none if pre-trained. All adds the word vectors."
    )
    tuned_decoder_layers: int | None = setting(None, "Likewise; by default all.")
    least_uses: int = setting(
        2, "Tokens that training's replies use less often share one output, and are never said."
    )
    precision: str | None = setting(
        None, "Of BART's products; by default from the device.", choices=("float32", "bfloat16")
    )
    cudnn: bool = setting(False, "On a GPU, in bfloat16, give BART cuDNN's fused attention.")

    # Training the generator.
    generator_epochs: int | None = setting(
        None, "Its most epochs; by default from the data.", at_least=1
    )
    generator_batch_size: int | None = setting(
        None, "Replies a step, on average; by default from the data and the device.", at_least=1
    )
    accumulation: int = setting(
        1, "Take each of its steps in this many parts, for less memory.", at_least=1, below=1025
    )
    remat: bool = setting(False, "Compute BART's states twice instead of keeping them, likewise.")
    generator_learning_rate: float | None = setting(
        None, "AdamW's step size for BART; by default from whether it is pre-trained."
    )
    generator_dropout: float = setting(0.0, "Dropout in BART.", below=1)
    generator_weight: float = setting(0.5, "The weight of its loss, in joint training.")
    label_smoothing: float = setting(0.1, "Of its loss.", below=1)

    # The recommender.
    inputs: str = setting(
        "both",
        "What the recommender reads: both, or one alone as an ablation.",
        choices=("both", "entities", "context"),
    )
    width: int = setting(128, "The size of entity and item vectors.", at_least=1)
    bases: int = setting(1, "The R-GCN's bases.", at_least=1)
    least_edges: int = setting(0, "Relations with fewer edges, both ways, are left out.")
    max_mentions: int = setting(32, "The most recent mentions to read.", at_least=1, below=1025)
    attention: str = setting(
        "time", "Weigh mentions by recency, or by self-attention.", choices=("time", "self")
    )
    recency: float = setting(
        1.3, "λ: how many times more a mention weighs than the one before.", at_least=0.01
    )
    turn_decay: float = setting(
        0.7, "A turn's weight in the context's mean, next to the turn after it.", below=1.01
    )
    words: bool = setting(True, "Give the context head the words too, beside the encoder's mean.")
    tied: bool = setting(True, "Give it the mentions too, and the R-GCN's vectors for its items.")
    title_vectors: bool = setting(True, "Add what BART's word vectors say of a title to its item.")
    paths: bool = setting(True, "Learn a weight on short paths in the graph to each item.")
    repeat_gate: bool = setting(True, "Learn when an item that was mentioned is named again.")
    user_targets: float = setting(0.5, "The weight of the items that users name, as targets.")
    lookahead: float = setting(
        0.15, "The weight of the items of later turns, as targets.", below=1.01
    )
    hindsight: float | None = setting(
        None, "The weight of predicting items from the turns after them; 0.3 unless joint."
    )
    dropout: float = setting(0.5, "Dropout on the recommender's states.", below=1)
    input_dropout: float = setting(0.35, "Dropout on its mentions and words.", below=1)
    learning_rate: float = setting(3e-3, "AdamW's step size for the recommender.")
    warmup_steps: int = setting(20, "Steps over which the step sizes rise.")
    clip: float = setting(1.0, "The largest norm of a gradient.", at_least=1e-6)
    weight_decay: float = setting(0.1, "AdamW's decay, of the recommender's vectors and matrices.")
    averaging: float = setting(0.98, "The decay of the running average of weights.", below=1)
    batch_size: int | None = setting(
        None, "The recommender's cases a step, unless joint; by default from the data.", at_least=1
    )
    patience: int = setting(2, "Epochs without a gain before stopping.", at_least=1)

    # Answering.
    mixture: float | None = setting(
        None,
        "μ: the entities' share in the ranking; by default the likeliest on validation.",
        below=1.0001,
        inference=True,
    )
    vocabulary_bias: float = setting(
        1.0, "The ranking's weight where a reply names an item; 0 for none.", inference=True
    )
    reply_items: int = setting(2, "The most items that a reply names.", inference=True)
    beams: int = setting(4, "Of the search; 1 is greedy.", at_least=1, below=33, inference=True)
    groups: int = setting(
        1, "Groups of beams; over 1 is diverse beam search.", at_least=1, inference=True
    )
    diversity: float = setting(1.0, "The cost of another group's token.", inference=True)
    length_penalty: float = setting(
        1.0,
        "A reply scores its log-probability over length ** this.",
        at_least=-10,
        below=10,
        inference=True,
    )
    no_repeat: int = setting(
        3,
        "No run of this many tokens comes twice in a reply; 0 for no rule.",
        below=33,
        inference=True,
    )
    reply_cases: int = setting(
        512, "Score replies on a fixed sample of at most this many turns.", inference=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bart_revision is not None:
            if self.bart == TINY:
                raise InputError(f"bart_revision is for a Hugging Face name, not for bart={TINY}")
            if not re.fullmatch("[0-9a-f]{40}", self.bart_revision):  # A branch or tag can move.
                raise InputError(
                    "bart_revision must be a commit hash of 40 hexadecimal digits, "
                    f"not {self.bart_revision!r}"
                )
        if self.beams % self.groups:
            raise InputError(f"beams ({self.beams}) must be a multiple of groups ({self.groups})")
        if self.joint and self.hindsight:
            raise InputError("joint training reads dialogues forwards only: it has no hindsight")
        if self.joint and not self.generator:
            raise InputError("joint training needs the generator")
        if not self.generator and (self.tuned_encoder_layers or not self.titles):
            raise InputError("the encoder and its item tokens are tuned only with the generator")

    def for_training(self) -> "CTACRSConfig":
        """Without what may change after training, so that such a change compiles nothing anew."""
        fields = declared(type(self))
        changing: dict[str, Any] = {
            f.name: f.default for f in fields if f.inference or f.name == "epochs"
        }
        return dataclasses.replace(self, **changing)

    @property
    def from_scratch(self) -> bool:
        return self.bart == TINY or not self.pretrained
