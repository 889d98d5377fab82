"""Align annotated documents to a pipeline's tokens and labels, for training."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc
from spacy.util import filter_spans

from ..errors import InputError
from ..text.spans import Match, SpanTable
from ..text.tokens import TokenTable
from .gold_formats import AnnotatedText, GoldSource, GoldSpan, read_annotations
from .offsets import TextAlignment
from .term_lists import normalize_label

logger = logging.getLogger(__name__)

# They are added to the training corpus, whose vectors are held in memory.
MAX_GOLD_TOKENS = 100_000


@dataclass(frozen=True)
class DocAnnotation:
    """What is known about one document, in token indices of `doc`."""

    doc: Doc
    mentions: set[Match] = field(default_factory=set)
    rejected: set[Match] = field(default_factory=set)
    outside: set[int] = field(default_factory=set)

    def has_annotation(self, start: int, end: int) -> bool:
        """Whether anything is known about the characters from `start` to `end`."""
        known = self.outside | _get_token_indices(self.mentions)
        span = self.doc.char_span(start, end, alignment_mode="expand")
        return span is not None and not known.isdisjoint(range(span.start, span.end))

    def merge_row(self, row: AnnotatedText) -> Self:
        """Add the annotations of `row`, which replace those that they contradict."""
        alignment = TextAlignment(row.text, self.doc)
        mentions = set(_align_spans(alignment, row.accepted, is_disjoint=True))
        rejected = set(_align_spans(alignment, row.rejected)) - mentions
        inside, unknown = map(_get_token_indices, (mentions, _align_spans(alignment, row.unknown)))
        known = inside | {i for i in range(len(self.doc)) if i not in unknown}
        known -= {i for i in known if self.doc[i].is_space}
        kept = {m for m in self.mentions - rejected if known.isdisjoint(range(m.start, m.end))}
        return replace(
            self,
            mentions=kept | mentions,
            rejected=(self.rejected | rejected) - mentions,
            outside=(self.outside | known) - inside,
        )


@dataclass(frozen=True)
class Gold:
    """Annotations, as spans over the `tokens` of some documents."""

    annotations: Mapping[str, DocAnnotation]  # by the text of the document
    tokens: TokenTable
    mentions: SpanTable
    rejected: SpanTable  # each has a wrong boundary, a wrong label or both; they may overlap
    is_outside: NDArray  # for each token, whether it is known to be outside every mention

    @classmethod
    def from_annotations(
        cls,
        annotations: Mapping[str, DocAnnotation],
        labels: Sequence[str],
        docs: Sequence[Doc] | None = None,
    ) -> Self:
        """Align `annotations` to the tokens of `docs`, by default of their own documents."""
        docs = [entry.doc for entry in annotations.values()] if docs is None else docs
        tokens = TokenTable.from_docs(docs)
        entries = [annotations.get(doc.text) or DocAnnotation(doc) for doc in docs]
        outside = [i << 32 | token for i, entry in enumerate(entries) for token in entry.outside]
        return cls(
            annotations,
            tokens,
            tokens.align_matches((entry.mentions for entry in entries), labels),
            tokens.align_matches((entry.rejected for entry in entries), labels),
            np.isin(tokens.doc << 32 | tokens.token, outside),
        )

    @cached_property
    def is_known(self) -> NDArray:
        """For each token, whether it is in a mention or known to be outside."""
        return self.is_outside | self.mentions.get_token_mask(len(self.tokens))

    def find_known(self, spans: SpanTable) -> NDArray:
        """For each of `spans`, whether it is known whether it is a mention."""
        known_count = np.append(0, self.is_known.cumsum())
        return known_count[spans.end] > known_count[spans.start]

    def find_conflicts(self, spans: SpanTable) -> NDArray:
        """For each of `spans`, whether it is known not to be a mention of any label."""
        return self.find_known(spans) & ~spans.has_same_bounds(self.mentions)

    def correct_spans(self, spans: SpanTable) -> SpanTable:
        """The gold mentions, and those of `spans` that the gold says nothing about."""
        rejected = set(self.rejected.to_rows())
        is_rejected = np.array([row in rejected for row in spans.to_rows()], dtype=bool)
        return self.mentions | spans[~self.find_known(spans) & ~is_rejected]


def read_gold(source: GoldSource, labels: Sequence[str], tokenize: Callable[[str], Doc]) -> Gold:
    """Read annotations, and align them to the pipeline's tokens.

    source (GoldSource): As for `read_annotations`.
    labels (Sequence[str]): The labels of the term lists.
    tokenize (Callable[[str], Doc]): The tokenizer.
    RETURNS (Gold): The annotations.
    """
    rows = _normalize_labels(list(read_annotations(source)), labels)
    gold = Gold.from_annotations(merge_annotations({}, rows, tokenize), labels)
    if len(gold.tokens) > MAX_GOLD_TOKENS:
        raise InputError(
            f"The gold has {len(gold.tokens):,} words and the limit is {MAX_GOLD_TOKENS:,}. "
            "Give a part of it. With this much, supervised training is an option too."
        )
    if not (len(gold.rejected) or gold.is_known.any()):
        raise InputError("The gold has no annotation. Mark some mentions in it, or leave it out.")
    return gold


def merge_annotations(
    annotations: Mapping[str, DocAnnotation],
    rows: Iterable[AnnotatedText],
    tokenize: Callable[[str], Doc],
) -> dict[str, DocAnnotation]:
    """Add `rows` to a copy of `annotations`. Where two rows disagree, the later one holds."""
    merged = dict(annotations)
    for row in rows:
        text = (doc := tokenize(row.text)).text
        merged[text] = merged.get(text, DocAnnotation(doc)).merge_row(row)
    return merged


def _get_token_indices(spans: Iterable[Match]) -> set[int]:
    return {index for start, end, _ in spans for index in range(start, end)}


def _normalize_labels(rows: list[AnnotatedText], labels: Sequence[str]) -> list[AnnotatedText]:
    """Spell the labels as the lists do, and handle those that have no list."""
    listed = {normalize_label(label): label for label in labels}
    given = {span.label for row in rows for span in row.accepted + row.rejected}
    names = {label: listed[key] for label in given if (key := normalize_label(label)) in listed}
    if given and not names:
        raise InputError(
            f"The gold has no span labelled {' or '.join(labels)}, as the term lists are. "
            f"Rename its labels: {', '.join(sorted(given))}."
        )
    unused = [label for label in labels if label not in names.values()]
    if others := ", ".join(sorted(given - names.keys())):
        # While a list has no gold, such a label may be just another name for it.
        effect = "are not learned from" if unused else "count as no entity"
        logger.warning(f"The gold's spans of {others} {effect}, as there is no such term list.")
    if unused and not all(row.unknown for row in rows):
        logger.warning(
            f"The gold has no {' or '.join(unused)}, so training assumes that its text has none. "
            "If that was not annotated, mark the documents as partial."
        )

    def rename_labels(spans: list[GoldSpan]) -> list[GoldSpan]:
        return [span._replace(label=names[span.label]) for span in spans if span.label in names]

    def select_unknown(spans: list[GoldSpan]) -> list[GoldSpan]:
        return [span._replace(label="") for span in spans if unused and span.label not in names]

    return [
        AnnotatedText(
            text,
            rename_labels(accepted),
            rename_labels(rejected),
            unknown + select_unknown(accepted),
        )
        for text, accepted, rejected, unknown in rows
    ]


def _align_spans(
    alignment: TextAlignment, gold_spans: list[GoldSpan], *, is_disjoint: bool = False
) -> list[Match]:
    """A span that ends inside a token takes all of it. `is_disjoint` keeps the longest spans."""
    pairs = [(s, gold.label) for gold in gold_spans if (s := alignment.get_span(*gold[:2]))]
    if is_disjoint:
        labels = {(span.start, span.end): label for span, label in pairs}
        pairs = [(s, labels[s.start, s.end]) for s in filter_spans(span for span, _ in pairs)]
    return [Match(span.start, span.end, label) for span, label in pairs]
