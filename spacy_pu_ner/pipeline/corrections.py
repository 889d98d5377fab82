"""The gold of the training documents, which a pipeline reproduces when it meets them again."""

import hashlib
from collections.abc import Iterable
from typing import Any, Self

from spacy.tokens import Doc, Span, SpanGroup

from ..gazetteer.blocklist import Blocklist
from ..io.annotations import DocAnnotation
from ..text.spans import Match
from .entities import add_entities


class Corrections:
    """Annotations by token index, keyed by a hash of their document. It holds no text."""

    def __init__(self, entries: dict[str, dict[str, Any]] | None = None) -> None:
        """entries (dict[str, dict[str, Any]] | None): The saved `entries` of another instance."""
        self.entries = entries or {}
        self._lengths = {entry["length"] for entry in self.entries.values()}

    @classmethod
    def from_annotations(cls, annotations: Iterable[DocAnnotation], blocklist: Blocklist) -> Self:
        """Keep all of `annotations`, except the mentions that `blocklist` overrules."""
        entries = {}
        for entry in annotations:
            doc, mentions = entry.doc, sorted(entry.mentions)
            entries[_hash_doc(doc)] = {
                "length": len(doc),
                "mentions": [
                    m for m in mentions if not blocklist.is_blocked(doc[m[0] : m[1]].text, m[2])
                ],
                "rejected": sorted(entry.rejected),
                "known": sorted(entry.outside.union(*(range(*m[:2]) for m in mentions))),
            }
        return cls(entries)

    def get_entry(self, doc: Doc) -> dict[str, Any] | None:
        """The annotations of `doc`, if it was a training document that had any."""
        return self.entries.get(_hash_doc(doc)) if len(doc) in self._lengths else None

    def correct_doc(self, doc: Doc, spans_key: str) -> None:
        """Correct the mentions in `doc.spans[spans_key]`, there and in `doc.ents`."""
        if spans_key not in doc.spans or not (entry := self.get_entry(doc)):
            return
        group, known = doc.spans[spans_key], set(entry["known"])
        predicted = dict(zip(map(_to_match, group), group.attrs["scores"], strict=True))
        rejected = {Match(*row) for row in entry["rejected"]}
        scores = {Match(*row): 1.0 for row in entry["mentions"]} | {
            match: score
            for match, score in predicted.items()
            if match not in rejected and known.isdisjoint(range(match.start, match.end))
        }
        doc.set_ents([span for span in doc.ents if _to_match(span) not in predicted])
        spans = [Span(doc, *match) for match in sorted(scores)]
        spans = [spans[index] for index in add_entities(doc, spans)]
        attrs = {"scores": [scores[_to_match(span)] for span in spans]}
        doc.spans[spans_key] = SpanGroup(doc, name=spans_key, attrs=attrs, spans=spans)


def _to_match(span: Span) -> Match:
    return Match(span.start, span.end, span.label_)


def _hash_doc(doc: Doc) -> str:
    """The hash covers the tokenisation too, since the annotations are token indices."""
    return hashlib.sha256(repr([token.text for token in doc]).encode()).hexdigest()
