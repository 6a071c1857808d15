"""Our side: steps of the real loop, and the real recommender, at the paper's sizes."""

import dataclasses
import functools
import json
import sys
from pathlib import Path
from typing import Any

import flax.traverse_util
import jax
import numpy as np

from jaxrec.requests import Request
from jaxrec.tasks.rating.biases import Ratings
from jaxrec.tasks.rating.config import DAMLConfig
from jaxrec.tasks.rating.examples import VALIDATION
from jaxrec.tasks.rating.recommender import Recommender
from jaxrec.tasks.rating.task import RatingTask
from jaxrec.training.checkpoints import Checkpoints, Progress
from jaxrec.training.trainer import Trainer
from tools.generated import load_dataset
from tools.harness import Job
from tools.ours import least_seconds, serve

TASK = RatingTask()


def export(ours: Recommender, parts: dict[str, Ratings]) -> dict[str, Any]:
    """All that the peer starts from. Its ratings are in units of their spread, as our network's."""
    assets, settings = ours.assets, json.dumps(dataclasses.asdict(ours.config))
    arrays: dict[str, Any] = dict(
        ours.weights, vectors=assets.vocabulary.vectors, settings=settings
    )
    for name, (user, item, rating) in parts.items():
        texts = ours.rater.documents(ours.library, user, item, assets.own(user, item))
        usual = assets.biases.estimate(user, item) / assets.biases.spread
        arrays[name] = dict(
            user_text=texts[0], item_text=texts[1], user=user, item=item, usual=usual
        )
        arrays[name]["target"] = (rating / assets.biases.spread - usual).astype(np.float32)
    return jax.tree.map(np.array, flax.traverse_util.flatten_dict(arrays, sep="/"))


def jobs(data: str, folder: Path, steps: int, words: int) -> dict[str, Job]:
    config: Any = DAMLConfig(
        words=words, review_words=words, filters=100, averaging=0, baselines=False
    )
    assets = TASK.prepare(config, load_dataset(data))
    config = TASK.choose(config, assets)
    (stage,) = TASK.stages(config, assets, TASK.split(config, assets))
    trainer = Trainer(stage, Checkpoints(folder), Progress(), seed=0)
    batches, validation = trainer.batches()[:steps], assets.log.ratings(VALIDATION)
    rows = np.concatenate([batch.own for batch in batches]) - 1
    user = int(np.argsort(np.diff(assets.by_user.bounds))[len(assets.users) // 2])  # The median.
    items = np.setdiff1d(np.flatnonzero(assets.trained[1]), assets.met.row(user))

    @functools.lru_cache(1)
    def after(steps: int) -> Recommender:
        return Recommender(config, assets, stage.weights(trainer.state))

    def recommender() -> Recommender:
        return after(trainer.progress.steps)

    def save() -> list[int]:
        train()  # Untrained weights would add nothing to the biases.
        catalogue = Ratings(np.full(len(items), user), items, np.zeros(len(items)))
        parts = dict(train=assets.training.take(rows), validation=validation, catalogue=catalogue)
        np.savez(folder / "inputs.npz", **export(recommender(), parts))
        return [len(rows), len(items)]

    def train() -> None:
        for batch in batches:
            trainer.step(batch)
        trainer.collect()

    def rank() -> list[int]:
        (answer,) = recommender().recommend([Request(user=assets.users.names[user])])
        return assets.items.find(item.id for item in answer.items)[0]

    def quality() -> float:
        errors = recommender().estimate(validation.user, validation.item) - validation.rating
        return float(((errors / assets.biases.spread) ** 2).mean())

    def lengths(user: np.ndarray, item: np.ndarray) -> list[np.ndarray]:
        """Of the words that are there, without the padding."""
        texts = recommender().rater.documents(trainer.fixed, user, item, assets.own(user, item))
        return [np.count_nonzero(text, axis=1).astype(float) for text in texts]

    def least_to_train() -> float:
        (u, v), filters = lengths(*assets.training.take(rows)[:2]), config.filters
        a_word = config.window * filters * (2 * assets.vocabulary.vectors.shape[1] + 3 * filters)
        return least_seconds(2 * a_word * (u + v).sum() + 6 * filters * u @ v)

    def least_to_rank() -> float:
        u, v = lengths(np.full_like(items, user), items)
        return least_seconds(exact=2 * config.filters * u @ v)

    least = {"least train": least_to_train, "least rank": least_to_rank}
    return {"export": save, "train": train, "rank": rank, "quality": quality, **least}


if __name__ == "__main__":
    serve(lambda: jobs(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:])))
