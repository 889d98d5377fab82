"""The subjects of a review, and their conversion from and to spans over the corpus."""

from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc

from ..corpus.training_corpus import TrainingCorpus
from ..text.occurrences import find_occurrences
from ..text.spans import Match, SpanTable
from ..text.tokens import TokenTable


class Mention(NamedTuple):
    """A labelled range of a text, in code points."""

    start: int
    end: int
    label: str


@dataclass(frozen=True)
class Question:
    """A range of a document. An answer lists the true mentions that overlap it.

    It refers to no other state, so it stays valid after retraining and in another process.
    """

    text: str  # the whole document
    start: int
    end: int
    label: str | None = None  # None unless the model predicts exactly this range
    occurrence_count: int = 1  # of the range's string in the corpus
    predictions: tuple[Mention, ...] = ()  # the model's mentions that overlap the range
    is_sample: bool = False  # a random passage, whose answer is for scoring and never for training

    def __repr__(self) -> str:
        before, subject, after = self.get_context()
        return f"Question({f'{before}[{subject}]{after}'!r}, label={self.label!r})"

    def _repr_html_(self) -> str:
        before, subject, after = map(escape, self.get_context())
        return f"<p>{before}<mark>{subject} <b>{escape(self.label or '?')}</b></mark>{after}</p>"

    def get_context(self, length: int = 60) -> tuple[str, str, str]:
        """Up to `length` characters before the range, its own text, and as many after it."""
        text, start, end = self.text, self.start, self.end
        return text[max(0, start - length) : start], text[start:end], text[end : end + length]


class BlockedTerm(NamedTuple):
    """A string that must not be tagged with `label`, or with any label if that is None."""

    term: str
    label: str | None


def get_doc_mentions(corpus: TrainingCorpus, spans: SpanTable) -> list[list[Mention]]:
    """For each document, its `spans` in characters."""
    mentions: list[list[Mention]] = [[] for _ in corpus.docs]
    for start, end, label in spans.to_rows():
        doc_index, *offsets = _get_offsets(corpus, start, end)
        mentions[doc_index].append(Mention(offsets[0], offsets[1], corpus.labels[label]))
    return mentions


def align_mentions(corpus: TrainingCorpus, mentions: list[list[Mention]]) -> SpanTable:
    """The inverse of `get_doc_mentions`."""
    spans = (
        [doc.char_span(*mention, alignment_mode="expand") for mention in doc_mentions]
        for doc, doc_mentions in zip(corpus.docs, mentions, strict=True)
    )
    matches = ([Match(s.start, s.end, s.label_) for s in row if s] for row in spans)
    return corpus.tokens.align_matches(matches, corpus.labels)


def build_questions(
    corpus: TrainingCorpus,
    predictions: list[list[Mention]],
    spans: SpanTable,
    *,
    is_sample: bool = False,
) -> list[Question]:
    """A question about each of `spans`, given the `predictions` of each document."""
    counts: NDArray = np.ones(len(spans), dtype=np.int64)
    if not is_sample:
        _, found_ids, span_ids = find_occurrences(corpus.tokens, corpus.token_ids, spans)
        counts = np.bincount(found_ids, minlength=len(spans))[span_ids].clip(1)
    questions = []
    for (first, stop, _), count in zip(spans.to_rows(), counts.tolist(), strict=True):
        doc_index, start, end = _get_offsets(corpus, first, stop)
        overlaps = tuple(m for m in predictions[doc_index] if m.start < end and m.end > start)
        label = next((m.label for m in overlaps if m[:2] == (start, end) and not is_sample), None)
        text = corpus.docs[doc_index].text
        questions.append(Question(text, start, end, label, count, overlaps, is_sample))
    return questions


def find_query(corpus: TrainingCorpus, query: Doc) -> SpanTable:
    """The spans whose tokens are those of `query`, in any case."""
    words = [word.casefold() for word in TokenTable.from_docs([query]).text]
    ids = dict(zip(map(str.casefold, corpus.tokens.text), corpus.token_ids.tolist(), strict=True))
    line = corpus.tokens.is_line_start.cumsum()
    start = np.arange(len(line) - len(words) + 1 if words else 0)
    for offset, word in enumerate(words):
        start = start[corpus.token_ids[start + offset] == ids.get(word, -1)]
        start = start[line[start] == line[start + offset]]
    return SpanTable.from_rows((first, first + len(words), 0) for first in start.tolist())


def _get_offsets(corpus: TrainingCorpus, start: int, end: int) -> tuple[int, int, int]:
    """The document of a span of tokens, and its start and end in characters."""
    doc_index, token = int(corpus.tokens.doc[start]), corpus.tokens.token
    span = corpus.docs[doc_index][token[start] : token[end - 1] + 1]
    return doc_index, span.start_char, span.end_char
