"""A tagged document, and its JSON forms: the input row with spans, and each tool's task."""

from typing import Any, NamedTuple

from spacy.tokens import Doc

from ..io.offsets import TextAlignment, Utf16Offsets
from ..pipeline.linker import LINK_FIELDS, get_links


class TaggedDocument(NamedTuple):
    """An input row and its Doc. `number` counts the corpus's documents from 1."""

    number: int
    row: dict[str, Any]
    text_key: str
    doc: Doc

    @property
    def text(self) -> str:
        return self.row[self.text_key]

    @property
    def metadata(self) -> dict[str, Any]:
        return {key: value for key, value in self.row.items() if key != self.text_key}

    def get_spans(self) -> list[dict[str, Any]]:
        """The entities by offsets in `text`. The score is None if no component has set one.

        If the pipeline has a linker they have `LINK_FIELDS` too, which are None where unlinked.
        """
        scores = {
            (span.start, span.end, span.label): round(float(score), 4)
            for group in self.doc.spans.values()
            for span, score in zip(group, group.attrs.get("scores", ()), strict=False)
        }
        entities = self.doc.ents
        if not entities:
            return []
        alignment = TextAlignment(self.text, self.doc)
        spans = [
            {
                "start": start,
                "end": end,
                "label": entity.label_,
                "score": scores.get((entity.start, entity.end, entity.label)),
            }
            for entity in entities
            for start, end in [alignment.get_offsets(entity)]
        ]
        if (links := get_links(self.doc)) is not None:
            for span, entity in zip(spans, entities, strict=True):
                link = links.get(entity.start) or (entity.kb_id_ or None, None, None)
                span.update(zip(LINK_FIELDS, link, strict=True))
        return spans


def format_row(document: TaggedDocument) -> dict[str, Any]:
    """The input row with "spans"."""
    return document.row | {"spans": document.get_spans()}


def format_prodigy_task(document: TaggedDocument) -> dict[str, Any]:
    """Prodigy displays "meta", and reserves top-level keys such as "label" and "answer"."""
    metadata = document.metadata
    if isinstance(metadata.get("meta"), dict):
        metadata = metadata.pop("meta") | metadata
    return {"text": document.text, "spans": document.get_spans(), "meta": metadata}


def format_doccano_task(document: TaggedDocument) -> dict[str, Any]:
    """doccano displays offsets in UTF-16 code units, and keeps other keys as metadata."""
    encode = Utf16Offsets(document.text).encode
    spans = document.get_spans()
    labels = [[encode(s["start"]), encode(s["end"]), s["label"]] for s in spans]
    fields: dict[str, Any] = {"text": document.text, "label": labels}
    # A label cannot have more fields, so the links are metadata.
    if get_links(document.doc) is not None:
        fields["links"] = [{key: span[key] for key in LINK_FIELDS} for span in spans]
    return fields | _prefix_keys(document.metadata, *fields, "spans", "ents", "entities")


def format_label_studio_task(document: TaggedDocument) -> dict[str, Any]:
    """The names are those of Label Studio's Named Entity Recognition template."""
    results = [
        {
            "id": f"{document.number}-{index}",
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": {
                "start": span["start"],
                "end": span["end"],
                "text": document.text[span["start"] : span["end"]],
                "labels": [span["label"]],
            },
        }
        | ({} if span["score"] is None else {"score": span["score"]})
        | ({"meta": {"text": [span["kb_id"], span["kb_name"] or ""]}} if span.get("kb_id") else {})
        for index, span in enumerate(document.get_spans())
    ]
    return {
        "data": {"text": document.text} | _prefix_keys(document.metadata, "text"),
        "predictions": [{"model_version": "pu-ner", "result": results}],
    }


def _prefix_keys(metadata: dict[str, Any], *reserved: str) -> dict[str, Any]:
    return {f"input_{key}" if key in reserved else key: value for key, value in metadata.items()}
