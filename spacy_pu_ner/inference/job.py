"""What a worker does: load the pipeline once, and turn each batch of rows into output."""

import hashlib
import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

from spacy.language import Language

from ..errors import InputError
from ..models.hardware import select_gpu
from .loading import find_model_directory, load_pipeline
from .tagged_documents import TaggedDocument
from .writers import FORMATS

# In characters of JSON: about ten thousand words.
BATCH_LENGTH = 60_000
# The tokenizer caches nothing in a memory zone. So the first, most frequent lexemes stay cached.
_CACHED_LEXEME_COUNT = 400_000
# A Dask worker may run several threads, and a pipeline has one memory zone.
_lock = threading.Lock()
# Parquet has dates and decimals, which become strings.
_ENCODER = json.JSONEncoder(default=str)


class Model(NamedTuple):
    """A pipeline's absolute path or package name, and the hash of its files."""

    name: str
    digest: str

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Identify a saved or installed pipeline without loading it."""
        directory = find_model_directory(name)
        digest = hashlib.sha256(version("spacy-pu-ner").encode())
        for file in sorted(directory.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                with file.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
        return cls(
            str(directory.resolve()) if directory == Path(name) else name, digest.hexdigest()
        )


@dataclass(frozen=True)
class Batch:
    """Consecutive rows as a JSON list. Batches with the same key give the same chunk."""

    key: str
    first: int  # the number of its first document in the corpus
    size: int
    rows: str


@dataclass(frozen=True)
class Job:
    """A pipeline and an output format. It is small, and is serialised with each batch."""

    model: Model
    format: str
    gpu_id: int = -1
    threshold: float | None = None
    text_key: str = "text"

    def split_batches(self, rows: Iterable[dict[str, Any]]) -> Iterator[Batch]:
        """Split a corpus into batches deterministically."""
        settings = self.model.digest, self.format, self.threshold, self.text_key
        first = 1
        for lines in _group_lines(map(_ENCODER.encode, rows)):
            text = f"[{','.join(lines)}]"
            key = hashlib.sha256(f"{settings} {first} {text}".encode())
            yield Batch(key.hexdigest(), first, len(lines), text)
            first += len(lines)

    def tag_batch(self, batch: Batch) -> bytes:
        """Tag a batch, and encode it in the output format."""
        rows = json.loads(batch.rows)
        with _lock:
            if self.gpu_id >= 0:
                # Thinc keeps its backend in a context variable, and each Dask task has a new one.
                select_gpu(self.gpu_id)
            nlp = _load_cached_pipeline(self.model, self.gpu_id, self.threshold)
            with nlp.memory_zone() if len(nlp.vocab) > _CACHED_LEXEME_COUNT else nullcontext():
                pairs = zip(rows, nlp.pipe(row[self.text_key] for row in rows), strict=True)
                return FORMATS[self.format].encode(
                    TaggedDocument(number, row, self.text_key, doc)
                    for number, (row, doc) in enumerate(pairs, batch.first)
                )


def _group_lines(lines: Iterable[str]) -> Iterator[list[str]]:
    group: list[str] = []
    length = 0
    for line in lines:
        group.append(line)
        length += len(line)
        if length >= BATCH_LENGTH:
            yield group
            group, length = [], 0
    if group:
        yield group


@lru_cache(maxsize=1)
def _load_cached_pipeline(model: Model, gpu_id: int, threshold: float | None) -> Language:
    """`gpu_id` is part of the cache key, since the weights are loaded onto the current device."""
    if Model.from_name(model.name).digest != model.digest:
        raise InputError(
            f"A worker has another copy of {model.name}, or another release of spacy-pu-ner. "
            "Give all machines the same, and run the command again."
        )
    return load_pipeline(model.name, threshold)
