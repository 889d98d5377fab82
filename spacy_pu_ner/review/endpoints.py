"""The JSON API through which the review page calls a `Review`."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import replace
from threading import Lock, Thread
from typing import Any

from flask import Flask, request

from ..errors import InputError
from .changes import Changes
from .question_views import serialize_questions
from .questions import BlockedTerm, Question
from .session import Review

logger = logging.getLogger(__name__)

_SEARCH_RESULT_COUNT, _CHANGE_COUNT = 50, 50

type Json = dict[str, Any]


class ReviewEndpoints:
    """The page gets excerpts and refers to documents by id. It posts offsets into documents."""

    def __init__(self, review: Review) -> None:
        self._review = review
        self._questions: dict[str, Question] = {}  # those sent to the page, by id
        self._retraining_lock = Lock()
        self._progress: Json = {"fraction": 0, "step": "", "error": None}

    def register_routes(self, app: Flask) -> None:
        """Add the endpoints to `app`, under /api/."""
        for view in self.get_state, self.get_scores, self.search_corpus:
            app.get(f"/api/{view.__name__}")(view)
        for view in (
            self.get_question,
            self.add_answer,
            self.block_term,
            self.undo_answer,
            self.start_retraining,
        ):
            app.post(f"/api/{view.__name__}")(view)

    def get_state(self) -> Json:
        """The answer counts, and the progress or the result of retraining."""
        # The result is read last, so that it is never older than `isRetraining`.
        review, is_retraining = self._review, self._retraining_lock.locked()
        return {
            "isRetraining": is_retraining,
            "progress": self._progress,
            "changes": review.changes and _serialize_changes(review.changes),
            "counts": review.count_answers()._asdict(),
            "canRetrain": review.can_retrain,
            "warnings": review.warnings,
            "modelArgument": shlex.quote(str(review.directory / "model")),
        }

    def get_scores(self) -> Json:
        """The estimates of each label."""
        scores = [
            {
                "label": label,
                "status": estimate.status,
                "count": max(estimate.mention_count, estimate.prediction_count),
                "precision": estimate.precision and estimate.precision._asdict(),
                "recall": estimate.recall and estimate.recall._asdict(),
            }
            for label, estimate in self._review.estimate_scores().items()
        ]
        return {"scores": scores}

    def get_question(self) -> Json:
        """The next question or sample passage that is not among the ids in `skipped`."""
        review = self._review
        match request.get_json():
            case {"isSample": bool(is_sample), "skipped": list(skipped)}:
                get_questions = review.get_sample_questions if is_sample else review.get_questions
                questions = get_questions(len(skipped) + 1)
                remaining = [q for q in questions if _get_question_id(q) not in skipped]
                return {"question": next(iter(self._register_questions(remaining[:1])), None)}
        raise InputError('The request needs a boolean "isSample" and a list "skipped".')

    def search_corpus(self) -> Json:
        """The occurrences of the parameter `query`, as questions."""
        questions = self._review.search_corpus(request.args["query"], _SEARCH_RESULT_COUNT)
        return {"questions": self._register_questions(list(map(_widen_to_prediction, questions)))}

    def add_answer(self) -> Json:
        """Answer the question `id`, or the range from `start` to `end` elsewhere in its text."""
        match request.get_json():
            case {"id": str(key), "start": int(start), "end": int(end), "spans": list(spans)}:
                if key not in self._questions:
                    raise InputError(f"There is no question with the id {key!r}. Reload the page.")
                question = self._questions[key]
                if (start, end) != (question.start, question.end):
                    question = Question(question.text, start, end)
                self._review.add_answer(question, list(map(_parse_span, spans)))
                return {}
        raise InputError('An answer needs an "id", a "start", an "end" and a list of "spans".')

    def block_term(self) -> Json:
        """Never tag `term`."""
        match request.get_json():
            case {"term": str(term)}:
                self._review.block_term(term)
                return {}
        raise InputError('The request needs a string "term".')

    def undo_answer(self) -> Json:
        """Undo the latest answer, and return its text and its question."""
        match subject := self._review.undo_answer():
            case Question(text, start, end):
                [question] = self._register_questions([subject])
                return {"undone": {"text": text[start:end], "question": question}}
            case BlockedTerm(term):
                return {"undone": {"text": term}}
        return {"undone": None}

    def start_retraining(self) -> Json:
        """Retrain in a thread, which outlives a reload, unless one is running."""
        if self._retraining_lock.acquire(blocking=False):
            self._set_progress(0, "Starting")
            Thread(target=self._retrain_model, daemon=True).start()
        return {}

    def _retrain_model(self) -> None:
        try:
            self._review.retrain(self._set_progress)
        except Exception as error:
            is_expected = isinstance(error, InputError | OSError)
            logger.error(f"Retraining failed: {error}", exc_info=not is_expected)
            self._progress = self._progress | {"error": str(error) or repr(error)}
        finally:
            self._retraining_lock.release()

    def _set_progress(self, fraction: float, step: str) -> None:
        self._progress = {"fraction": fraction, "step": step, "error": None}

    def _register_questions(self, questions: Sequence[Question]) -> list[Json]:
        """Serialise `questions`, each with the id by which `add_answer` finds it."""
        views = list(serialize_questions(self._review, questions))
        for question, view in zip(questions, views, strict=True):
            view["id"] = _get_question_id(question)
            self._questions[view["id"]] = question
        return views


def _serialize_changes(changes: Changes) -> Json:
    return {
        kind: {
            "mentionCount": sum(change.mention_count for change in strings),
            "strings": [change._asdict() for change in strings[:_CHANGE_COUNT]],
        }
        for kind, strings in vars(changes).items()
    }


def _widen_to_prediction(question: Question) -> Question:
    """A search result inside a prediction becomes a question about that prediction."""
    for start, end, label in question.predictions:
        if start <= question.start and question.end <= end:
            return replace(question, start=start, end=end, label=label)
    return question


def _get_question_id(question: Question) -> str:
    return str(hash((question.text, question.start, question.end, question.label)))


def _parse_span(span: object) -> tuple[int, int, str]:
    match span:
        case {"start": int(start), "end": int(end), "label": str(label)}:
            return start, end, label
    raise InputError(f'A span needs a "start", an "end" and a "label", got {span!r:.80}.')
