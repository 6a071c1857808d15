"""The interactive task, for `kgqr`."""

from collections.abc import Mapping
from typing import Any

from jaxrec.tasks.interactive import baselines, evaluation, examples, gru4rec
from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.examples import TRAIN, Assets, Cases, Examples
from jaxrec.tasks.interactive.policy import World, network, policy_of
from jaxrec.tasks.interactive.recommender import Recommender
from jaxrec.tasks.interactive.stages import learning, transe, warm
from jaxrec.training.devices import step_size
from jaxrec.training.stage import Stage, Weights

_STOPPING_USERS = 2048
_USERS_A_STEP, _USERS_ON_A_CARD, _UPDATES_AN_EPOCH = 64, 512, 32


class InteractiveTask:
    """See `jaxrec.tasks.task.Task`."""

    config_type = KGQRConfig
    assets_type = Assets
    prepare = staticmethod(examples.prepare)
    split = staticmethod(examples.split)
    test_cases = staticmethod(examples.test_cases)
    evaluate = staticmethod(evaluation.evaluate)

    def choose(self, config: KGQRConfig, assets: Assets) -> KGQRConfig:
        # In a log, what is worth showing is popular. In a factorisation it need not be.
        usual = 500 if config.simulator == "logged" else 4000
        users = step_size(
            _USERS_A_STEP, _USERS_ON_A_CARD, len(assets.population.members(TRAIN)) / 8
        )
        return config.filled(
            batch_size=users,
            episodes=_UPDATES_AN_EPOCH * users,
            candidates=usual,
            liked_from=assets.scale.liked_from,
            tune_vectors=not config.prior,
        )

    def stages(self, config: KGQRConfig, assets: Assets, examples: Examples) -> list[Stage]:
        cases = examples.validation.sample(_STOPPING_USERS)

        def validate(weights: Mapping[str, Weights]) -> dict[str, float]:
            return {
                "reward": self._compute_reward(self.recommender(config, assets, weights), cases)
            }

        stages = []
        if config.baselines:
            stages.append(gru4rec.stage(config, assets, examples.validation, self._compute_reward))
        stages += [transe.stage(config, assets.knowledge)] if len(assets.knowledge.triples) else []
        stages += [warm.stage(config, assets)] if config.warm_epochs else []
        return [*stages, learning.stage(config, assets, validate)]

    def _compute_reward(self, player: evaluation.Player, cases: Cases) -> float:
        """The mean `reward` of `evaluate`, whose other figures are skipped unless overridden."""
        if self.evaluate is evaluation.evaluate:
            return evaluation.mean_reward(player, cases)
        return self.evaluate(player, cases).means()["reward"]

    def recommender(
        self, config: KGQRConfig, assets: Assets, weights: Mapping[str, Weights]
    ) -> Recommender:
        world = World.create(config, assets, transe.vectors(config, assets.knowledge, weights))
        policy = policy_of(network(config, assets), weights[learning.NAME], world)
        return Recommender(config, assets, policy)

    def baselines(
        self, config: KGQRConfig, assets: Assets, weights: Mapping[str, Weights]
    ) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if config.warm_epochs:
            initial = {**weights, learning.NAME: weights[warm.NAME]}
            found[warm.NAME] = self.recommender(config, assets, initial)
        if config.baselines:
            found[gru4rec.NAME] = gru4rec.Player(config, assets, weights[gru4rec.NAME])
            validation = self.split(config, assets).validation
            found |= baselines.create(config, assets, validation, self._compute_reward)
        return found
