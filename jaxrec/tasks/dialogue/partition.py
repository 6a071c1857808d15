"""Assigns each dialogue to a part of the split. Copies of a dialogue never straddle it."""

import hashlib
import itertools
import json
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

from jaxrec.data.dialogues import Dialogue
from jaxrec.data.ids import Ids
from jaxrec.tasks.dialogue.config import CTACRSConfig
from jaxrec.tasks.split import TEST, TRAIN, VALIDATION
from jaxrec.titles import decompose_text

# The part of a copy of an official test dialogue. As a test case it would change the official part.
EXCLUDED = 3
_HELD_OUT = 0.1
_MOST_VALIDATION = 500


def normalize_text(text: str) -> str:
    """Without letter case or whitespace, and in one Unicode form."""
    return "".join(decompose_text(text).split())


def compute_digests(dialogues: Sequence[Dialogue], items: Ids) -> Int[np.ndarray, " dialogues"]:
    """Equal for copies: dialogues whose turns have the same roles, text and listed items."""

    def compute_digest(dialogue: Dialogue) -> bytes:
        turns = []
        for role, group in itertools.groupby(dialogue.turns, lambda message: message.role):
            messages = list(group)
            known, unknown = items.find(item for message in messages for item in message.items)
            listed = sorted({*(items.names[item] for item in known), *unknown})
            turns.append((role, normalize_text(" ".join(one.text for one in messages)), listed))
        return hashlib.blake2b(json.dumps(turns).encode(), digest_size=8).digest()

    return np.frombuffer(b"".join(map(compute_digest, dialogues)), "<i8")


def assign_parts(
    config: CTACRSConfig,
    digests: Int[np.ndarray, " dialogues"],
    official: Bool[np.ndarray, " dialogues"],
) -> Int[np.ndarray, " dialogues"]:
    """A tenth for validation, up to a limit; and for testing the `official` part, or a tenth.

    The tenths count distinct dialogues. A copy goes where its first occurrence does.
    """
    official = official & (not config.train_on_all)
    _, first_indices, groups = np.unique(digests, return_index=True, return_inverse=True)
    original, is_test = first_indices[groups], np.isin(digests, digests[official])
    order = np.random.default_rng(config.split_seed).permutation(np.flatnonzero(~official))
    order = order[(original[order] == order) & ~is_test[order]]
    tenth = max(int(_HELD_OUT * len(order)), 1)
    part = np.full(len(digests), TRAIN)
    if not (official.any() or config.train_on_all):
        part[order[-tenth:]] = TEST
    part[order[: min(tenth, _MOST_VALIDATION)]] = VALIDATION
    return np.select([official, is_test], [TEST, EXCLUDED], part[original])


def count_copies(
    digests: Int[np.ndarray, " dialogues"], part: Int[np.ndarray, " dialogues"]
) -> dict[str, int]:
    """For run.json: all repeated occurrences, and those of them that are in no part."""
    return {
        "dialogue_copies": len(digests) - len(np.unique(digests)),
        "excluded_test_copies": int((part == EXCLUDED).sum()),
    }


def describe_copies(dialogue_copies: int, excluded_test_copies: int) -> str:
    """For the user, from the result of `count_copies`."""
    message = f"Copies of other dialogues: {dialogue_copies:,}. "
    if excluded_test_copies:
        message += f"Left out, as copies of official test dialogues: {excluded_test_copies:,}. "
    return message + "A dialogue and its copies stay on one side of the split."
