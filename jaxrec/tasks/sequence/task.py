"""The sequence task, for `popular`, `sasrec` and `precrs`: each extends the one before."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from jaxrec.errors import InputError
from jaxrec.tasks.sequence import evaluation, examples
from jaxrec.tasks.sequence.baselines import Popular
from jaxrec.tasks.sequence.config import PreCRSConfig, SASRecConfig, SequenceConfig
from jaxrec.tasks.sequence.ensemble import Ensemble
from jaxrec.tasks.sequence.examples import Assets, Cases, Examples
from jaxrec.tasks.sequence.precrs import PreCRS
from jaxrec.tasks.sequence.recommender import Recommender
from jaxrec.tasks.sequence.sasrec import SASRec
from jaxrec.tasks.sequence.stages import finetuning, next_item, pretraining
from jaxrec.tasks.sequence.stages.shared import choose_settings, with_validation
from jaxrec.tasks.sequence.transitions import count_transitions
from jaxrec.training.stage import Stage, Weights

if TYPE_CHECKING:
    from jaxrec.data.dataset import Dataset


class SequenceTask:
    """See `jaxrec.tasks.task.Task`."""

    config_type: ClassVar[type[SequenceConfig]] = SequenceConfig
    assets_type = Assets
    split = staticmethod(examples.split)
    evaluate = staticmethod(evaluation.evaluate)

    def prepare(self, config: Any, data: "Dataset") -> Assets:
        return examples.prepare(config, data)

    def test_cases(self, config: Any, assets: Assets, data: "Dataset") -> Cases:
        return examples.test_cases(config, assets, data, self.prepare)

    def choose(self, config: Any, assets: Assets) -> Any:
        return config.filled(repeats=assets.repeats)

    def stages(self, config: Any, assets: Assets, examples: Examples) -> list[Stage]:
        return []

    def recommender(
        self, config: Any, assets: Assets, weights: Mapping[str, Weights]
    ) -> Recommender:
        return Recommender(config, assets, Popular(), {})

    def baselines(
        self, config: Any, assets: Assets, weights: Mapping[str, Weights]
    ) -> dict[str, Recommender]:
        return {"popular": Recommender(config, assets, Popular(), {})}


class SASRecTask(SequenceTask):
    config_type: ClassVar[type[SequenceConfig]] = SASRecConfig
    stage = next_item.NAME

    def network(self, config: Any) -> Any:
        return SASRec(config)

    def choose(self, config: Any, assets: Assets) -> Any:
        return choose_settings(super().choose(config, assets), assets)

    def stages(self, config: Any, assets: Assets, examples: Examples) -> list[Stage]:
        stage = next_item.stage(self.stage, self.network(config), assets)
        return [with_validation(stage, self.recommender, self.evaluate, config, assets, examples)]

    def recommender(
        self, config: Any, assets: Assets, weights: Mapping[str, Weights]
    ) -> Recommender:
        return Recommender(config, assets, self.network(config), weights[self.stage])


def _draws_negatives(config: PreCRSConfig) -> bool:
    return bool(config.mip_weight) and config.negatives == "generator"


def _shares_scores(config: PreCRSConfig) -> bool:
    return bool(config.generator_weight) and config.inputs != "attributes"


def _generator(config: PreCRSConfig) -> SASRec | None:
    needed = _draws_negatives(config) or _shares_scores(config)
    return SASRec(dataclasses.replace(config, layers=config.generator_layers)) if needed else None


def _serve_generator(
    generator: SASRec, config: PreCRSConfig, assets: Assets, weights: Mapping[str, Weights]
) -> Recommender:
    return Recommender(config, assets, generator, weights[next_item.NAME])


class PreCRSTask(SASRecTask):
    """`network` is the model that is pre-trained and fine-tuned. The generator is a `SASRec`."""

    config_type = PreCRSConfig
    stage = finetuning.NAME

    def network(self, config: PreCRSConfig) -> Any:
        return PreCRS(config)

    def _build_checked_network(self, config: PreCRSConfig) -> PreCRS:
        if not isinstance(network := self.network(config), PreCRS):
            raise InputError(
                f"{type(self).__name__}.network returned a {type(network).__name__}, expected a "
                "subclass of jaxrec.tasks.sequence.precrs.PreCRS. For a network without its "
                "attribute encoder, subclass SASRecTask or jaxrec.SequenceModel"
            )
        return network

    def prepare(self, config: PreCRSConfig, data: "Dataset") -> Assets:
        assets = super().prepare(config, data)
        if not config.transition_weight or config.inputs == "attributes":
            return assets
        transitions = count_transitions(assets.training, assets.basket, len(assets.items))
        return dataclasses.replace(assets, transitions=transitions)

    def stages(self, config: PreCRSConfig, assets: Assets, examples: Examples) -> list[Stage]:
        model, generator = self._build_checked_network(config), _generator(config)
        stages, start = [], None
        if generator:
            first = next_item.stage(next_item.NAME, generator, assets)
            serve = functools.partial(_serve_generator, generator)
            stages.append(with_validation(first, serve, self.evaluate, config, assets, examples))
        if config.mip_weight or config.sad_weight:
            drawing, start = generator if _draws_negatives(config) else None, pretraining.NAME
            stages.append(pretraining.stage(model, assets, drawing))
        frozen = [next_item.NAME] if generator else []
        last = finetuning.stage(self.stage, model, assets, start, frozen)
        stages.append(
            with_validation(last, self.recommender, self.evaluate, config, assets, examples)
        )
        return stages

    def recommender(
        self, config: PreCRSConfig, assets: Assets, weights: Mapping[str, Weights]
    ) -> Recommender:
        generator = _generator(config) if _shares_scores(config) else None
        ensemble = Ensemble(self._build_checked_network(config), generator)
        parts = {"finetune": weights[self.stage]}
        if generator:
            parts["sasrec"] = weights[next_item.NAME]
        return Recommender(config, assets, ensemble, parts)

    def baselines(
        self, config: PreCRSConfig, assets: Assets, weights: Mapping[str, Weights]
    ) -> dict[str, Recommender]:
        """The generator is a trained `sasrec`, so that baseline comes at no cost."""
        baselines = super().baselines(config, assets, weights)
        if generator := _generator(config):
            baselines["sasrec"] = _serve_generator(generator, config, assets, weights)
        return baselines
