"""Pre-CRS's fine-tuning: each next item, with no attribute and in simulated conversations."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrec.nn import dot_scores, pairwise_loss, sampled_softmax_loss, softmax_loss
from jaxrec.tasks.sequence.batches import NextItems, Picks, next_items, pick
from jaxrec.tasks.sequence.config import PreCRSConfig
from jaxrec.tasks.sequence.examples import Assets
from jaxrec.tasks.sequence.precrs import PreCRS
from jaxrec.tasks.sequence.stages.objective import next_item_loss, other_items, shares, states_at
from jaxrec.tasks.sequence.stages.shared import Fixed, loss_stage
from jaxrec.training.stage import Stage

NAME = "finetune"


class Conversations(NamedTuple):
    """Every target, and for some of them a simulated conversation."""

    targets: NextItems
    talks: Picks | None


def stage(
    name: str, model: PreCRS, assets: Assets, start_from: str | None, frozen: Sequence[str]
) -> Stage:
    epoch = functools.partial(draw_conversations, config=model.config, assets=assets)
    return loss_stage(name, model, assets, epoch, finetuning_loss, start_from, frozen)


def draw_conversations(
    rng: np.random.Generator, config: PreCRSConfig, assets: Assets
) -> Conversations:
    batch = next_items(rng, assets, config.max_items, config.causal)
    if config.inputs == "items" or not len(assets.attributes):
        return Conversations(batch, None)
    picks = math.ceil(config.conversation_rate * batch.targets.shape[1])
    talks = pick(rng, assets, batch.targets, batch.real, picks, config.max_attributes)
    return Conversations(batch, talks)


def finetuning_loss(
    model: PreCRS, fixed: Fixed, conversations: Conversations, key: PRNGKeyArray
) -> dict[str, Float[Array, ""]]:
    """The ranking loss of every target with no attribute, plus that of the conversations."""
    config, tables = model.config, model.tables(fixed.catalogue)
    (batch, talks), (key, talk_key) = conversations, jax.random.split(key)
    states = states_at(model.encode(tables, batch.rows, train=True), batch.sources)
    silent = next_item_loss(config, model.query(states), tables.items, batch, fixed.sample, key)
    if talks is None:
        return {"loss": silent}
    _, wishes = model.read_attributes(tables, talks.attributes, train=True)
    queries = model.query(states_at(states, talks.columns), wishes).reshape(talks.real.size, -1)
    scores = dot_scores(queries, tables.items, config.precision or "float32")
    scores += model.match(fixed.catalogue, talks.attributes.reshape(len(scores), -1))
    case = jnp.arange(len(scores))
    targets = jnp.take_along_axis(batch.targets, talks.columns, axis=1).ravel()
    if config.loss == "pairwise":
        negatives = other_items(talk_key, targets, len(tables.items), fixed.sample)
        losses = pairwise_loss(scores[case, targets], scores[case, negatives])
    elif sample := fixed.sample:
        scores -= sample.log_chances[None]
        positives = scores[case, targets, None]
        losses = sampled_softmax_loss(scores[:, sample.negatives], positives)[:, 0]
    else:
        losses = softmax_loss(scores, scores[case, targets])
    talking = (losses * shares(talks.real.ravel())).sum()
    return {"loss": silent + config.conversation_weight * talking, "conversation": talking}
