"""Small runs on the sample world, with every stage of each model, and what to compare of them."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrec.training.checkpoints import Checkpoints

SETTINGS: dict[str, dict[str, Any]] = {
    "precrs": dict(
        width=16, feed_forward=16, layers=1, generator_layers=1, max_items=16, batch_size=50
    ),
    "ctacrs": dict(
        bart="tiny",
        context_tokens=32,
        reply_tokens=12,
        max_mentions=4,
        width=16,
        reply_cases=4,
        batch_size=75,
        generator_batch_size=30,
    ),
    "kgqr": dict(width=8, rank=8, steps=6, batch_size=13, episodes=13, baselines=False),
    "daml": dict(words=32, filters=8, batch_size=99, baselines=False),
}


def settings(model: str) -> dict[str, Any]:
    """No batch of theirs divides among 8 devices."""
    return SETTINGS[model] | ({} if model == "kgqr" else {"precision": "float32"})


def history(run: Path) -> list[str]:
    file = run / "history.jsonl"
    return file.read_text().splitlines() if file.exists() else []


def outcome(run: Path) -> object:
    """Equal for runs with the very same weights and history."""
    return jax.tree.map(np.ndarray.tobytes, dict(Checkpoints(run / "checkpoints"))), history(run)
