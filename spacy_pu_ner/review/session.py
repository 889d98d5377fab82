"""`open_review()`: answer questions about a trained model, estimate its scores and retrain it."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
from filelock import Timeout
from spacy.language import Language

from ..corpus.supervision import filter_blocked_spans
from ..errors import InputError
from ..evaluation.display import Table
from ..io.atomic import replace_outputs
from .answer_store import ANSWERS_FILE, NEVER_FILE, SAMPLE_FILE, AnswerStore
from .changes import Changes, compare_predictions
from .estimation import Estimates, estimate_scores
from .questions import BlockedTerm, Mention, Question, build_questions, find_query
from .snapshot import SNAPSHOT_FILE, format_hint, lock_model
from .workspace import ProgressCallback, Workspace

logger = logging.getLogger(__name__)

_CANNOT_RETRAIN = (
    "This model's preset cannot learn from answers. To use them, run `pu-ner train` into the same "
    "directory with the preset accurate or fast."
)


class AnswerCounts(NamedTuple):
    """How much has been saved."""

    answers: int
    sample_passages: int
    blocked_terms: int
    pending: int  # answers and blocked terms added or undone since the model was trained


class Review(Table):
    """The review of one output directory. Threads and processes may share the directory."""

    labels: tuple[str, ...]
    can_retrain: bool  # False for the presets that cannot learn from answers
    warnings: list[str]  # for the user: changed inputs, or a preset that cannot retrain
    _workspace: Workspace
    _version: tuple[int, int] | None  # of the snapshot that `_workspace` describes

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.changes: Changes | None = None  # of the last `retrain` of this object
        self._lock = Lock()
        with lock_model(directory):
            self._load_workspace()

    def get_questions(self, count: int = 20) -> list[Question]:
        """The unanswered questions that would teach the model most, the best first."""
        _check_count(count)
        workspace, answers = self.get_workspace(), self._store.read_answers()
        with self._lock:
            pool, gold = workspace.get_pool(answers), workspace.align_answers(answers)
        corpus, spans = workspace.corpus, pool.spans
        blocklist = workspace.snapshot.build_blocklist(answers)
        allowed = filter_blocked_spans(spans, corpus.tokens, corpus.labels, blocklist)
        is_reserved = workspace.is_reserved[spans.start] | workspace.is_reserved[spans.end - 1]
        selected = pool.select_spans(gold, spans.has_same_bounds(allowed) & ~is_reserved, count)
        return build_questions(corpus, workspace.snapshot.predictions, selected)

    def search_corpus(self, query: str, count: int = 20) -> list[Question]:
        """The occurrences of `query` as whole tokens in any case, the unanswered first."""
        _check_count(count)
        workspace = self.get_workspace()
        spans = find_query(workspace.corpus, workspace.tokenize(query))
        is_known = workspace.align_answers(self._store.read_answers()).find_known(spans)
        spans = spans[np.lexsort([workspace.is_reserved[spans.start], is_known])[:count]]
        return build_questions(workspace.corpus, workspace.snapshot.predictions, spans)

    def get_sample_questions(self, count: int = 20) -> list[Question]:
        """The next random passages to correct in full, for `estimate_scores`."""
        _check_count(count)
        workspace, corrected = self.get_workspace(), self._store.read_sample()
        passages, predictions = workspace.passages, workspace.snapshot.predictions
        gold = workspace.align_answers(self._store.read_answers())
        passages = passages[np.flatnonzero(~gold.find_known(passages))[: count + len(corrected)]]
        questions = build_questions(workspace.corpus, predictions, passages, is_sample=True)
        return [q for q in questions if (q.text, q.start, q.end) not in corrected][:count]

    def add_answer(self, question: Question, spans: Iterable[tuple[int, int, str]]) -> None:
        """Save the true (start, end, label) that overlap `question`. With none, it is rejected."""
        self._store.add_answer(question, spans)

    def block_term(self, term: str, label: str | None = None) -> None:
        """Never tag `term` with `label`, or by default with any label."""
        self._store.block_term(term, label)

    def undo_answer(self) -> Question | BlockedTerm | None:
        """Delete the latest answer or blocked term, if there is one, and return its subject."""
        return self._store.remove_latest()

    def count_answers(self) -> AnswerCounts:
        """Count what has been saved, by any process."""
        trained_ids = self.get_workspace().snapshot.answer_ids
        answers, passages, terms = (
            len(self._store.read_records(name)) for name in (ANSWERS_FILE, SAMPLE_FILE, NEVER_FILE)
        )
        pending = self._store.read_answers().ids.symmetric_difference(trained_ids)
        return AnswerCounts(answers, passages, terms, len(pending))

    def estimate_scores(self) -> Estimates:
        """Each label's precision and recall on the corrected sample passages."""
        workspace, corrected = self.get_workspace(), self._store.read_sample()
        predictions = workspace.predict_mentions([text for text, _, _ in corrected])
        trained_on = workspace.merge_answers(self._store.read_answers())
        # A mention belongs to the passage in which it starts.
        passages = [
            (
                [mention for mention in predictions[text] if start <= mention.start < end],
                [Mention(*span[:3]) for span in spans if start <= span.start < end],
            )
            for (text, start, end), spans in corrected.items()
            if not (text in trained_on and trained_on[text].has_annotation(start, end))
        ]
        return estimate_scores(passages, workspace.corpus.labels)

    def retrain(self, on_progress: ProgressCallback | None = None) -> Language:
        """Train with the answers, replace the directory's model, and set `changes`.

        on_progress (Callable[[float, str], None] | None): Receives the fraction done and the
            current step. Other methods may be called meanwhile, from other threads.
        RETURNS (Language): The new pipeline.
        """
        on_progress = on_progress or (lambda fraction, step: None)
        with lock_model(self.directory):
            if self._read_version() != self._version:
                self._load_workspace()
            if not self.can_retrain:
                raise InputError(_CANNOT_RETRAIN)
            previous = self._workspace
            workspace = previous.retrain(self._store.read_answers(), on_progress)
            self._workspace, self._version = workspace, self._read_version()
            self.changes = compare_predictions(previous.snapshot, workspace.snapshot)
        on_progress(1.0, "Done")
        return workspace.nlp

    def get_rows(self) -> list[list[str]]:
        return self.estimate_scores().get_rows()

    def get_notes(self) -> list[str]:
        counts = self.count_answers()._asdict()
        summary = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
        return [f"{self.directory}: {summary}.", *self.warnings]

    def get_workspace(self) -> Workspace:
        """The current model, which another process may have replaced. It waits for no writer."""
        if self._read_version() != self._version:
            with suppress(Timeout), lock_model(self.directory).acquire(blocking=False):
                if self._read_version() not in (self._version, None):
                    self._load_workspace()
        return self._workspace

    def _load_workspace(self) -> None:
        workspace = Workspace(self.directory)
        self.labels, self.can_retrain = tuple(workspace.corpus.labels), workspace.can_retrain
        self.warnings = list(workspace.snapshot.iter_input_warnings(self.directory))
        self.warnings += [] if self.can_retrain else [_CANNOT_RETRAIN]
        self._store = AnswerStore(self.directory, self.labels)
        self._workspace, self._version = workspace, self._read_version()

    def _read_version(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = (self.directory / SNAPSHOT_FILE).stat()
            return status.st_ino, status.st_mtime_ns
        return None


def open_review(directory: str | PathLike) -> Review:
    """Open the output directory of `pu-ner train`, or of `train(output_directory=...)`."""
    path = Path(directory).absolute()
    if any(path.glob(".saving-*")):
        # This restores what a process that was killed while saving had moved aside.
        with lock_model(path), replace_outputs(path):
            pass
    if not (path / SNAPSHOT_FILE).exists():
        if (path / "model").is_dir():
            raise InputError(
                f"{directory} has no {SNAPSHOT_FILE}, which release 0.1.0 did not write. "
                f"{format_hint(Path(directory))}"
            )
        raise InputError(
            f"{directory} is not an output directory. Give the DIR of `pu-ner train -o DIR`."
        )
    review = Review(path)
    for warning in review.warnings:
        logger.warning(warning)
    return review


def _check_count(count: int) -> None:
    if count < 0:
        raise InputError(f"count must be at least 0, got {count}.")
