"""The ablation of the accurate preset, and the F1 of its head on gold labels.

python -m benchmarks.ablation DATA --split dev
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from spacy_pu_ner import train

from .accuracy import tag
from .datasets import Dataset, find_datasets, print_table, score
from .labelers import LEARNER, ONE_FIT, get_gold_overrides

LABELER = f"{LEARNER}.labeler"
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no self-training": ONE_FIT,
    "no PU term": ONE_FIT | {f"{LEARNER}.pu_weight": 0.0},
    "bnPU alone": ONE_FIT | {f"{LEARNER}.cross_entropy_weight": 0.0},
    "matches only": ONE_FIT | {LABELER: {"@misc": "benchmarks.MatchLabeler.v1"}},
    "no fragments": ONE_FIT | {f"{LABELER}.match_refiners": {}},
    "no name joining": ONE_FIT | {f"{LABELER}.candidate_refiners": {}},
    "no background": ONE_FIT | {f"{LABELER}.classifier.mixture_weight": 0.0},
    "no proper names": ONE_FIT | {f"{LABELER}.classifier.capital_weight": 0.0},
    "no abbreviations": ONE_FIT | {f"{LABELER}.refiners": {}},
}


def main(
    data: Annotated[Path, typer.Argument(help="A directory of datasets.")],
    sets: Annotated[str | None, typer.Option(help="By default, all that have the split.")] = None,
    split: str = "dev",
    ceiling: Annotated[bool, typer.Option(help="Train on train.conll instead.")] = False,
) -> None:
    """Print F1 with seed 0. Each variant after the second changes one setting of the second."""
    splits = [split, "train"] if ceiling else [split]
    datasets = [
        dataset for dataset in find_datasets(data, sets) if all(map(dataset.has_split, splits))
    ]
    rows = ([dataset.name, *_score_variants(dataset, split, ceiling)] for dataset in datasets)
    print_table(["dataset", *(["gold labels"] if ceiling else VARIANTS)], rows)


def _score_variants(dataset: Dataset, split: str, ceiling: bool) -> Iterator[str]:
    texts, gold = dataset.read_split(split)
    supervised = get_gold_overrides(dataset.directory / "train.conll", dataset.joiner)
    for overrides in [supervised | {f"{LEARNER}.steps": 2_000}] if ceiling else VARIANTS.values():
        nlp = train(dataset.read_texts(), dataset.terms, lang=dataset.lang, overrides=overrides)
        yield f"{score(set(tag(nlp, texts)), gold).f1:.1f}"


if __name__ == "__main__":
    typer.run(main)
