"""The RecTools contender, at our model's size. It runs in an environment without jaxrec."""

import json
import logging
import sys
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import pytorch_lightning
from rectools.dataset import Dataset
from rectools.models import SASRecModel

from tools.harness import serve
from tools.sasrec.quality import ndcg


def main(split_file: str, loss_and_negatives: str) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    split = json.loads(Path(split_file).read_text())
    events = [
        (user, item, time, 1.0)
        for user, history in enumerate(split["histories"])
        for time, item in enumerate(history)
    ]
    frame = pd.DataFrame(events, columns=["user_id", "item_id", "datetime", "weight"])
    dataset = Dataset.construct(frame.assign(datetime=pd.to_datetime(frame.datetime, unit="s")))
    loss, negatives = loss_and_negatives.split(":")
    model = SASRecModel(
        n_factors=split["settings"]["width"],
        n_blocks=split["settings"]["layers"],
        n_heads=split["settings"]["heads"],
        session_max_len=split["settings"]["max_items"],
        loss=loss,
        n_negatives=int(negatives),
        lr=2e-3,
        get_trainer_func=trainer,
    )

    def epoch() -> None:
        model.fit_partial(dataset, min_epochs=1, max_epochs=1)

    def answers() -> Any:
        return model.recommend(dataset.user_id_map.external_ids, dataset, 10, filter_viewed=True)

    def quality() -> float:
        return ndcg(answers().groupby("user_id").item_id.agg(list).to_dict(), split["targets"])

    serve({"epoch": epoch, "top10": lambda: len(answers()), "quality": quality})


def trainer() -> pytorch_lightning.Trainer:
    return pytorch_lightning.Trainer(
        precision="bf16-mixed",
        devices=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
