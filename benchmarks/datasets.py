"""Benchmark datasets, and strict scoring against their gold labels.

A dataset is a directory with raw.jsonl, terms/, dataset.json and a CoNLL file for each split.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import srsly
from spacy.tokens import Doc

from spacy_pu_ner import read_terms
from spacy_pu_ner.io.conll import decode_tags, join_sentences, read_documents
from spacy_pu_ner.io.texts import read_texts

# The start and end in characters, and the label.
type Entity = tuple[int, int, str]
# The number of a document, and an entity in it.
type Mention = tuple[int, int, int, str]


class Score(NamedTuple):
    """In per cent."""

    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Dataset:
    """One directory, which may be narrowed to one label or put in lower case."""

    directory: Path
    only: str | None = None
    lower: bool = False

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def lang(self) -> str:
        return self._get_setting("lang")

    @property
    def joiner(self) -> str:
        return self._get_setting("joiner")

    @property
    def terms(self) -> dict[str, list[str]]:
        terms = read_terms(self.directory / "terms")
        return {self.only: terms[self.only]} if self.only else terms

    def read_texts(self) -> Iterator[str]:
        """The raw text to train on."""
        return map(self._apply_case, read_texts(self.directory / "raw.jsonl"))

    def has_split(self, split: str) -> bool:
        """Whether there are gold labels for a split."""
        return (self.directory / f"{split}.conll").exists()

    def read_split(self, split: str) -> tuple[list[str], set[Mention]]:
        """A split's texts, and its mentions of the labels that have a term list."""
        documents = read_gold(self.directory / f"{split}.conll", self.joiner)
        labels = self.terms.keys()
        mentions = {
            (number, start, end, label)
            for number, (_, entities) in enumerate(documents)
            for start, end, label in entities
            if label in labels
        }
        return [self._apply_case(text) for text, _ in documents], mentions

    def _apply_case(self, text: str) -> str:
        return text.lower() if self.lower else text

    def _get_setting(self, key: str) -> str:
        return dict(srsly.read_json(self.directory / "dataset.json"))[key]  # type: ignore[arg-type]


def find_datasets(directory: Path, names: str | None, **variation: Any) -> list[Dataset]:
    """The datasets in a directory, or those of them that are named, with commas between."""
    found = [path.parent.name for path in sorted(directory.glob("*/dataset.json"))]
    return [
        Dataset(directory / name, **variation) for name in (names.split(",") if names else found)
    ]


def read_gold(path: Path, joiner: str) -> list[tuple[str, set[Entity]]]:
    """Each document's text and entities. Without -DOCSTART- lines, a sentence is a document."""
    return [
        (text := join_sentences(sentences, joiner), set(decode_tags(sentences, text, path)))
        for sentences in read_documents(path)
    ]


def get_mentions(docs: Iterable[Doc]) -> set[Mention]:
    """The entities of tagged documents."""
    return {
        (number, span.start_char, span.end_char, span.label_)
        for number, doc in enumerate(docs)
        for span in doc.ents
    }


def score(predicted: set, gold: set) -> Score:
    """A mention is right if its offsets and its label are."""
    right = 100 * len(predicted & gold)
    sizes = len(predicted), len(gold), (len(predicted) + len(gold)) / 2
    return Score(*(right / size if size else 0.0 for size in sizes))


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    for row in _prepend_header(header, rows):
        print(f"| {' | '.join(row)} |", flush=True)


def _prepend_header(header: list[str], rows: Iterable[list[str]]) -> Iterator[list[str]]:
    yield from (header, ["---"] * len(header))
    yield from rows
