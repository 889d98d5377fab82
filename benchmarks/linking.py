"""The figures of the linker. DATA has vocabulary.csv, and dev.jsonl and test.jsonl with ids.

python -m benchmarks.linking accuracy DATA --split test
python -m benchmarks.linking end-to-end DATA MODEL --split test
python -m benchmarks.linking speed DATA MODEL
python -m benchmarks.linking loading DATA --size 1000000
"""

import csv
import random
import resource
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import batched, islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from typing import Annotated, cast

import numpy as np
import spacy
import torch
import typer
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import filter_spans

from spacy_pu_ner import Concept, evaluate, read_concepts
from spacy_pu_ner.io.gold_formats import AnnotatedText, read_annotations
from spacy_pu_ner.io.offsets import TextAlignment
from spacy_pu_ner.pipeline.linker import Linker
from spacy_pu_ner.text.languages import create_blank_pipeline

from .datasets import print_table

app = typer.Typer(help=__doc__)
Data = Annotated[Path, typer.Argument(help="A directory with vocabulary.csv and the splits.")]
Model = Annotated[Path, typer.Argument(help="A trained pipeline, with or without a linker.")]

_FOLD_COUNT = 5


@app.command("accuracy")
def measure_accuracy(
    data: Data, split: str = "dev", lang: str = "en", thresholds: str = "0,0.5,0.6,0.7,0.8,0.9"
) -> None:
    """Link the gold spans: with all concepts, and without each fifth of them in turn."""
    concepts = read_concepts(data / "vocabulary.csv")
    documents = list(read_annotations(data / f"{split}.jsonl"))
    scores, is_correct, _ = _link_gold_spans(concepts, documents, lang)
    shuffled = random.Random(0).sample(concepts, len(concepts))
    orphan_scores = []
    for fold in range(_FOLD_COUNT):
        removed = set(shuffled[fold::_FOLD_COUNT])
        kept = [concept for concept in concepts if concept not in removed]
        fold_scores, _, is_linkable = _link_gold_spans(kept, documents, lang)
        orphan_scores += fold_scores[~is_linkable].tolist()
    rows = (
        [
            f"{threshold:g}",
            f"{100 * np.mean(is_correct & (scores >= threshold)):.1f}",
            f"{100 * np.mean(is_correct[scores >= threshold]):.1f}",
            f"{100 * np.mean(np.less(orphan_scores, threshold)):.1f}",
        ]
        for threshold in map(float, thresholds.split(","))
    )
    print(f"{len(scores):,} mentions, and {len(orphan_scores):,} of removed concepts")
    print_table(["threshold", "accuracy", "precision", "removed: unlinked"], rows)


@app.command("end-to-end")
def measure_end_to_end(data: Data, model: Model, split: str = "dev") -> None:
    """Score a pipeline from raw text. A link needs the right boundaries, label and id."""
    nlp = spacy.load(model, exclude=["pu_linker"])
    _add_linker(nlp, read_concepts(data / "vocabulary.csv"))
    result = evaluate(nlp, data / f"{split}.jsonl")
    rows = (
        [name, *(f"{100 * result[f'{prefix}_{key}']:.1f}" for key in "prf")]
        for name, prefix in (("entities", "ents"), ("links", "nel_micro"))
    )
    print_table(["", "precision", "recall", "F1"], rows)


@app.command("speed")
def measure_speed(
    data: Data,
    model: Model,
    split: str = "test",
    gold_spans: Annotated[bool, typer.Option(help="Link these, not the predictions.")] = False,
    repeats: int = 5,
) -> None:
    """Time tagging and then linking, in CPU time, each freshly loaded and with empty caches."""
    concepts = read_concepts(data / "vocabulary.csv")
    documents = list(read_annotations(data / f"{split}.jsonl"))
    tagging, linking = [], []
    for _ in range(repeats):
        nlp = spacy.load(model, exclude=["pu_linker"])
        linker = Linker(nlp.vocab, lang=nlp.lang or "xx")
        linker.from_bytes(_add_linker(spacy.blank("xx"), concepts).to_bytes())
        start = time.process_time()
        docs = list(nlp.pipe(document.text for document in documents))
        tagging.append(time.process_time() - start)
        if gold_spans:
            docs = list(map(_set_gold_spans, docs, documents, strict=True))
        start = time.process_time()
        deque(linker.pipe(docs), maxlen=0)
        linking.append(time.process_time() - start)
    counts = sum(map(len, docs)), sum(len(doc.ents) for doc in docs)
    seconds = median(tagging), median(linking)
    row = [*(f"{n:,}" for n in counts), *(f"{s:.3f}" for s in seconds)]
    header = ["tokens", "mentions", "tagging, s", "linking, s", "both / tagging"]
    print_table(header, [[*row, f"{sum(seconds) / seconds[0]:.2f}"]])


@app.command("loading")
def measure_loading(data: Data, size: int = 1_000_000) -> None:
    """Time `size` names until the first link, from a CSV file and from a saved pipeline."""
    names = islice(_generate_names(read_concepts(data / "vocabulary.csv")), size)
    rows = []
    with TemporaryDirectory() as directory:
        with Path(directory, "vocabulary.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "term", "label", "synonyms"])
            for number, (name, *synonyms) in enumerate(batched(names, 3, strict=False)):
                writer.writerow([f"C{number}", name, "LABEL", "|".join(synonyms)])
        for source in ("vocabulary.csv", "model"):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                rows.append([source, *pool.submit(_load_linker, Path(directory, source)).result()])
    print_table(["source", "load, s", "peak memory, GB"], rows)


def _add_linker(nlp: Language, concepts: Iterable[Concept]) -> Linker:
    linker = cast(Linker, nlp.add_pipe("pu_linker"))
    linker.add_concepts(concepts)
    return linker


def _set_gold_spans(doc: Doc, document: AnnotatedText) -> Doc:
    """Set `doc.ents`. Each one's `id_` is its index among the gold spans, which is no concept's."""
    alignment, spans = TextAlignment(document.text, doc), []
    for index, gold in enumerate(document.accepted):
        if span := alignment.get_span(gold.start, gold.end):
            span.label_, span.id_ = gold.label, f"gold span {index}"
            spans.append(span)
    doc.set_ents(filter_spans(spans))
    return doc


def _link_gold_spans(
    concepts: list[Concept], documents: list[AnnotatedText], lang: str
) -> list[np.ndarray]:
    """For each gold span: its link's score, whether that is correct, and whether one can be."""
    nlp = create_blank_pipeline(lang)
    linker = _add_linker(nlp, concepts)
    linker.threshold = 0
    ids, rows = {concept.id for concept in concepts}, []
    for document in documents:
        doc = linker(_set_gold_spans(nlp.make_doc(document.text), document))
        group = doc.spans["pu_linker"]
        links = {s.id_: (s.kb_id_, x) for s, x in zip(group, group.attrs["kb_scores"], strict=True)}
        for index, gold in enumerate(document.accepted):
            link, score = links.get(f"gold span {index}", ("", -1))
            rows.append((score, link in gold.ids, not ids.isdisjoint(gold.ids)))
    return list(map(np.array, zip(*rows, strict=True)))


def _generate_names(concepts: list[Concept]) -> Iterator[str]:
    """A concept's names, three at a time, each time with a new random word before them."""
    generator = random.Random(0)
    while True:
        concept = generator.choice(concepts)
        word = "".join(generator.choices(ascii_lowercase, k=generator.randint(5, 10)))
        for name in generator.choices([concept.name, *concept.synonyms], k=3):
            yield f"{word.title()} {name} {generator.randrange(100)}"


def _load_linker(path: Path) -> list[str]:
    # The first pipeline of a process imports every installed plugin, whatever it holds.
    nlp = spacy.blank("en")
    start = time.process_time()
    if path.is_dir():
        nlp = spacy.load(path)
    else:
        _add_linker(nlp, read_concepts(path))
    nlp(Doc(nlp.vocab, ["first", "mention"], ents=["B-LABEL", "I-LABEL"]))
    seconds = time.process_time() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    if not path.is_dir():
        nlp.to_disk(path.with_name("model"))
    return [f"{seconds:.1f}", f"{gigabytes:.2f}"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    app()
