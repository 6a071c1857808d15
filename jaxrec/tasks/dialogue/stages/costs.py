"""How long the stages will take: their arithmetic, over the rate measured on the device."""

from typing import cast

from jaxrec.nn import BartShape
from jaxrec.tasks.dialogue import backbone
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.examples import Assets, Examples
from jaxrec.tasks.dialogue.rows import row_sizes
from jaxrec.training.devices import operations_a_second

# Measured on CPUs: the shares of a plain product's rate that encoding and tuning reach, and
# what one score of the recommender costs, in operations.
_ENCODING, _TUNING, _A_SCORE = 0.7, 0.5, 15_000
_USUAL_EPOCHS = 7


def _block(shape: BartShape) -> int:
    """The operations of one encoder block for one token."""
    return 2 * shape.width * (4 * shape.width + 2 * shape.hidden)


def _encoding(shape: BartShape, tokens: int) -> float:
    return tokens * shape.encoder_layers * _block(shape) / _ENCODING


def generator_seconds(config: CTACRSConfig, assets: Assets, rows: int, cached_tokens: int) -> float:
    """A tuned block costs three times a frozen one."""
    shape, (length, steps, _) = assets.shape, row_sizes(config)
    tuned, projections = backbone.tuned_layers(config, shape), 4 * shape.width**2
    decoder = steps * (_block(shape) + projections) + length * projections
    a_row = (shape.decoder_layers + 2 * tuned["decoder"]) * decoder
    a_row += 6 * steps * shape.width * (len(assets.spoken) + assets.items)
    if not cached_tokens:
        a_row += (shape.encoder_layers + 2 * tuned["encoder"]) * length * _block(shape)
    epochs = min(cast(int, config.generator_epochs), config.epochs)
    work = epochs * rows * a_row / _TUNING + _encoding(shape, cached_tokens)
    return work / operations_a_second(cast(str, config.precision))


def recommender_seconds(config: CTACRSConfig, assets: Assets, examples: Examples) -> float:
    """With the encoding of the held-out turns, and of all turns if no generator has done it."""
    training, lengths = examples.training, assets.transcripts.tokens.lengths
    cases = len(training.naming_items(training.turns)) * (2 if config.hindsight else 1)
    tokens = lengths.sum() - (lengths[training.turns].sum() if config.generator else 0)
    work: float = min(_USUAL_EPOCHS, config.epochs) * cases * assets.items * _A_SCORE
    work += _encoding(assets.shape, int(1.4 * tokens))  # With the titles written out.
    return work / operations_a_second(cast(str, config.precision))
