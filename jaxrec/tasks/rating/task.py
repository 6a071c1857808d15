"""The rating task, for `daml`, `deepconn` and `mf`. The type of the settings says which."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxrec.tasks.rating import evaluation, examples
from jaxrec.tasks.rating.baselines import Plain
from jaxrec.tasks.rating.config import DAMLConfig, DeepCoNNConfig, MFConfig
from jaxrec.tasks.rating.examples import Assets, Examples
from jaxrec.tasks.rating.recommender import Recommender
from jaxrec.tasks.rating.stages import rating_stage
from jaxrec.training.devices import fastest_precision, step_size
from jaxrec.training.stage import Stage, Weights

_STEPS_AN_EPOCH = 128
_STOPPING_CASES = 16384
_NAMES = {MFConfig: "mf", DeepCoNNConfig: "deepconn", DAMLConfig: "daml"}


def _name(config: MFConfig) -> str:
    return next(_NAMES[kind] for kind in type(config).__mro__ if kind in _NAMES)


def _rivals(config: MFConfig) -> dict[str, MFConfig]:
    """The trained baselines of a `daml` run, with its settings where they have them."""
    if not (isinstance(config, DAMLConfig) and config.baselines):
        return {}
    return {
        _NAMES[kind]: kind(**{f.name: getattr(config, f.name) for f in dataclasses.fields(kind)})
        for kind in (MFConfig, DeepCoNNConfig)
    }


class RatingTask:
    """See `jaxrec.tasks.task.Task`."""

    assets_type = Assets
    prepare = staticmethod(examples.prepare)
    split = staticmethod(examples.split)
    test_cases = staticmethod(examples.test_cases)
    evaluate = staticmethod(evaluation.evaluate)

    def choose(self, config: MFConfig, assets: Assets) -> MFConfig:
        # Each step updates every id's vector, so an epoch has to have few steps however long it is.
        wanted = len(assets.training.rating) // _STEPS_AN_EPOCH
        config = config.filled(batch_size=min(max(wanted, 16), step_size(8192, 8192, wanted)))
        reads = isinstance(config, DeepCoNNConfig)
        return config.filled(precision=fastest_precision()) if reads else config

    def stages(self, config: MFConfig, assets: Assets, examples: Examples) -> list[Stage]:
        cases = examples.validation.sample(_STOPPING_CASES)

        def build_stage(stage_config: MFConfig, is_baseline: bool) -> Stage:
            name = _name(stage_config)

            def compute_mse(weights: Weights) -> float:
                recommender = self.recommender(stage_config, assets, {name: weights})
                return self.evaluate(recommender, cases).means()["mse"]

            stage = rating_stage(name, stage_config, assets, compute_mse)
            return dataclasses.replace(stage, is_baseline=is_baseline)

        baselines = [build_stage(one, is_baseline=True) for one in _rivals(config).values()]
        return [*baselines, build_stage(config, is_baseline=False)]

    def recommender(
        self, config: MFConfig, assets: Assets, weights: Mapping[str, Weights]
    ) -> Recommender:
        return Recommender(config, assets, weights[_name(config)])

    def baselines(
        self, config: MFConfig, assets: Assets, weights: Mapping[str, Weights]
    ) -> dict[str, Any]:
        plain = {"mean": assets.biases.flat(), "bias": assets.biases}
        return {name: Plain(assets, biases) for name, biases in plain.items()} | {
            name: self.recommender(one, assets, weights) for name, one in _rivals(config).items()
        }
