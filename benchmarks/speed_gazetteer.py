"""The gazetteer's loading and scanning beside the entity ruler's, each in a new process.

python -m benchmarks.speed_gazetteer DATA/conll2003 --sizes 76000,1000000
"""

import random
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import spacy
import srsly
import typer

from .datasets import Dataset, print_table
from .speed_timing import call_in_new_process, get_peak_gigabytes, measure_seconds


def main(
    directory: Annotated[Path, typer.Argument(help="A dataset.")],
    sizes: str = "76000,1000000",
    factories: str = "pu_gazetteer,entity_ruler",
) -> None:
    """Time `spacy.load`, and two scans of the tokenised test text."""
    dataset = Dataset(directory)
    texts = dataset.read_split("test")[0]

    def measure_row(size: int, factory: str) -> list[str]:
        with TemporaryDirectory() as model:
            _save_lists(Path(model), dataset.lang, _make_terms(dataset, size), factory)
            return [f"{size:,}", f"`{factory}`", *call_in_new_process(_load_and_scan, model, texts)]

    rows = (measure_row(int(size), f) for size in sizes.split(",") for f in factories.split(","))
    header = ["load, s", "peak, GB", "first scan, tokens/s", "second scan, tokens/s"]
    print_table(["terms", "component", *header], rows)


def _make_terms(dataset: Dataset, size: int) -> dict[str, list[str]]:
    """The set's own terms, filled up with random pairs of their words."""
    generator, lists = random.Random(0), dataset.terms
    labels = {term: label for label, terms in lists.items() for term in terms}
    tokens = sorted({word for term in labels for word in term.split()})
    while len(labels) < min(size, len(tokens) ** 2):
        labels.setdefault(" ".join(generator.choices(tokens, k=2)), generator.choice(list(lists)))
    chosen = generator.sample(list(labels), min(size, len(labels)))
    return {label: [term for term in chosen if labels[term] == label] for label in lists}


def _save_lists(directory: Path, lang: str, terms: dict[str, list[str]], factory: str) -> None:
    nlp = spacy.blank(lang)
    if factory == "pu_gazetteer":
        component: Any = nlp.add_pipe(factory, config={"annotate_ents": True})
        component.add_terms(terms)
        nlp.to_disk(directory)
    else:
        # A ruler saves only its patterns, and adding them first would take as long as loading.
        nlp.add_pipe(factory)
        nlp.to_disk(directory)
        patterns = ({"label": label, "pattern": term} for label in terms for term in terms[label])
        srsly.write_jsonl(directory / factory / "patterns.jsonl", patterns)


def _load_and_scan(directory: str, texts: list[str]) -> list[str]:
    # The first pipeline of a process imports every installed plugin, whatever it holds.
    spacy.blank("xx")
    loaded = []
    loading = measure_seconds(lambda: loaded.append(spacy.load(directory)))
    [nlp], gigabytes = loaded, get_peak_gigabytes()

    def time_scan() -> str:
        docs = [nlp.make_doc(text) for text in texts]
        seconds = measure_seconds(lambda: deque(nlp.pipe(docs), maxlen=0))
        return f"{sum(map(len, docs)) / seconds:,.0f}"

    return [f"{loading:.2f}", f"{gigabytes:.2f}", time_scan(), time_scan()]


if __name__ == "__main__":
    typer.run(main)
