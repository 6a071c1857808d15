"""A stage: all that the loop needs to know about one phase of training."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

# Pytrees of arrays, whose structure only their stage knows.
type State = Any
type Fixed = Any
type Batch = Any
type Weights = Any

type Scalars = dict[str, jax.Array]
type Step = Callable[[State, Fixed, Batch, PRNGKeyArray], tuple[State, Scalars]]


@dataclasses.dataclass(frozen=True)
class Stage:
    """Pure functions and a stopping rule.

    Attributes:
        name: Names the stage's checkpoints and weights, and seeds its randomness.
        init: From a key and the earlier stages' weights, the state, which is donated to each
            step and checkpointed, and what stays fixed, which is rebuilt on resume.
        batches: From a seed and an epoch, always the same batches, all of one shape. Every array
            has the batch on its first axis, and a row of zeros must count as padding.
        step: The next state, and scalars to log. The loop jits it.
        weights: The part of the state that is validated, kept and passed on: nested dicts.
        calibrate: Adds to those weights what is fitted on the validation part.
        validate: Metrics on the validation part. Without it, the last weights are kept.
        monitor: The metric that picks the best weights and stops the stage.
        minimise: Whether lower is better for that metric.
        patience: Stop after this many epochs with no better metric.
        epochs: The stage's own limit, if it has one below the run's.
        expected_seconds: An estimate for the whole stage, to show before a long one starts.
        is_baseline: No later stage reads its weights, so it is never closed, and more epochs
            extend it as they do the last stage.
    """

    name: str
    init: Callable[[PRNGKeyArray, Mapping[str, Weights]], tuple[State, Fixed]]
    batches: Callable[[int, int], Sequence[Batch]]
    step: Step
    weights: Callable[[State], Weights]
    validate: Callable[[Weights, Fixed], dict[str, float]] | None = None
    calibrate: Callable[[Weights, Fixed], Weights] = lambda weights, fixed: weights
    monitor: str = ""
    minimise: bool = False
    patience: int = 1
    epochs: int | None = None
    expected_seconds: Callable[[], float] | None = None
    is_baseline: bool = False
