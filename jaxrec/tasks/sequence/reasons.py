"""Why an item was recommended: the inputs without which its log-probability would fall most."""

import numpy as np

from jaxrec.data.ragged import Ragged
from jaxrec.tasks.sequence.config import SequenceConfig
from jaxrec.tasks.sequence.ranker import Ranker
from jaxrec.tasks.sequence.transitions import REACH

_MOST_REASONS = 3
_LEAST_EFFECT = 0.01


def get_context_length(config: SequenceConfig) -> int:
    """How many of a history's last items can affect a score or its explanation.

    It is over `max_items`, so that older items move up when an explanation removes one.
    """
    return max(2 * config.max_items, REACH)


def reasons(
    ranker: Ranker, history: list[int], wanted: list[int], items: list[int]
) -> list[list[str]]:
    assets, most = ranker.assets, ranker.config.max_items
    history = history[-get_context_length(ranker.config) :]
    read = list(dict.fromkeys(history[-most:]))
    names = [f"history: {assets.titles[item]}" for item in read]
    names += [f"attribute: {assets.attributes.names[one]}" for one in wanted]
    trials = [(history, wanted)]
    trials += [([other for other in history if other != item], wanted) for item in read]
    trials += [(history, [other for other in wanted if other != one]) for one in wanted]
    histories, wishes = zip(*trials, strict=True)
    context = ranker.read(Ragged.from_lists(histories))
    levels = ranker.log_probabilities(context, ranker.padded(wishes), items)
    effects = (levels[:1] - levels[1:]).T
    strongest = np.argsort(-effects, axis=1, kind="stable")[:, :_MOST_REASONS]
    return [
        [names[cause] for cause in causes if effect[cause] > _LEAST_EFFECT]
        for causes, effect in zip(strongest, effects, strict=True)
    ]
