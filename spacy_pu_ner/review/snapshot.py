"""The file of an output directory from which a review starts, so that it needs no other input."""

import json
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from filelock import FileLock
from spacy.language import Language

from ..corpus.supervision import Supervision
from ..errors import InputError
from ..gazetteer.blocklist import Blocklist
from ..io.annotations import Gold, merge_annotations
from ..io.gold_formats import AnnotatedText, GoldSpan
from ..pipeline.readers import copy_tokenizer, get_matcher, read_supervision
from ..training.self_training import TrainingResult
from .answer_store import Answers
from .questions import Mention, get_doc_mentions

SNAPSHOT_FILE = "training_sample.json"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Snapshot:
    """The inputs of a training run that its pipeline does not save, and its predictions."""

    never: dict[str, list[str]]
    gold: list[AnnotatedText] | None
    priors: dict[str, float]
    encoder_directory: str | None  # the config keeps only the last part of it
    export: bool
    input_signatures: dict[str, list[int]]  # see `compute_signatures`
    texts: list[str] = field(default_factory=list)
    extra_texts: list[str] = field(default_factory=list)  # those that only distillation reads
    predictions: list[list[Mention]] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # of all the predictions, in order
    answer_ids: list[str] = field(default_factory=list)  # those that the model was trained with

    @classmethod
    def from_disk(cls, path: Path) -> Self:
        """Read what `to_disk` wrote."""
        try:
            data = json.loads(path.read_bytes())
            if (version := data.pop("format_version")) != _FORMAT_VERSION:
                raise ValueError(f"its format is {version!r}, and not {_FORMAT_VERSION}")
            data["predictions"] = [[Mention(*m) for m in row] for row in data["predictions"]]
            data["gold"] = data["gold"] and [
                AnnotatedText(text, *([GoldSpan(*span[:3]) for span in group] for group in groups))
                for text, *groups in data["gold"]
            ]
            return cls(**data)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"Cannot read {path}: {error}. {format_hint(path.parent)}") from error

    def to_disk(self, path: Path) -> None:
        """Save the snapshot as JSON."""
        path.write_text(json.dumps({"format_version": _FORMAT_VERSION, **vars(self)}), "utf-8")

    def with_result(self, result: TrainingResult, answers: Answers) -> Self:
        """A copy that describes `result`, which was trained with `answers`."""
        return replace(
            self,
            texts=[doc.text for doc in result.corpus.docs],
            extra_texts=[doc.text for doc in result.corpus.extra_docs],
            predictions=get_doc_mentions(result.corpus, result.predictions),
            scores=result.predictions.score.tolist(),
            answer_ids=sorted(answers.ids),
        )

    def build_blocklist(self, answers: Answers) -> Blocklist:
        """The run's never-terms and those of `answers`."""
        never, blocked = self.never, answers.blocked_terms
        return Blocklist({x: never.get(x, []) + blocked.get(x, []) for x in never | blocked})

    def build_supervision(self, nlp: Language, answers: Answers) -> Supervision:
        """Combine the run's never-terms and gold with `answers`, which override that gold."""
        supervision = read_supervision(nlp, self.build_blocklist(answers).terms, self.gold)
        supervision = replace(supervision, priors=self.priors)
        if not answers.rows:
            return supervision
        annotations = supervision.gold.annotations if supervision.gold else {}
        annotations = merge_annotations(annotations, answers.rows, copy_tokenizer(nlp))
        gold = Gold.from_annotations(annotations, get_matcher(nlp).labels)
        return replace(supervision, gold=gold)

    def remove_private_paths(self, nlp: Language) -> None:
        """Leave only the last part of a local encoder's path in the config."""
        if self.encoder_directory:
            nlp.config["paths"]["encoder"] = Path(self.encoder_directory).name

    def iter_input_warnings(self, directory: Path) -> Iterator[str]:
        """Yield a message for each input that has been changed or removed since training."""
        current = compute_signatures(map(Path, self.input_signatures))
        for path, signature in self.input_signatures.items():
            if path not in current:
                yield f"{path} is missing. The review uses what training read from it."
            elif current[path] != signature:
                yield (
                    f"{path} has changed since training, and the review uses what training read "
                    f"from it. {format_hint(directory)}"
                )


def compute_signatures(paths: Iterable[Path]) -> dict[str, list[int]]:
    """The total size and the last modification time of the files at each path that exists."""
    signatures = {}
    for path in filter(Path.exists, paths):
        statuses = [file.stat() for file in (path, *path.rglob("[!.]*")) if file.is_file()]
        modified = max((status.st_mtime_ns for status in statuses), default=0)
        signatures[str(path.resolve())] = [sum(status.st_size for status in statuses), modified]
    return signatures


def format_hint(directory: Path) -> str:
    """The advice to train again."""
    command = f"pu-ner train TEXTS TERMS -o {shlex.quote(str(directory))}"
    return f"Run `{command}` again, which keeps any answers."


def lock_model(directory: Path) -> FileLock:
    """The lock for replacing the model and the snapshot, or for reading both."""
    return FileLock(directory / ".model.lock")
