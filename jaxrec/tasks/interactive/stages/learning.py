"""Q-learning: users act, their episodes are stored, and others are replayed, all in one scan."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrec.nn import Replay, double_q_target, soft_update
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.examples import TRAIN, Assets
from jaxrec.tasks.interactive.kgqr import KGQR, Evidence, State
from jaxrec.tasks.interactive.policy import Memory, Own, Policy, network
from jaxrec.tasks.interactive.simulators import Episodes, next_run
from jaxrec.tasks.interactive.stages import warm
from jaxrec.tasks.interactive.stages.shared import Gym, batches_of_users, initial_weights, scanned
from jaxrec.training import mesh
from jaxrec.training.devices import jit_once
from jaxrec.training.stage import Scalars, Stage, Weights

NAME = "q_learning"
# The value of what is still to come is all that a warm start has not learned. It has to catch up
# quickly, or the scores of the items would be bent to stand in for it.
_FUTURE_RATE = 3e-3


class Learner(NamedTuple):
    """`replay` holds each episode with its user."""

    online: Weights
    target: Weights
    optimiser: optax.OptState
    replay: Replay


class Trace(NamedTuple):
    """Each state of some episodes, with two `items`: the one shown, and the policy's best."""

    state: State
    run: Int[Array, "batch steps"]
    items: Int[Array, "batch steps 2"]
    evidence: Evidence


def stage(
    config: KGQRConfig,
    assets: Assets,
    validate: Callable[[Mapping[str, Weights]], dict[str, float]],
) -> Stage:
    model = network(config, assets)
    rates = {False: config.learning_rate, True: max(config.learning_rate, _FUTURE_RATE)}
    optimiser = optax.partition(
        {str(kind): optax.adam(rate) for kind, rate in rates.items()},
        functools.partial(jax.tree.map_with_path, lambda path, _: str("future" in str(path))),
    )

    @jit_once
    def start(weights: Weights, gym: Gym, key: PRNGKeyArray) -> Learner:
        """With a first batch of episodes to learn from."""
        users = jax.random.randint(key, (cast(int, config.batch_size),), 1, len(gym.users) + 1)
        policy, exploring = Policy.create(model, weights, gym.world), (key, config.epsilon)
        first = users, policy.play(gym.simulator, *gym.reset(users), exploring)[0]
        replay = Replay.create(first, -(-config.replay // config.steps)).add(first)
        return Learner(weights, jax.tree.map(jnp.copy, weights), optimiser.init(weights), replay)

    def init(key: PRNGKeyArray, earlier: Mapping[str, Weights]) -> tuple[Learner, Gym]:
        gym = Gym.create(config, assets, earlier)
        weights = (
            earlier[warm.NAME] if config.warm_epochs else initial_weights(model, key, gym.world)
        )
        return start(weights, gym, key), gym

    return Stage(
        NAME,
        init,
        batches_of_users(config, len(assets.population.members(TRAIN))),
        scanned(functools.partial(update, model, optimiser)),
        weights=lambda learner: learner.online,
        validate=lambda weights, gym: validate(gym.frozen | {NAME: weights}),
        monitor="reward",
        patience=config.patience,
    )


def update(
    model: KGQR,
    optimiser: optax.GradientTransformation,
    learner: Learner,
    gym: Gym,
    batch: Int[Array, " batch"],
    key: PRNGKeyArray,
) -> tuple[Learner, Scalars]:
    """An episode for each user, and one update from earlier episodes.

    They share one pass of the GCN, and neither waits for the other.
    """
    config, (acting_key, replay_key) = model.config, jax.random.split(key)
    target = Policy.create(model, learner.target, gym.world)
    users, episodes = mesh.split_within_step(
        learner.replay.sample(replay_key, cast(int, config.batch_size))
    )

    def loss(weights: Weights) -> tuple[Array, Policy]:
        online = Policy.create(model, weights, gym.world)
        frozen = jax.lax.stop_gradient(online)
        errors = td_errors(online, target, episodes, retrace(frozen, episodes, gym.reset(users)[1]))
        return optax.huber_loss(errors).mean(), frozen

    (value, acting), gradients = jax.value_and_grad(loss, has_aux=True)(learner.online)
    played, _ = acting.play(gym.simulator, *gym.reset(batch), (acting_key, config.epsilon))
    real = operator.itemgetter(slice(config.batch_size))  # The rest is padding, for the devices.
    replay = learner.replay.add(jax.tree.map(real, (batch, played)))
    reward = real(played.reward).mean()
    updates, moments = optimiser.update(gradients, learner.optimiser)
    weights = optax.apply_updates(learner.online, updates)
    lagging = soft_update(learner.target, weights, config.target_rate)
    return Learner(weights, lagging, moments, replay), {"loss": value, "reward": reward}


def retrace(policy: Policy, episodes: Episodes, own: Own | None) -> Trace:
    """Goes through stored episodes again, which takes less than storing their states would."""

    def visit(carry: tuple[Memory, Array], outcome: Episodes) -> tuple[Any, Trace]:
        memory, run = carry
        items = jnp.stack([outcome.item, policy.choose(memory, own)], axis=1)
        after = policy.observe(memory, outcome.item, outcome.liked), next_run(run, outcome.liked)
        return after, Trace(memory.state, run, items, policy.evidence(memory, own, items))

    start = policy.start(*episodes.item.shape), jnp.zeros(len(episodes.item), jnp.int32)
    _, trace = jax.lax.scan(visit, start, jax.tree.map(jnp.transpose, episodes))
    return jax.tree.map(lambda steps: steps.swapaxes(0, 1), trace)


def td_errors(
    online: Policy, target: Policy, episodes: Episodes, trace: Trace
) -> Float[Array, "batch steps"]:
    def q(policy: Policy) -> Float[Array, "batch steps 2"]:
        hidden = policy.call("remember", policy.items.vectors[episodes.item], episodes.liked)
        state = trace.state._replace(hidden=hidden[:, :-1])
        rows = policy.rows(trace.items)  # The heads run again, so that only these get gradients.
        rows = policy.call("describe", rows.vectors, rows.mean, rows.factors)
        return policy.call("q", state, trace.run, rows, trace.evidence)

    values, config = q(online), online.network.config
    last = jnp.broadcast_to(jnp.arange(config.steps) == config.steps - 1, episodes.item.shape)
    ahead = (jnp.roll(one, -1, axis=1) for one in (values, q(target)))
    return values[..., 0] - double_q_target(episodes.reward, last, config.discount, *ahead)
