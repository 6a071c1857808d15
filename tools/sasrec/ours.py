"""The jaxrec contender: the training loop's own step, and the requests' own code."""

import dataclasses
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from jaxrec.requests import Answer, collector_paused, parse_request
from jaxrec.tasks.sequence.config import SASRecConfig
from jaxrec.tasks.sequence.task import SASRecTask
from jaxrec.training.checkpoints import Checkpoints, Progress
from jaxrec.training.trainer import Trainer
from tools.generated import load_dataset
from tools.harness import Job
from tools.ours import least_seconds, serve
from tools.sasrec.quality import ndcg

TASK = SASRecTask()


def jobs(data: str, loss: str) -> dict[str, Job]:
    config = SASRecConfig(loss=loss)
    assets = TASK.prepare(config, load_dataset(data))
    config = TASK.choose(config, assets)
    split = TASK.split(config, assets)
    (stage,) = TASK.stages(config, assets, split)
    with tempfile.TemporaryDirectory() as directory:
        trainer = Trainer(stage, Checkpoints(Path(directory)), Progress(), seed=0)
    ids, training, validation = assets.items.names, assets.training, split.validation
    histories = [training.row(user).tolist() for user in range(len(training))]
    targets = list(zip(validation.user.tolist(), validation.targets.tolist(), strict=True))
    requests = [{"items": [ids[item] for item in history]} for history in histories]

    def export_inputs(file: str) -> None:
        """Everything that a peer starts from."""
        attributes = [assets.item_attributes.row(item).tolist() for item in range(len(ids))]
        inputs = {
            "settings": dataclasses.asdict(config),
            "item_ids": ids,
            "item_attributes": attributes,
            "histories": histories,
            "targets": targets,
            "events_per_step": int(training.lengths.sum()) // len(trainer.batches()),
        }
        Path(file).write_text(json.dumps(inputs))

    def epoch() -> None:
        for batch in trainer.batches():
            trainer.step(batch)
        trainer.collect()
        trainer.progress.history.append({})

    def answers() -> list[Answer]:
        recommender = TASK.recommender(config, assets, {"sasrec": stage.weights(trainer.state)})
        with collector_paused():  # As `Model.recommend_many` does.
            checked = [parse_request(fields, recommender.request_fields) for fields in requests]
            return recommender.recommend(checked)

    def quality() -> float:
        lists = [[assets.items.index[item.id] for item in one.items] for one in answers()]
        return ndcg(dict(enumerate(lists)), targets)

    events, users, width = assets.training.lengths.sum(), len(requests), config.width
    blocks = 2 * config.layers * width * (4 * width + 2 * config.feed_forward)  # For an event.
    scores = 2 * len(ids) * width  # For a state.
    trained = 2 * width * (config.sampled_softmax or len(ids)) * (loss == "softmax")
    read = np.minimum(assets.training.lengths + 1, config.max_items).sum()
    # Of the last block, all slots but a history's last need only their keys and values.
    spared = (read - users) * (blocks / config.layers - 4 * width**2)
    return {
        "export": export_inputs,
        "epoch": epoch,
        "least epoch": lambda: least_seconds(3 * events * trained, 3 * events * blocks),
        "top10": lambda: len(answers()),
        "least top10": lambda: least_seconds(exact=users * scores + read * blocks - spared),
        "quality": quality,
    }


if __name__ == "__main__":
    serve(lambda: jobs(*sys.argv[1:]))
