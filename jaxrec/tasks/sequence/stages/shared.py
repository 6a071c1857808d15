"""Makes a stage of a sequence model's loss: its optimiser, batch size and validation."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxrec.evaluation.metrics import Results
from jaxrec.tasks.sequence.batches import Rows, row_length
from jaxrec.tasks.sequence.catalogue import Catalogue
from jaxrec.tasks.sequence.config import NextItemConfig
from jaxrec.tasks.sequence.examples import Assets, Cases, Examples
from jaxrec.tasks.sequence.precrs import PreCRS
from jaxrec.tasks.sequence.sasrec import SASRec
from jaxrec.tasks.sequence.stages import sampling
from jaxrec.tasks.sequence.stages.sampling import Sample, Sampler
from jaxrec.training.by_rows import ByRows
from jaxrec.training.devices import fastest_precision, jit_once, on_cpu, step_size
from jaxrec.training.packing import in_batches
from jaxrec.training.stage import Batch, Stage, Weights
from jaxrec.training.supervised import Supervised, adamw

Epoch = Callable[[np.random.Generator], Batch]

_EVENTS_A_STEP = 1024
_FEWEST_STEPS_AN_EPOCH = 16
_STEPS_OF_PATIENCE, _STOPPING_CASES = 250, 8192
_SAMPLING_POWER = 0.5
_EVENTS_THAT_FILL_A_CARD, _STEPS_AN_EPOCH = 2**15, 128
# The largest catalogue for the full softmax, and the negatives past that.
_SOFTMAX_ON_A_CPU, _SOFTMAX_ON_A_CARD = (2**15, 2**12), (2**17, 2**14)


class Fixed(NamedTuple):
    """With a sampled softmax, each step draws its own `sample`."""

    catalogue: Catalogue
    frozen: dict[str, Weights]
    sampler: Sampler | None = None
    sample: Sample | None = None


def _sequence_length(config: NextItemConfig, assets: Assets) -> float:
    """The mean number of events in a training window."""
    return float(np.minimum(assets.training.lengths, config.max_items).mean())


def choose_settings[Config: NextItemConfig](config: Config, assets: Assets) -> Config:
    """Sizes a step and the patience in events, since histories differ so much between logs."""
    events, length = int(assets.training.lengths.sum()), _sequence_length(config, assets)
    most = step_size(_EVENTS_A_STEP, _EVENTS_THAT_FILL_A_CARD, events / _STEPS_AN_EPOCH)
    a_step = np.clip(events / _FEWEST_STEPS_AN_EPOCH, row_length(config.max_items), most)
    whole_up_to, negatives = _SOFTMAX_ON_A_CPU if on_cpu() else _SOFTMAX_ON_A_CARD
    batch_size = config.batch_size or max(round(a_step / length), 1)
    patience = math.ceil(_STEPS_OF_PATIENCE * batch_size * length / events)
    return config.filled(
        # In a short history the next item is special; in a long one its neighbours say as much.
        lookahead=round(float(np.clip((length - 10) / 30, 0, 0.5)), 2),
        sampled_softmax=negatives if len(assets.items) > whole_up_to else 0,
        batch_size=batch_size,
        patience=min(max(patience, 2), 10),
        precision=fastest_precision(),
    )


@functools.partial(jit_once, static_argnums=0)
def initial_weights(model: Any, key: PRNGKeyArray, catalogue: Catalogue) -> Weights:
    one = jnp.zeros((1, 1), jnp.int32)
    return model.init(key, catalogue, Rows(one, one), one)["params"]


def loss_stage(
    name: str,
    model: Any,
    assets: Assets,
    epoch: Epoch,
    loss: Callable[..., Any],
    start_from: str | None = None,
    frozen: Sequence[str] = (),
) -> Stage:
    """A stage without validation.

    Args:
        name: The stage's.
        model: A Linen module with a `config`.
        assets: The run's.
        epoch: Draws one epoch's rows.
        loss: From the bound model, `Fixed`, a batch and a key, scalars with "loss" among them.
        start_from: The earlier stage whose weights to start from.
        frozen: The earlier stages whose weights the loss or the validation reads.
    """
    config = model.config
    events = config.batch_size * _sequence_length(config, assets)
    rows = max(round(events / row_length(config.max_items)), 1)

    def objective(params: Weights, fixed: Fixed, batch: Batch, key: PRNGKeyArray) -> Any:
        dropout_key, key = jax.random.split(key)
        rngs = {"dropout": dropout_key}
        scalars = model.apply({"params": params}, fixed, batch, key, method=loss, rngs=rngs)
        return scalars["loss"], scalars

    optimiser = adamw(config.learning_rate, config.weight_decay)
    learner = Supervised(objective, optimiser, config.averaging)
    start, step, weights = learner.start, learner.step, learner.weights
    if config.sampled_softmax:
        start, step, weights = _sampled(learner, model, assets)

    def init(key: PRNGKeyArray, earlier: Mapping[str, Weights]) -> tuple[Any, Fixed]:
        catalogue = Catalogue.create(assets)
        params = earlier[start_from] if start_from else initial_weights(model, key, catalogue)
        power = _SAMPLING_POWER if config.loss == "softmax" else 0
        sampler = Sampler.create(catalogue, power) if config.sampled_softmax else None
        return jit_once(start)(params), Fixed(
            catalogue, {one: earlier[one] for one in frozen}, sampler
        )

    def batches(seed: int, number: int) -> list[Batch]:
        drawn = epoch(np.random.default_rng([seed, number]))
        return in_batches(drawn, rows)

    return Stage(name, init, batches, step, weights)


def _sampled(learner: Supervised, model: Any, assets: Assets) -> tuple[Any, Any, Any]:
    """`start`, `step` and `weights`. With our embeddings, a step touches only the items it uses."""
    by_rows = ByRows(learner, ("embeddings", "items"))
    # Such a step renumbers the items, which would break a subclass that has its own item tables.
    ours = type(model) in (SASRec, PreCRS)
    most_pairs = np.sort(assets.item_attributes.lengths)[::-1].cumsum()

    def step(state: Any, fixed: Any, batch: Batch, key: PRNGKeyArray) -> Any:
        sample_key, key = jax.random.split(key)
        sample = fixed.sampler.draw(sample_key, model.config.sampled_softmax)
        if not ours:
            return learner.step(state, fixed._replace(sample=sample), batch, key)
        used = sampling.items_in_use(batch, sample)
        batch, sample = sampling.renumbered(batch, sample, used)
        part = sampling.excerpt(fixed.catalogue, fixed.sampler, used, most_pairs[len(used) - 1])
        fixed = Fixed(part, by_rows.take(fixed.frozen, used), sample=sample)
        return by_rows.step(state, used, fixed, batch, key)

    if ours:
        return by_rows.start, step, jax.jit(by_rows.weights)
    return learner.start, step, learner.weights


def with_validation(
    stage: Stage,
    build_recommender: Callable[[Any, Assets, Mapping[str, Weights]], Any],
    evaluate: Callable[[Any, Cases], Results],
    config: NextItemConfig,
    assets: Assets,
    examples: Examples,
) -> Stage:
    """Stops `stage` on the geometric mean of ndcg@10 and mrr, with and without attributes.

    A mean of ratios lets the small figures, with no attribute, count as much as the large ones.
    """
    config = dataclasses.replace(config, sampled_negatives=0)
    cases = examples.validation.sample(_STOPPING_CASES)

    def validate(weights: Weights, fixed: Fixed) -> dict[str, float]:
        recommender = build_recommender(config, assets, fixed.frozen | {stage.name: weights})
        means = evaluate(recommender, cases).means()
        figures = [value for name, value in means.items() if not name.startswith("hit")]
        return means | {"overall": float(np.exp(np.log(np.maximum(figures, 1e-4)).mean()))}

    return dataclasses.replace(
        stage, validate=validate, monitor="overall", patience=config.patience or 1
    )
