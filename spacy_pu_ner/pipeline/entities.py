"""Write a component's mentions to documents."""

from collections.abc import Iterable, Sequence

import numpy as np
from spacy.tokens import Doc, Span, SpanGroup
from spacy.vocab import Vocab

from ..text.spans import SpanTable
from ..text.tokens import TokenTable


def add_entities(doc: Doc, spans: Iterable[Span], *, overwrite: bool = False) -> list[int]:
    """Add spans, sorted by start, to `doc.ents`, and return the indices of those that were added.

    Of two that overlap, the earlier stays unless `overwrite` is set. One that repeats an existing
    entity counts as added.
    """
    existing = doc.ents
    repeats = {(span.start, span.end, span.label) for span in existing}
    occupied = set() if overwrite else _collect_tokens(existing)
    entities, added, previous_end = [], [], 0
    for index, span in enumerate(spans):
        start, end = span.start, span.end
        if start >= previous_end and (not occupied or occupied.isdisjoint(range(start, end))):
            entities.append(span)
            previous_end = end
        elif (start, end, span.label) not in repeats:
            continue
        added.append(index)
    replaced = _collect_tokens(entities) if existing else set()
    doc.set_ents(entities + [s for s in existing if replaced.isdisjoint(range(s.start, s.end))])
    return added


def _collect_tokens(spans: Iterable[Span]) -> set[int]:
    return {token for span in spans for token in range(span.start, span.end)}


def annotate_docs(
    docs: Sequence[Doc],
    tokens: TokenTable,
    mentions: SpanTable,
    labels: Sequence[str],
    *,
    spans_key: str,
    overwrite: bool,
) -> None:
    """Write a tagger's mentions to `doc.ents`, and the added ones, with scores, to `doc.spans`."""
    start, end = (
        tokens.token[mentions.start].tolist(),
        (tokens.token[mentions.end - 1] + 1).tolist(),
    )
    label, scores = mentions.label.tolist(), mentions.score.tolist()
    bounds = np.searchsorted(tokens.doc[mentions.start], np.arange(len(docs) + 1)).tolist()
    for doc, first, last in zip(docs, bounds, bounds[1:], strict=False):
        spans = [Span(doc, start[i], end[i], labels[label[i]]) for i in range(first, last)]
        added = add_entities(doc, spans, overwrite=overwrite)
        attrs = {"scores": [scores[first + i] for i in added]}
        doc.spans[spans_key] = SpanGroup(
            doc, name=spans_key, attrs=attrs, spans=[spans[i] for i in added]
        )


def intern_labels(vocab: Vocab, labels: Iterable[str]) -> None:
    """Keep labels in the vocabulary. One first seen inside a memory zone would vanish with it."""
    for label in labels:
        vocab.strings.add(label, allow_transient=False)  # type: ignore[call-arg]
