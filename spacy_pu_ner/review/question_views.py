"""Questions as the review page shows them: in an excerpt, among the mentions around them."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from spacy.tokens import Span

from ..io.annotations import DocAnnotation, merge_annotations
from ..text.tokens import SENTENCE_ENDS
from .answer_store import AnswerStore
from .excerpts import serialize_excerpt
from .questions import Mention, Question
from .session import Review

_CONTEXT_CHARACTERS, _MIN_CONTEXT_TOKENS, _MAX_CONTEXT_TOKENS = 600, 4, 30


def serialize_questions(review: Review, questions: Sequence[Question]) -> Iterator[dict[str, Any]]:
    """Yield each question with offsets into its excerpt, which is at `offset` in its document."""
    workspace, texts = review.get_workspace(), {question.text for question in questions}
    predictions = workspace.predict_mentions(list(texts))
    answers = AnswerStore(review.directory, review.labels).read_answers().rows
    annotations = merge_annotations({}, (a for a in answers if a.text in texts), workspace.tokenize)
    for question in questions:
        mentions, verdict = predictions[question.text], None
        if annotation := annotations.get(question.text):
            mentions = _correct_mentions(mentions, annotation)
            if annotation.has_annotation(question.start, question.end):
                is_accepted = (question.start, question.end, question.label) in mentions
                verdict = "accept" if is_accepted else "reject"
        start, end = _find_covering_range(question, mentions)
        # The document may be very long, so only a window of it is tokenised.
        margin = 0 if question.is_sample else _CONTEXT_CHARACTERS
        offset = max(0, start - margin)
        window = workspace.tokenize(question.text[offset : end + margin])
        span = window.char_span(start - offset, end - offset, alignment_mode="expand")
        excerpt = _extend_to_sentence(cast(Span, span))
        offset += excerpt.start_char
        yield serialize_excerpt(excerpt) | {
            "offset": offset,
            "start": question.start - offset,
            "end": question.end - offset,
            "label": question.label,
            "spans": [
                {"start": start - offset, "end": end - offset, "label": label}
                for start, end, label in mentions
                if offset <= start and end <= offset + len(excerpt.text)
            ],
            "verdict": verdict,
            "isPassage": question.is_sample,
            "occurrenceCount": question.occurrence_count,
        }


def _correct_mentions(predictions: list[Mention], annotation: DocAnnotation) -> list[Mention]:
    """The answered mentions, and the predictions that no answer covers."""
    spans = ((annotation.doc[start:end], label) for start, end, label in annotation.mentions)
    answered = [Mention(span.start_char, span.end_char, label) for span, label in spans]
    return sorted(answered + [m for m in predictions if not annotation.has_annotation(*m[:2])])


def _find_covering_range(question: Question, mentions: list[Mention]) -> tuple[int, int]:
    """The range of `question` and of the mentions that overlap it."""
    overlaps = [m for m in mentions if m.start < question.end and m.end > question.start]
    offsets = [question.start, question.end, *(offset for m in overlaps for offset in m[:2])]
    return min(offsets), max(offsets)


def _extend_to_sentence(span: Span) -> Span:
    """Extend `span` on each side to a sentence boundary, within the limits on context tokens."""
    doc = span.doc
    bounds = [t.i + 1 for t in doc if t.text in SENTENCE_ENDS or "\n" in t.text]
    starts = [i for i in bounds if i <= span.start - _MIN_CONTEXT_TOKENS]
    ends = [i for i in bounds if i >= span.end + _MIN_CONTEXT_TOKENS]
    start = max(0, span.start - _MAX_CONTEXT_TOKENS, *starts)
    return doc[start : min(len(doc), span.end + _MAX_CONTEXT_TOKENS, *ends)]
