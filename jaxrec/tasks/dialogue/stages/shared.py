"""What all stages work from."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxrec.tasks.dialogue import backbone
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.dialogue.encoder import Encoder
from jaxrec.tasks.dialogue.examples import Assets, Examples
from jaxrec.tasks.dialogue.generator import Frozen
from jaxrec.training.stage import Weights
from jaxrec.training.supervised import adamw


class Training:
    """Give several the same `encoder`, and each turn is encoded once for them all."""

    def __init__(
        self,
        config: CTACRSConfig,
        assets: Assets,
        examples: Examples,
        encoder: Encoder | None = None,
    ) -> None:
        self.config, self.assets, self.examples, self._encoder = config, assets, examples, encoder
        self.states: np.ndarray | None = None  # The generator's cache, which it leaves behind.
        self.fill_cache: Callable[[], object] = lambda: None
        tuned = backbone.tuned_layers(config, assets.shape)
        self.encoder_is_frozen = config.titles and not tuned["encoder"]

    @functools.cached_property
    def frozen(self) -> Frozen:
        return Frozen.create(self.config, self.assets)

    def encoder(self, tuned: Weights | None = None) -> Encoder:
        """The latest. The generator's `tuned` weights make a new one, unless it is frozen."""
        if self._encoder is None or (tuned and not self.encoder_is_frozen):
            parts = self.config, self.assets, self.frozen, tuned or {}
            self._encoder = Encoder.create(*parts, remember=True)
        return self._encoder

    def optimiser(
        self, rate: float, decay: float, epsilon: float = 1e-8
    ) -> optax.GradientTransformation:
        def schedule(step: Array) -> Array:
            return rate * jnp.minimum((step + 1) / (self.config.warmup_steps + 1), 1)

        return optax.chain(
            optax.clip_by_global_norm(self.config.clip), adamw(schedule, decay, epsilon)
        )
