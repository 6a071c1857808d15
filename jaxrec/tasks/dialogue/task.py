"""The dialogue task, for `ctacrs`."""

from collections.abc import Mapping

import numpy as np

from jaxrec.tasks.dialogue import backbone, evaluation, examples
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.encoder import Encoder
from jaxrec.tasks.dialogue.examples import Assets, Examples
from jaxrec.tasks.dialogue.generator import Frozen
from jaxrec.tasks.dialogue.ranker import Ranker
from jaxrec.tasks.dialogue.recommender import Recommender
from jaxrec.tasks.dialogue.speaker import Speaker
from jaxrec.tasks.dialogue.stages.joint import joint_stage
from jaxrec.tasks.dialogue.stages.ranking import recommender_stage
from jaxrec.tasks.dialogue.stages.replying import generator_stage
from jaxrec.tasks.dialogue.stages.shared import Training
from jaxrec.training.devices import fastest_precision, step_size
from jaxrec.training.stage import Stage, Weights

_GENERATOR_STEPS, _REPLIES_A_STEP, _REPLIES_ON_A_CARD = 833, 48, 192
_FEWEST_JOINT_EPOCHS, _MOST_GENERATOR_EPOCHS = 4, 10
_LARGEST_BATCH, _SMALLEST_BATCH, _FEWEST_STEPS_AN_EPOCH = 512, 16, 48


class DialogueTask:
    """See `jaxrec.tasks.task.Task`."""

    assets_type = Assets
    prepare = staticmethod(examples.prepare)
    split = staticmethod(examples.split)
    test_cases = staticmethod(examples.test_cases)
    evaluate = staticmethod(evaluation.evaluate)

    def choose(self, config: CTACRSConfig, assets: Assets) -> CTACRSConfig:
        training = self.split(config, assets).training
        replies = step_size(_REPLIES_A_STEP, _REPLIES_ON_A_CARD, len(training.replies) / 256)
        epochs = round(_GENERATOR_STEPS * replies / len(training.replies))
        batch_size = len(training.naming_items(training.turns)) // _FEWEST_STEPS_AN_EPOCH
        least = _FEWEST_JOINT_EPOCHS if config.joint else 1
        return config.filled(
            bart_revision=backbone.choose_revision(config),
            hindsight=0.0 if config.joint else 0.3,
            precision=fastest_precision(),
            generator_batch_size=replies,
            generator_epochs=int(np.clip(epochs, least, _MOST_GENERATOR_EPOCHS)),
            generator_learning_rate=0.2 / assets.shape.width if config.from_scratch else 2e-4,
            batch_size=int(np.clip(batch_size, _SMALLEST_BATCH, _LARGEST_BATCH)),
        )

    def stages(self, config: CTACRSConfig, assets: Assets, examples: Examples) -> list[Stage]:
        training = Training(config, assets, examples)
        if config.joint:
            return [joint_stage(training)]
        first = [generator_stage(training)] if config.generator else []
        return [*first, recommender_stage(training)]

    def recommender(
        self, config: CTACRSConfig, assets: Assets, weights: Mapping[str, Weights]
    ) -> Recommender:
        parts = weights["joint"] if config.joint else weights
        frozen, tuned = (
            Frozen.create(config, assets),
            parts["generator"] if config.generator else {},
        )
        speaker = Speaker(config, assets, frozen, tuned) if config.generator else None
        encoder = Encoder.create(config, assets, frozen, tuned)
        return Recommender(config, assets, parts["recommender"], encoder, speaker)

    def baselines(
        self, config: CTACRSConfig, assets: Assets, weights: Mapping[str, Weights]
    ) -> dict[str, Ranker]:
        from jaxrec.tasks.dialogue.baselines import Popular, Repeat, Ridge  # They import SciPy.

        parts = self.split(config, assets)
        return {
            "popular": Popular(assets, parts.training),
            "repeat": Repeat(assets, parts.training),
            "ridge": Ridge(assets, parts),
        }
