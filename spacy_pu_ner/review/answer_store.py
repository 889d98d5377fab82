"""The files of an output directory that hold what the user has answered.

answers.jsonl and sample.jsonl have the format of gold, and never.jsonl that of never-terms.
"""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import InputError
from ..gazetteer.blocklist import ANY_LABEL
from ..io.atomic import replace_file
from ..io.files import LONE_SURROGATE, Location, make_input_error
from ..io.gold_formats import AnnotatedText, GoldSpan, parse_items
from ..io.records import read_records
from .questions import BlockedTerm, Mention, Question

ANSWERS_FILE, SAMPLE_FILE, NEVER_FILE = "answers.jsonl", "sample.jsonl", "never.jsonl"

type Record = dict[str, Any]


@dataclass(frozen=True)
class Answers:
    """What a store holds for training, reduced to the labels of the current term lists."""

    rows: list[AnnotatedText] = field(default_factory=list)
    blocked_terms: dict[str, list[str]] = field(default_factory=dict)
    ids: frozenset[str] = frozenset()  # a hash of each record


class AnswerStore:
    """Each change replaces a file atomically under a lock, so readers need no lock."""

    def __init__(self, directory: Path, labels: Sequence[str]) -> None:
        self.directory, self.labels = directory, labels

    def add_answer(self, question: Question, spans: Iterable[tuple[int, int, str]]) -> None:
        """Validate the true `spans` of `question`, and append them."""
        text, bounds = question.text, (question.start, question.end)
        if not _is_range(*bounds, text):
            raise InputError(f"question has the range {bounds}, which is blank or not in its text.")
        mentions = sorted({self._validate_mention(span, text) for span in spans})
        for left, right in pairwise(mentions):
            if left.end > right.start:
                raise InputError(f"spans must not overlap, got {tuple(left)} and {tuple(right)}.")
        items = [{**mention._asdict(), "answer": "accept"} for mention in mentions]
        start, end = map(int, bounds)
        if question.label and (start, end, question.label) not in mentions:
            items.append({"start": start, "end": end, "label": question.label, "answer": "reject"})
        record = {"text": text, "spans": items, "partial": True, "annotated_range": [start, end]}
        record |= {"label_set": list(self.labels), "predicted_label": question.label}
        # What is saved must be readable, or every later call would fail.
        list(parse_items([("the answer", record)], "question"))
        self._append_record(SAMPLE_FILE if question.is_sample else ANSWERS_FILE, record)

    def block_term(self, term: str, label: str | None) -> None:
        """Append a never-term."""
        if label is not None:
            self._check_label(label)
        if not isinstance(term, str) or not term.strip() or LONE_SURROGATE.search(term):
            raise InputError(f"term must be a string that is not blank, got {term!r:.60}.")
        self._append_record(NEVER_FILE, {"term": term.strip(), "label": label or ANY_LABEL})

    def remove_latest(self) -> Question | BlockedTerm | None:
        """Delete the latest record that this class wrote, and return its subject."""
        with self._lock_files():
            files = {n: self.read_records(n) for n in (ANSWERS_FILE, SAMPLE_FILE, NEVER_FILE)}
            keys = [
                (str(record["answered_at"]), name, index)
                for name, records in files.items()
                for index, record in enumerate(records)
                if "answered_at" in record
            ]
            if not keys:
                return None
            _, name, index = max(keys)
            record = files[name].pop(index)
            self._write_records(name, files[name])
        if name == NEVER_FILE:
            label = record["label"]
            return BlockedTerm(record["term"], None if label == ANY_LABEL else label)
        start, end = record["annotated_range"]
        label = record["predicted_label"]
        return Question(record["text"], start, end, label, is_sample=name == SAMPLE_FILE)

    def read_answers(self) -> Answers:
        """Everything that training may use, which excludes the sample."""
        located, blocked_terms = self._read_located(ANSWERS_FILE), defaultdict(list)
        rows = parse_items(map(self._adapt_record, located), self.directory / ANSWERS_FILE)
        for location, record in (blocked := self._read_located(NEVER_FILE)):
            if not isinstance(record.get("term"), str):
                problem = 'there is no "term" string. Add one, or delete the line.'
                raise make_input_error(self.directory / NEVER_FILE, location, problem)
            if (label := record.get("label") or ANY_LABEL) in (*self.labels, ANY_LABEL):
                blocked_terms[label].append(record["term"])
        ids = frozenset(_hash_record(record) for _, record in located + blocked)
        return Answers([_filter_labels(row, self.labels) for row in rows], dict(blocked_terms), ids)

    def read_sample(self) -> dict[tuple[str, int, int], list[GoldSpan]]:
        """The mentions of each corrected passage, by its document's text, start and end."""
        passages = {}
        for location, record in map(self._adapt_record, self._read_located(SAMPLE_FILE)):
            for row in parse_items([(location, record)], self.directory / SAMPLE_FILE):
                if record.get("partial") and record.get("annotated_range"):
                    start, end = record["annotated_range"]
                    passages[row.text, start, end] = _filter_labels(row, self.labels).accepted
        return passages

    def read_records(self, name: str) -> list[Record]:
        """The records of the file `name`, in order."""
        return [record for _, record in self._read_located(name)]

    def _read_located(self, name: str) -> list[tuple[Location, Record]]:
        path = self.directory / name
        return list(read_records(path)) if path.exists() else []

    def _adapt_record(self, item: tuple[Location, Record]) -> tuple[Location, Record]:
        """An answer's range may hold mentions of a label that was added since."""
        location, record = item
        if set(self.labels) <= set(record.get("label_set") or self.labels):
            return item
        return location, record | {"annotated_range": None}

    def _append_record(self, name: str, record: Record) -> None:
        with self._lock_files():
            timestamp = datetime.now(UTC).isoformat(timespec="microseconds")
            records = [*self.read_records(name), record | {"answered_at": timestamp}]
            self._write_records(name, records)

    def _write_records(self, name: str, records: list[Record]) -> None:
        # An append could be cut short by a kill, and `--gold` would refuse the file.
        with replace_file(self.directory / name) as path:
            lines = (f"{json.dumps(record, ensure_ascii=False)}\n" for record in records)
            path.write_bytes("".join(lines).encode())
        if os.name == "posix":  # The rename is durable only once its directory is flushed.
            descriptor = os.open(self.directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _lock_files(self) -> FileLock:
        return FileLock(self.directory / ".answers.lock")

    def _validate_mention(self, span: Any, text: str) -> Mention:
        match span:
            case [start, end, label] if _is_range(start, end, text):
                self._check_label(label)
                return Mention(int(start), int(end), str(label))
        raise InputError(
            f"Each of spans must be (start, end, label), a range that is not blank within the "
            f"text's {len(text)} characters, got {span!r:.80}."
        )

    def _check_label(self, label: str) -> None:
        if label not in self.labels:
            raise InputError(f"label must be one of {', '.join(self.labels)}, got {label!r:.60}.")


def _is_range(start: Any, end: Any, text: str) -> bool:
    are_integers = isinstance(start, Integral) and isinstance(end, Integral)
    return are_integers and 0 <= start < end <= len(text) and not text[start:end].isspace()


def _filter_labels(row: AnnotatedText, labels: Collection[str]) -> AnnotatedText:
    """Spans of a label that no longer has a list say nothing: it may have been renamed."""
    others = [span._replace(label="") for span in row.accepted if span.label not in labels]
    accepted, rejected = ([s for s in spans if s.label in labels] for spans in row[1:3])
    return AnnotatedText(row.text, accepted, rejected, row.unknown + others)


def _hash_record(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]
