"""How well the report's label-free figures track true F1, label by label.

python -m benchmarks.evidence DATA --split test
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import correlation
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import srsly
import typer

from spacy_pu_ner import train

from .accuracy import compute_label_f1, tag
from .datasets import Dataset, find_datasets, print_table

METRICS = ["hidden_recall", "mean_confidence", "list_agreement"]


def main(
    data: Annotated[Path, typer.Argument(help="A directory of datasets.")],
    sets: Annotated[str | None, typer.Option(help="By default, all that have the split.")] = None,
    split: str = "dev",
) -> None:
    """Train with seed 0. Print each label's figures, and each figure's correlation with F1."""
    datasets = [dataset for dataset in find_datasets(data, sets) if dataset.has_split(split)]
    rows = dict(row for dataset in datasets for row in _measure_labels(dataset, split))
    f1, *figures = zip(*rows.values(), strict=True)
    rows["Pearson's r with F1"] = [correlation(f1, column) for column in (f1, *figures)]
    print_table(
        ["label", "F1", *METRICS], ([name, *(f"{x:.2f}" for x in rows[name])] for name in rows)
    )


def _measure_labels(dataset: Dataset, split: str) -> Iterator[tuple[str, list[float]]]:
    texts, gold = dataset.read_split(split)
    with TemporaryDirectory() as directory:
        nlp = train(
            dataset.read_texts(), dataset.terms, lang=dataset.lang, output_directory=directory
        )
        metrics: Any = srsly.read_json(Path(directory, "metrics.json"))
    predicted = set(tag(nlp, texts))
    for label, row in metrics["labels"].items():
        if None not in (figures := [row[name] for name in METRICS]):
            yield (
                f"{dataset.name} {label}",
                [compute_label_f1(predicted, gold, label) / 100, *figures],
            )


if __name__ == "__main__":
    typer.run(main)
