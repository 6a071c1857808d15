"""Our side: epochs of the default agent's Q-learning, with no warm start, in the real loop."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

import flax.traverse_util
import jax
import numpy as np

from jaxrec.tasks.interactive.config import KGQRConfig
from jaxrec.tasks.interactive.examples import VALIDATION, Assets
from jaxrec.tasks.interactive.stages.shared import Gym
from jaxrec.tasks.interactive.task import InteractiveTask
from jaxrec.training.checkpoints import Checkpoints, Progress
from jaxrec.training.loop import run_stages
from jaxrec.training.stage import Weights
from jaxrec.training.trainer import Trainer
from tools.generated import load_dataset
from tools.harness import Job
from tools.ours import least_seconds, serve

TASK = InteractiveTask()


def export(config: KGQRConfig, assets: Assets, gym: Gym, weights: Weights) -> dict[str, Any]:
    """All that the peer starts from."""
    world, likes = gym.world, assets.population.feedback.likes
    arrays = dict(
        vectors=world.graph.nodes,
        senders=world.graph.senders,
        receivers=world.graph.receivers,
        nearby=world.nearby,
        strengths=world.strengths,
        popular=world.popular,
        opening=world.opening,
        like_users=likes.cells()[0],
        like_items=likes.values,
        users=gym.users,
        tastes=gym.tastes,
        validation=assets.population.members(VALIDATION),
        settings=json.dumps(dataclasses.asdict(config) | {"places": world.places}),
        population=len(likes),
        in_use=assets.knowledge.in_use(2)[0][0],
    )
    arrays |= dataclasses.asdict(assets.prior) | flax.traverse_util.flatten_dict(weights, sep="/")
    return jax.tree.map(np.array, arrays)


def jobs(data: str, folder: Path, settings: dict[str, Any]) -> dict[str, Job]:
    config: Any = KGQRConfig(warm_epochs=0, baselines=False, **settings)
    assets = TASK.prepare(config, load_dataset(data))
    config, checkpoints = TASK.choose(config, assets), Checkpoints(folder / "checkpoints")
    *earlier, stage = TASK.stages(config, assets, TASK.split(config, assets))
    run_stages(earlier, checkpoints, seed=0, epochs=config.epochs)
    trainer = Trainer(dataclasses.replace(stage, validate=None), checkpoints, Progress(), seed=0)

    def save() -> int:
        np.savez(
            folder / "inputs.npz", **export(config, assets, trainer.fixed, trainer.state.online)
        )
        return (config.episodes or 0) * config.steps

    def epoch() -> None:
        for batch in trainer.batches():
            trainer.step(batch)
        trainer.end_epoch()

    def quality() -> float:
        assert stage.validate
        return stage.validate(trainer.best, trainer.fixed)["reward"]

    def least() -> float:
        """The GCN's products in each update, and the candidates' and the GRU's at each step."""
        (first, _), (second, _) = assets.knowledge.in_use(2)
        passes = 3 * first + 4 * second  # Online, target and gradients; the vectors are frozen.
        graph = passes * 4 * config.width**2 * config.episodes / config.batch_size
        step = 4 * config.candidates * (config.rank + config.head_width) + 72 * config.width**2
        return least_seconds(exact=graph + step * config.episodes * config.steps)

    return {"export": save, "epoch": epoch, "least epoch": least, "quality": quality}


if __name__ == "__main__":
    serve(lambda: jobs(sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])))
