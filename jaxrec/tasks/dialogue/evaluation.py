"""The protocol: recall of each item that the assistant names, and the quality of replies."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaxrec.data.dialogues import Turn
from jaxrec.data.ragged import Ragged
from jaxrec.evaluation.chunks import Filters
from jaxrec.evaluation.metrics import Results, jackknife, ranking_metrics
from jaxrec.tasks.dialogue.examples import Cases
from jaxrec.tasks.dialogue.names import split_year
from jaxrec.tasks.dialogue.ranker import Ranker
from jaxrec.tasks.dialogue.recommender import Recommender, Wish
from jaxrec.tasks.dialogue.transcripts import Reader

# Neither end, so that both heads always take part.
_MIXTURES = np.linspace(0.1, 0.9, 17)


def ranking_results(ranker: Ranker, cases: Cases) -> Results:
    """`recall` has every target and bars nothing. `new_recall` has the targets that no earlier
    turn lists, and bars what a request would: those items, and any that the linker finds."""
    transcripts, (turns, targets) = cases.transcripts, cases.targets()

    def among(lists: Ragged) -> np.ndarray:
        own, index = lists.cells()
        return np.bincount(own, lists.values[index] == targets[own], len(targets)) > 0

    new, barred = (
        ~among(transcripts.before(transcripts.listed, turns)),
        among(ranker.find_barred_items(transcripts, turns)),
    )
    every, fresh = ranker.places(transcripts, turns, targets)
    values = {
        f"recall@{k}": ranking_metrics(every[0], every[1], k)[f"hit@{k}"] for k in (1, 10, 50)
    }
    for k in (1, 10, 50) if new.any() else ():
        values[f"new_recall@{k}"] = np.where(
            new, ranking_metrics(fresh[0], fresh[1], k)[f"hit@{k}"] * ~barred, np.nan
        )
    dialogue = transcripts.dialogue[turns]
    labels = {
        "dialogue": [cases.ids[one] for one in dialogue.tolist()],
        "turn": (turns - transcripts.opening(turns) + 1).tolist(),
        "item": [ranker.assets.reader.items.names[item] for item in targets.tolist()],
    }
    return Results(values, dialogue, labels)


def likeliest_mixture(recommender: Recommender, cases: Cases) -> float:
    """The μ that gives the targets the highest probability, which for each is linear in μ."""
    ends = [
        recommender.mixed(mu).target_scores(cases.transcripts, *cases.targets())
        for mu in (0.0, 1.0)
    ]
    likelihoods = np.log(np.outer(1 - _MIXTURES, ends[0]) + np.outer(_MIXTURES, ends[1]) + 1e-12)
    return float(_MIXTURES[likelihoods.sum(axis=1).argmax()])


def distinct(replies: Sequence[str], n: int) -> tuple[float, float]:
    """Distinct word n-grams: over all n-grams, and over the number of replies."""
    words = [re.findall(r"\w+(?:'\w+)?|[^\w\s]", reply.lower()) for reply in replies]
    grams = [tuple(one[i : i + n]) for one in words for i in range(len(one) - n + 1)]
    return len(set(grams)) / max(len(grams), 1), len(set(grams)) / len(replies)


def reply_figures(recommender: Recommender, cases: Cases) -> dict[str, tuple[float, float, float]]:
    """Each with its interval, on a fixed sample of the assistant's turns."""
    import sacrebleu  # Answering a request needs none.

    config, transcripts, reader = recommender.config, cases.transcripts, recommender.assets.reader
    if not (recommender.speaker and config.reply_cases):
        return {}
    turns = cases.sample_replies(config.reply_cases, config.split_seed)
    filters = Filters([recommender.find_barred_items(transcripts, turns)])
    responses = recommender.respond(transcripts, turns, filters, [Wish(1, True)] * len(turns))
    said = [(one.reply, one.items[0]) for one in responses if one.reply]
    replies = np.array([reply.text for reply, _ in said], object)
    truths = np.array([reader.write(transcripts.tokens.row(turn)) for turn in turns], object)
    losses, lengths = recommender.speaker.surprise(transcripts, turns)
    names = np.array([bool(reply.items) for reply, _ in said])
    top = np.array([best in reply.items for reply, best in said])

    def figures(some: np.ndarray) -> dict[str, float]:
        bleu = sacrebleu.BLEU(force=True).corpus_score(list(replies[some]), [list(truths[some])])
        dist = {n: distinct(replies[some], n) for n in (2, 3, 4)}
        return {
            "perplexity": np.exp(losses[some].sum() / lengths[some].sum()),
            "bleu": bleu.score / 100,
            **{f"dist-{n}": dist[n][0] for n in dist},
            **{f"dist-{n}_per_reply": dist[n][1] for n in dist},
            "names_an_item": names[some].mean(),
            "names_the_top_item": top[some].mean(),
        }

    return jackknife(figures, transcripts.dialogue[turns])


def linking_figures(
    reader: Reader, messages: Iterable[Turn], spell: Callable[[str], str] = str
) -> dict[str, float]:
    """The linker's items against those that each message lists, once the years are dropped."""
    right = found = listed = 0
    for message in messages:
        text, items = message.text, set(reader.items.find(message.items)[0])
        for item in items:
            text = text.replace(reader.titles[item], split_year(reader.titles[item])[0])
        linked = {
            one.node for one in reader.linker.link(spell(text)) if one.node < len(reader.items)
        }
        right, found, listed = right + len(linked & items), found + len(linked), listed + len(items)
    return {"precision": right / max(found, 1), "recall": right / max(listed, 1)}


def evaluate(ranker: Ranker, cases: Cases) -> Results:
    overall = reply_figures(ranker, cases) if isinstance(ranker, Recommender) else {}
    return dataclasses.replace(ranking_results(ranker, cases), overall=overall)
