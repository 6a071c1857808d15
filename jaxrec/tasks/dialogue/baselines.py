"""Popular, repeat and ridge."""

import numpy as np
import scipy.linalg
from jaxtyping import Float, Int
from scipy import sparse

from jaxrec.data.ragged import Ragged
from jaxrec.tasks.dialogue.evaluation import ranking_results
from jaxrec.tasks.dialogue.examples import Assets, Cases, Examples
from jaxrec.tasks.dialogue.ranker import Ranker
from jaxrec.tasks.dialogue.transcripts import Transcripts

_DECAY = 0.7
_TURNS_READ = 24
_MOST_WORDS, _MOST_NODES = 1500, 3000
_PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
_REPEAT_BONUSES = (0.0, 0.01, 0.03, 0.1)


class Popular(Ranker):
    """The items that assistants named most in training."""

    def __init__(self, assets: Assets, training: Cases) -> None:
        super().__init__(assets)
        _, named = training.targets()
        self._shares = np.bincount(named, minlength=assets.items) / (len(named) + 1)

    def scores(self, transcripts: Transcripts, turns: Int[np.ndarray, " cases"]) -> np.ndarray:
        return np.tile(self._shares.astype(np.float32), (len(turns), 1))


class Repeat(Popular):
    """The latest mention first, then the popular items."""

    def scores(self, transcripts: Transcripts, turns: Int[np.ndarray, " cases"]) -> np.ndarray:
        scores, mentioned = super().scores(transcripts, turns), self.mentioned(transcripts, turns)
        case, cell = mentioned.cells()
        np.maximum.at(scores, (case, mentioned.values[cell]), 1 + cell - mentioned.starts[case])
        return scores


def _decayed(
    transcripts: Transcripts, lists: Ragged, turns: Int[np.ndarray, " cases"], size: int
) -> sparse.csr_array:
    """How often each value below `size` came before each turn, with older turns counting less."""
    first = np.maximum(transcripts.opening(turns), turns - _TURNS_READ)
    case, cell = Ragged(lists.values, lists.starts[first], lists.starts[turns]).cells()
    case, cell = case[lists.values[cell] < size], cell[lists.values[cell] < size]
    age = turns[case] - 1 - np.searchsorted(lists.ends, cell, side="right")
    return sparse.csr_array((_DECAY**age, (case, lists.values[cell])), (len(turns), size))


class Ridge(Ranker):
    """Ridge regression from TF-IDF and mentions to the items that either side names next.

    Its penalty, and a bonus for items already mentioned, are tuned on validation.
    """

    def __init__(self, assets: Assets, examples: Examples) -> None:
        super().__init__(assets)
        transcripts = assets.transcripts
        turns = examples.training.naming_items(examples.training.turns)
        self._columns: list[sparse.csr_array] = []
        for counts, most in zip(
            self._counts(transcripts, turns), (_MOST_WORDS, _MOST_NODES), strict=True
        ):
            uses = counts.sign().sum(axis=0)
            kept = np.argsort(-uses, kind="stable")[: min(most, np.count_nonzero(uses))]
            weights = np.log(len(turns) / uses[kept]) if not self._columns else np.ones(len(kept))
            self._columns.append(
                sparse.csr_array((weights, (kept, np.arange(len(kept)))), (len(uses), len(kept)))
            )
        inputs, targets = self._features(transcripts, turns), transcripts.listed.take(turns)
        case, cell = targets.cells()
        named = (np.ones(len(case), np.float32), (case, targets.values[cell]))
        self._moments = inputs.T @ sparse.csr_array(named, (len(turns), assets.items))
        self._tune((inputs.T @ inputs).toarray(), examples.validation)

    def _tune(self, gram: Float[np.ndarray, "features features"], validation: Cases) -> None:
        def figure(*names: str) -> float:
            means = ranking_results(self, validation).means()
            return sum(means.get(name, 0.0) for name in names)

        def use(penalty: float) -> None:
            self._factor = scipy.linalg.cho_factor(
                gram + penalty * np.eye(len(gram), dtype=gram.dtype)
            )

        def with_penalty(penalty: float) -> float:
            use(penalty)
            return figure("new_recall@1", "new_recall@10", "new_recall@50")

        def with_bonus(bonus: float) -> float:
            self._bonus = bonus
            return figure("recall@1", "recall@10", "recall@50")

        self._bonus = 0.0
        use(max(_PENALTIES, key=with_penalty))
        self._bonus = max(_REPEAT_BONUSES, key=with_bonus)

    def _counts(self, transcripts: Transcripts, turns: np.ndarray) -> list[sparse.csr_array]:
        words, nodes = self.assets.shape.vocabulary, len(self.assets.subgraph.row)
        return [
            _decayed(transcripts, transcripts.tokens, turns, words),
            _decayed(transcripts, transcripts.mentions, turns, nodes),
        ]

    def _features(self, transcripts: Transcripts, turns: np.ndarray) -> sparse.csr_array:
        parts = [
            a @ b for a, b in zip(self._counts(transcripts, turns), self._columns, strict=True)
        ]
        parts = [
            sparse.diags_array(((part * part).sum(axis=1) + 1e-9) ** -0.5) @ part for part in parts
        ]
        return sparse.hstack([*parts, np.ones((len(turns), 1))], "csr", np.float32)

    def scores(self, transcripts: Transcripts, turns: Int[np.ndarray, " cases"]) -> np.ndarray:
        features = self._features(transcripts, turns).toarray()
        scores = (
            scipy.linalg.cho_solve(self._factor, features.T, check_finite=False).T @ self._moments
        )
        mentioned = self.mentioned(transcripts, turns)
        case, cell = mentioned.cells()
        scores[case, mentioned.values[cell]] += self._bonus
        return scores
