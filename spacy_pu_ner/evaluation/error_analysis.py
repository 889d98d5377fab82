"""Compare one document's predictions with its gold, and classify the differences."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

from ..io.gold_formats import AnnotatedText

ERROR_TYPES = ("wrong_label", "wrong_boundary", "missed", "spurious")
ERROR_FIELDS = (
    *("error", "document", "start", "end", "label", "text"),
    *("gold_start", "gold_end", "gold_label", "gold_text", "context"),
)
_CONTEXT_LENGTH = 40

# The start and end in characters, and the label.
type Mention = tuple[int, int, str]


class _SpanIndex:
    """Finds overlapping spans by bisection, since one document can hold a whole corpus."""

    def __init__(self, spans: Iterable[Mention]) -> None:
        self._spans = sorted(spans)
        self._max_length = max((end - start for start, end, _ in self._spans), default=0)

    def find_overlaps(self, query: Mention) -> list[Mention]:
        first = bisect_left(self._spans, (query[0] - self._max_length,))
        last = bisect_left(self._spans, (query[1],))
        return [span for span in self._spans[first:last] if span[1] > query[0]]


def select_scorable(predicted: set[Mention], document: AnnotatedText) -> set[Mention]:
    """Drop the predictions that a partially annotated document says nothing about."""
    if not document.unknown:
        return predicted
    unknown = _SpanIndex(span[:3] for span in document.unknown)
    accepted = _SpanIndex(span[:3] for span in document.accepted)
    rejected = {span[:3] for span in document.rejected}
    return {
        span
        for span in predicted
        if span in rejected or accepted.find_overlaps(span) or not unknown.find_overlaps(span)
    }


def classify_errors(
    predicted: set[Mention], gold: set[Mention], text: str, document_number: int
) -> Iterator[dict[str, Any]]:
    """Yield a record with `ERROR_FIELDS` for each difference, in the order of the text.

    A wrong prediction is paired with each unmatched gold span that it overlaps.
    """
    unmatched = _SpanIndex(gold - predicted)
    errors: list[tuple[str, Mention | None, Mention | None]] = []
    for span in predicted - gold:
        overlaps = unmatched.find_overlaps(span)
        if same_offsets := [other for other in overlaps if other[:2] == span[:2]]:
            errors += [("wrong_label", span, other) for other in same_offsets]
        else:
            errors += [("wrong_boundary", span, o) for o in overlaps] or [("spurious", span, None)]
    paired = {expected for _, _, expected in errors}
    errors += [("missed", None, span) for span in gold - predicted - paired]
    for error, actual, expected in sorted(errors, key=lambda e: list(filter(None, e[1:]))):
        yield create_record(error, actual, expected, text, document_number)


def create_record(
    error: str, actual: Mention | None, expected: Mention | None, text: str, document_number: int
) -> dict[str, Any]:
    """The `ERROR_FIELDS` of a prediction and a gold span, of which one may be None."""
    spans = list(filter(None, (actual, expected)))
    start, end = min(span[0] for span in spans), max(span[1] for span in spans)
    context = " ".join(text[max(0, start - _CONTEXT_LENGTH) : end + _CONTEXT_LENGTH].split())
    values = error, document_number, *_quote_span(actual, text), *_quote_span(expected, text)
    return dict(zip(ERROR_FIELDS, (*values, context), strict=True))


def _quote_span(span: Mention | None, text: str) -> tuple[Any, ...]:
    return (*span, text[span[0] : span[1]]) if span else (None,) * 4
