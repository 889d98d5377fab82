"""Strict F1 of a preset on every dataset in a directory, beside the dictionary baseline.

python -m benchmarks.accuracy DATA --split dev --seeds 0,1,2
"""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import spacy
import typer
from spacy.language import Language

from spacy_pu_ner import train

from .datasets import Dataset, Mention, find_datasets, get_mentions, print_table, score

# All seeds train on one sample of a large corpus, so that it is encoded once.
FIXED_SAMPLE = {"corpora.train.seed": 0}
HEADER = [
    "set",
    "lookup",
    "F1",
    "seeds",
    "precision",
    "recall",
    "labels (lookup)",
    "ECE",
    "seconds",
]


def main(
    data: Annotated[Path, typer.Argument(help="A directory of datasets.")],
    sets: Annotated[str | None, typer.Option(help="By default, all that have the split.")] = None,
    split: str = "dev",
    seeds: str = "0",
    preset: str = "accurate",
    only: Annotated[str | None, typer.Option(help="Train on this label alone.")] = None,
    lower: Annotated[bool, typer.Option(help="Put all text in lower case.")] = False,
) -> None:
    """Train once for each seed, and print the means."""
    datasets = [d for d in find_datasets(data, sets, only=only, lower=lower) if d.has_split(split)]
    numbers = [int(seed) for seed in seeds.split(",")]
    print_table(HEADER, (measure_dataset(d, split, numbers, preset) for d in datasets))


def measure_dataset(dataset: Dataset, split: str, seeds: list[int], preset: str) -> list[str]:
    """One row of the table."""
    texts, gold = dataset.read_split(split)
    runs, seconds = [], []
    for seed in seeds:
        start = time.perf_counter()
        nlp = train(
            dataset.read_texts(),
            dataset.terms,
            lang=dataset.lang,
            preset=preset,
            seed=seed,
            overrides=FIXED_SAMPLE,
        )
        seconds.append(time.perf_counter() - start)
        runs.append(tag(nlp, texts))
    lookup = max(
        _predict_with_ruler(dataset, texts), key=lambda predicted: score(predicted, gold).f1
    )
    scores = [score(set(run), gold) for run in runs]
    labels = (
        f"{label} {fmean(compute_label_f1(set(run), gold, label) for run in runs):.1f} "
        f"({compute_label_f1(lookup, gold, label):.1f})"
        for label in dataset.terms
    )
    return [
        dataset.name,
        f"{score(lookup, gold).f1:.1f}",
        f"{fmean(result.f1 for result in scores):.1f}",
        ", ".join(f"{result.f1:.1f}" for result in scores),
        f"{fmean(result.precision for result in scores):.1f}",
        f"{fmean(result.recall for result in scores):.1f}",
        ", ".join(labels),
        f"{fmean(compute_calibration_error(run, gold) for run in runs):.2f}",
        f"{fmean(seconds):.0f}",
    ]


def tag(nlp: Language, texts: list[str]) -> dict[Mention, float]:
    """A pipeline's mentions with their confidence."""
    trainer: Any = nlp.get_pipe("pu_self_trainer")
    return {
        (number, span.start_char, span.end_char, span.label_): confidence
        for number, group in enumerate(doc.spans[trainer.tagger] for doc in nlp.pipe(texts))
        for span, confidence in zip(group, group.attrs["scores"], strict=True)
    }


def compute_calibration_error(predicted: dict[Mention, float], gold: set[Mention]) -> float:
    """The mean gap between confidence and precision, over ten bins of equal width."""
    gaps = [0.0] * 10
    for mention, confidence in predicted.items():
        gaps[min(9, int(10 * confidence))] += confidence - (mention in gold)
    return sum(map(abs, gaps)) / max(1, len(predicted))


def _predict_with_ruler(dataset: Dataset, texts: list[str]) -> Iterator[set[Mention]]:
    """spaCy's entity ruler over the lists, case-sensitive and case-insensitive."""
    terms = dataset.terms
    for attribute in ("ORTH", "LOWER"):
        nlp = spacy.blank(dataset.lang)
        ruler: Any = nlp.add_pipe("entity_ruler", config={"phrase_matcher_attr": attribute})
        ruler.add_patterns(
            [{"label": label, "pattern": t} for label in terms for t in terms[label]]
        )
        yield get_mentions(nlp.pipe(texts))


def compute_label_f1(predicted: set[Mention], gold: set[Mention], label: str) -> float:
    """The F1 of one label."""
    return score(*({m for m in mentions if m[3] == label} for mentions in (predicted, gold))).f1


if __name__ == "__main__":
    typer.run(main)
