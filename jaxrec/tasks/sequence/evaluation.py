"""The protocol: rank each held-out item with none, one and three of its attributes revealed."""

import functools
import operator
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Bool, Int

from jaxrec.data.ragged import Ragged
from jaxrec.evaluation.chunks import Filters
from jaxrec.evaluation.metrics import Results, ranking_metrics
from jaxrec.tasks.sequence.examples import MOST_REVEALED, Cases
from jaxrec.tasks.sequence.ranker import Ranker

_MAX_CANDIDATES_PER_BLOCK = 2**23


def evaluate(ranker: Ranker, cases: Cases) -> Results:
    config, assets = ranker.config, ranker.assets
    negative_count = min(config.sampled_negatives, len(assets.items))
    block_size = max(_MAX_CANDIDATES_PER_BLOCK // (negative_count + 1), 1)
    context, rng = ranker.read(cases.contexts), np.random.default_rng(cases.seed)

    def evaluate_block(block: slice) -> dict[str, np.ndarray]:
        seen = [cases.contexts.take(block), cases.negative_items.take(block)]
        filters, targets = Filters(barred=[] if config.repeats else seen), cases.targets[block]
        if negative_count:
            candidates = _sample_candidates(rng, seen, targets, len(assets.items), negative_count)
            filters = filters._replace(
                candidates=candidates, restricted=np.ones_like(targets, bool)
            )
        block_context = jax.tree.map(operator.itemgetter(block), context)
        values: dict[str, np.ndarray] = {}
        for revealed in (0, 1, MOST_REVEALED) if len(assets.attributes) else (0,):
            attributes = cases.revealed[block, :revealed] + 1
            metrics = ranking_metrics(*ranker.places(block_context, attributes, filters, targets))
            suffix = f"/{revealed}" if revealed else ""
            values |= {name + suffix: value for name, value in metrics.items()}
        return values

    starts = range(0, len(cases), block_size)
    blocks = [evaluate_block(slice(start, start + block_size)) for start in starts]
    values = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    labels = {
        "user": [cases.users.names[user] for user in cases.user.tolist()],
        "item": [assets.items.names[item] for item in cases.targets.tolist()],
    }
    return Results(values, cases.user, labels)


def _sample_candidates(
    rng: np.random.Generator,
    seen: Sequence[Ragged],
    targets: Int[np.ndarray, " cases"],
    item_count: int,
    negative_count: int,
) -> Ragged:
    """Each target, and distinct random items that are neither it nor in its rows of `seen`."""

    @functools.lru_cache(maxsize=1)  # The cases of a basket are adjacent, and share one history.
    def build_seen_mask(*spans: tuple[int, int]) -> Bool[np.ndarray, " items"]:
        mask = np.zeros(item_count, bool)
        for lists, (start, end) in zip(seen, spans, strict=True):
            mask[lists.values[start:end]] = True
        return mask

    rows = []
    for case, target in enumerate(targets):
        is_seen = build_seen_mask(*((lists.starts[case], lists.ends[case]) for lists in seen))
        excluded_count = int(np.count_nonzero(is_seen)) + (not is_seen[target])
        drawn = rng.choice(item_count, min(item_count, negative_count + excluded_count), False)
        negatives = drawn[~is_seen[drawn] & (drawn != target)][:negative_count]
        rows.append(np.concatenate([[target], negatives], dtype=np.int32))
    return Ragged.from_lengths(np.concatenate(rows), np.array([len(row) for row in rows]))
