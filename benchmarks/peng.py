"""Table 3 of Peng et al. (2019): the paper preset's F1, with the published figure in brackets."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import spacy
import typer
from spacy.language import Language

from spacy_pu_ner import train

from .datasets import Dataset, Mention, find_datasets, get_mentions, print_table, score

LOSSES = ("weighted", "uPU", "buPU", "bnPU")
METHODS = ("Matching", *LOSSES, "AdaPU")
PUBLISHED_METHODS = ("Matching", "uPU", "buPU", "bnPU", "AdaPU")
# The paper's figures beside ieer are for MUC-7.
PUBLISHED = {
    "conll2003": {
        "PER": (6.70, 74.22, 85.01, 87.21, 90.17),
        "LOC": (67.16, 69.88, 81.27, 83.37, 85.62),
        "ORG": (46.65, 73.64, 74.72, 75.29, 76.03),
        "MISC": (53.98, 68.90, 68.90, 66.88, 69.30),
        "all": (44.90, 72.32, 79.20, 80.74, 82.94),
    },
    "conll2002-es": {
        "PER": (32.40, 82.28, 83.76, 84.30, 85.10),
        "LOC": (28.53, 70.44, 72.55, 73.68, 75.23),
        "ORG": (55.76, 69.82, 71.22, 69.82, 72.28),
        "all": (42.23, 73.84, 74.50, 74.43, 75.85),
    },
    "ieer": {
        "PER": (27.84, 77.98, 84.94, 84.21, 85.26),
        "LOC": (62.82, 64.56, 72.62, 75.61, 77.35),
        "ORG": (51.60, 45.30, 58.39, 58.75, 60.15),
        "all": (50.12, 63.87, 69.89, 70.06, 71.60),
    },
    "twitter": {
        "PER": (41.33, 67.30, 72.72, 72.68, 74.66),
        "LOC": (49.74, 59.28, 61.41, 63.44, 65.18),
        "ORG": (32.38, 31.51, 36.78, 35.77, 36.62),
        "all": (37.90, 53.63, 57.16, 57.54, 59.36),
    },
}


def main(
    data: Path,
    sets: str = ",".join(PUBLISHED),
    methods: str = ",".join(METHODS),
    split: str = "test",
    encoder: str | None = None,
    seed: int = 0,
    gpu_id: int = -1,
) -> None:
    """Train each method on the raw text of each set in DATA, and score it on a split."""
    options = {"encoder": encoder, "seed": seed, "gpu_id": gpu_id}
    columns = methods.split(",")
    if not set(columns) <= set(METHODS):
        raise typer.BadParameter(f"methods must be among {','.join(METHODS)}, got {methods}.")
    rows = (
        row
        for dataset in find_datasets(data, sets)
        for row in _generate_rows(dataset, columns, split, options)
    )
    print_table(["set", "label", *columns], rows)


def _generate_rows(
    dataset: Dataset, methods: list[str], split: str, options: dict[str, Any]
) -> Iterator[list[str]]:
    texts, gold = dataset.read_split(split)
    predicted = {
        method: get_mentions(nlp.pipe(texts))
        for method, nlp in _train_methods(dataset, methods, options)
    }
    for label, figures in PUBLISHED[dataset.name].items():
        published = dict(zip(PUBLISHED_METHODS, figures, strict=True))
        cells = [
            f"{score(_filter_label(label, predicted[method]), _filter_label(label, gold)).f1:.1f}"
            + (f" ({published[method]:.1f})" if method in published else "")
            for method in methods
        ]
        yield [dataset.name, label, *cells]


def _train_methods(
    dataset: Dataset, methods: list[str], options: dict[str, Any]
) -> Iterator[tuple[str, Language]]:
    if "Matching" in methods:
        matching = spacy.blank(dataset.lang)
        gazetteer: Any = matching.add_pipe("pu_gazetteer", config={"annotate_ents": True})
        gazetteer.add_terms(dataset.terms)
        yield "Matching", matching
    texts = dataset.directory / "raw.jsonl"
    run = partial(train, texts, dataset.terms, lang=dataset.lang, preset="paper", **options)
    adapted = run()
    yield "AdaPU", adapted
    # As in the paper, the priors are estimated once and serve all the methods.
    recognizer: Any = adapted.get_pipe("pu_ner")
    for loss in filter(methods.__contains__, LOSSES):
        overrides = {"components.pu_self_trainer.max_rounds": 1, "components.pu_ner.loss": loss}
        yield loss, run(priors=recognizer.state.priors, overrides=overrides)


def _filter_label(label: str, mentions: set[Mention]) -> set[Mention]:
    return {mention for mention in mentions if label in ("all", mention[-1])}


if __name__ == "__main__":
    typer.run(main)
