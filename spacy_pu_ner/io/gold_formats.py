"""Read annotations as character offsets, from every format of GOLD. See docs/input.md."""

import re
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from spacy.tokens import Doc

from ..errors import InputError
from .conll import CONLL_FORMATS, decode_tags, join_sentences, read_documents
from .files import LONE_SURROGATE, Location, find_files, get_format, make_input_error
from .offsets import Utf16Offsets
from .records import read_records
from .texts import read_docs, validate_text

_FORMATS = (".json", ".jsonl", ".spacy", ".txt", ".tsv", *CONLL_FORMATS)
_SPAN_KEYS = ("spans", "ents", "entities", "label", "labels", "annotations")
# Prodigy and Label Studio's JSON-MIN omit an empty list, and have one of these keys.
_ANNOTATION_KEYS = {"answer", "_input_hash", "annotation_id"}
_ANSWERS = ("accept", "reject", "ignore")
# Two adjacent letters or digits of a script that separates its words.
_INSIDE_WORD = re.compile(r"[^\W_\u0e00-\u0eff\u3000-\U0003ffff]{2}")

type GoldSource = str | PathLike | Iterable[Doc | Mapping[str, Any] | AnnotatedText]


class GoldSpan(NamedTuple):
    """A range of characters, with its label and the ids of the concepts that it may refer to."""

    start: int
    end: int
    label: str
    ids: tuple[str, ...] = ()


class AnnotatedText(NamedTuple):
    """A text with its mentions, the spans known to be wrong, and the ranges with no annotation."""

    text: str
    accepted: list[GoldSpan]
    rejected: list[GoldSpan]
    unknown: list[GoldSpan]


def read_annotations(
    source: GoldSource, encoding: str | None = None, text_column: str | None = None
) -> Iterator[AnnotatedText]:
    """Stream annotated documents. No tokenizer or list of labels is needed.

    source (GoldSource): A file or a directory, or Docs, or dicts like the rows of a JSONL file.
    encoding (str | None): The encoding of files that are not Unicode.
    text_column (str | None): The JSON key of the text, in the rows that have that key.
    YIELDS (AnnotatedText): Each document, with offsets in code points into its text.
    """
    if not isinstance(source, str | PathLike):
        items = ((f"item {number}", item) for number, item in enumerate(source, 1))
        yield from parse_items(items, "The gold", text_column)
        return
    for path in find_files(Path(source), _FORMATS):
        if get_format(path) == ".spacy":
            yield from map(_convert_doc, read_docs(path))
        elif get_format(path) in (".json", ".jsonl"):
            yield from parse_items(read_records(path, encoding), path, text_column)
        else:
            yield from _read_conll(path, encoding)


def _read_conll(path: Path, encoding: str | None) -> Iterator[AnnotatedText]:
    for sentences in read_documents(path, encoding):
        text = validate_text(join_sentences(sentences), path, sentences[0][0].line)
        spans = _strip_spans([GoldSpan(*span) for span in decode_tags(sentences, text, path)], text)
        yield AnnotatedText(
            text, [s for s in spans if s.label], [], [s for s in spans if not s.label]
        )


def _convert_doc(doc: Doc) -> AnnotatedText:
    is_spancat = "sc" in doc.spans and not doc.has_annotation("ENT_IOB")
    accepted = [
        GoldSpan(span.start_char, span.end_char, span.label_, (span.kb_id_,) if span.kb_id else ())
        for span in (doc.spans["sc"] if is_spancat else doc.ents)
    ]
    missing = [] if is_spancat else [token for token in doc if not token.ent_iob]
    return AnnotatedText(
        doc.text, accepted, [], [GoldSpan(t.idx, t.idx + len(t), "") for t in missing]
    )


def parse_items(
    items: Iterable[tuple[Location, Any]], origin: Path | str, text_column: str | None = None
) -> Iterator[AnnotatedText]:
    """Parse Docs and JSON rows. An error names `origin` and the item's location."""
    for location, item in items:
        try:
            if isinstance(item, Doc):
                document: AnnotatedText | None = _convert_doc(item)
            elif isinstance(item, AnnotatedText):
                document = item
            elif not isinstance(item, Mapping):
                raise InputError(f"got {item!r:.40}. Give each as a Doc or a dict.")
            elif isinstance(item.get("data"), dict) and "text" not in item:
                document = _parse_label_studio_task(item, text_column)
            else:
                document = _parse_row(item, text_column)
        except InputError as error:
            raise make_input_error(origin, location, str(error)) from None
        if document:
            yield document._replace(text=validate_text(document.text, origin, location))


def _get_text(row: Mapping[str, Any], text_column: str | None) -> str:
    # doccano 1.3 to 1.6 calls the text "data".
    for key in text_column, "text", "Text", "data":
        if key and isinstance(row.get(key), str):
            return row[key]
    raise InputError(
        f'there is no "text" string. Select one of {list(row)!r:.200} with --text-column.'
    )


def _parse_label_studio_task(task: Mapping[str, Any], key: str | None) -> AnnotatedText | None:
    """Use the annotation marked as ground truth, or else the last. Predictions are not gold."""
    data = task["data"]
    strings = [value for value in data.values() if isinstance(value, str)]
    text = strings[0] if len(strings) == 1 else _get_text(data, key)
    try:
        annotations = task.get("annotations") or task.get("completions") or []
        submitted = [a for a in annotations if not (a.get("was_cancelled") or a.get("skipped"))]
        if not submitted:
            return None
        annotation = max(reversed(submitted), key=lambda a: bool(a.get("ground_truth")))
        spans = [r["value"] for r in annotation["result"] if "labels" in r.get("value", {})]
    except AttributeError, KeyError, TypeError:
        raise InputError('"annotations" is not as Label Studio exports it in JSON.') from None
    return _parse_row({"text": text, "spans": spans}, None)


def _find_spans(row: Mapping[str, Any]) -> tuple[str, list[Any]]:
    keys = [key for key in _SPAN_KEYS if isinstance(row.get(key), list)]
    # JSON-MIN uses the name of the project's Labels tag.
    for key, value in row.items():
        match value:
            case [{"start": _, "labels": _}, *_]:
                keys.append(key)
    if keys:
        return keys[0], row[keys[0]]
    if _ANNOTATION_KEYS.isdisjoint(row):
        raise InputError('there is no list of "spans". Give [] for a text with no mention.')
    return "spans", []


def _parse_row(row: Mapping[str, Any], text_column: str | None) -> AnnotatedText:
    text, (key, items) = _get_text(row, text_column), _find_spans(row)
    if not isinstance(is_partial := row.get("partial", False), bool):
        raise InputError(f'"partial" is {is_partial!r:.40}. Set it to true or false.')
    row_answer = _parse_answer(row, "accept")
    is_doccano = key in ("label", "labels") or any(
        isinstance(item, dict) and "start_offset" in item for item in items
    )
    quotes = [item.get("text") if isinstance(item, dict) else None for item in items]
    spans = _resolve_offsets(list(map(_parse_span, items)), quotes, text, prefer_utf16=is_doccano)
    groups: dict[str, list[GoldSpan]] = {answer: [] for answer in _ANSWERS}
    for item, span in zip(items, spans, strict=True):
        groups[_parse_answer(item, row_answer)] += _strip_spans([span], text)
    unknown = [span._replace(label="") for span in groups["ignore"]]
    # Prodigy's "ner" interface asks about the highlighted spans only.
    if is_partial or row_answer != "accept" or row.get("_view_id") == "ner":
        unknown = _find_unannotated_ranges(row.get("annotated_range"), text)
    return AnnotatedText(text, groups["accept"], groups["reject"], unknown)


def _find_unannotated_ranges(annotated_range: Any, text: str) -> list[GoldSpan]:
    """All the text of a partial row, except a range whose mentions it lists in full."""
    match annotated_range:
        case None:
            return [GoldSpan(0, len(text), "")]
        case [int(start), int(end)] if 0 <= start < end <= len(text):
            return _strip_spans([GoldSpan(0, start, ""), GoldSpan(end, len(text), "")], text)
    raise InputError(
        f'"annotated_range" is {annotated_range!r:.40}. Set it to [start, end] within the '
        f"text's {len(text)} characters."
    )


def _parse_answer(item: Any, default: str) -> str:
    answer = item.get("answer", default) if isinstance(item, Mapping) else default
    if answer not in _ANSWERS:
        raise InputError(f'"answer" is {answer!r:.40}. Set it to one of {", ".join(_ANSWERS)}.')
    return answer


def _parse_span(item: Any) -> GoldSpan:
    match item:
        case {"start": start, "end": end, "label": str(label)}:
            ids = item.get("ids") or item.get("kb_id") or item.get("id") or []
            ids = ids if isinstance(ids, list | tuple) else [ids]
        case (
            [start, end, str(label)]
            | {"start": start, "end": end, "labels": [str(label), *_]}
            | {"start_offset": start, "end_offset": end, "label": str(label)}
        ):
            ids = []  # The tools' "id" identifies the annotation, not a concept.
        case _:
            start, end, label = 0, 0, ""
    # An offset that has been through a DataFrame can be a float.
    has_offsets = all(isinstance(x, Real) and x % 1 == 0 for x in (start, end))
    if not has_offsets or not label.strip() or LONE_SURROGATE.search(label):
        raise InputError(f'a span is {item!r:.80}. Write {{"start": 0, "end": 4, "label": "LOC"}}.')
    return GoldSpan(int(start), int(end), label, tuple(map(str, ids)))


def _resolve_offsets(
    spans: list[GoldSpan], quotes: list[Any], text: str, *, prefer_utf16: bool
) -> list[GoldSpan]:
    """Decide whether the offsets count code points, or UTF-16 code units as browsers do."""
    readings = [spans]
    if not text.isascii():
        decode = Utf16Offsets(text).decode
        decoded = [s._replace(start=decode(s.start), end=decode(s.end)) for s in spans]
        readings.insert(0 if prefer_utf16 else 1, decoded)
    problems = [_find_offset_problem(reading, quotes, text) for reading in readings]
    valid = [reading for reading, problem in zip(readings, problems, strict=True) if not problem]
    if not valid:
        raise InputError(problems[0])
    return next((reading for reading in valid if _is_on_boundaries(reading, text)), valid[0])


def _find_offset_problem(spans: list[GoldSpan], quotes: list[Any], text: str) -> str | None:
    hint = "Count offsets in characters from 0, with the end excluded."
    for (start, end, *_), quote in zip(spans, quotes, strict=True):
        subject, actual = f"the span from {start} to {end}", text[start:end]
        if not 0 <= start < end <= len(text):
            return f"{subject} is outside the text's {len(text)} characters. {hint}"
        if isinstance(quote, str) and _remove_whitespace(quote) != _remove_whitespace(actual):
            return f"{subject} is {actual!r:.60}, not {quote!r:.60}. {hint}"
    return None


def _remove_whitespace(text: str) -> str:
    """Label Studio collapses the spaces in a span's text, and escapes its line breaks."""
    return "".join(text.replace("\\n", "").split())


def _is_on_boundaries(spans: list[GoldSpan], text: str) -> bool:
    return _strip_spans(spans, text) == spans and not any(
        offset and _INSIDE_WORD.match(text, offset - 1) for span in spans for offset in span[:2]
    )


def _strip_spans(spans: list[GoldSpan], text: str) -> list[GoldSpan]:
    """A selection with the mouse often includes a space."""
    stripped = []
    for span in spans:
        if content := (selection := text[span.start : span.end]).strip():
            start = span.start + selection.index(content)
            stripped.append(span._replace(start=start, end=start + len(content)))
    return stripped
