"""Pretrained word vectors that are saved with a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

import numpy as np
import srsly
import torch
from numpy.typing import NDArray
from spacy.strings import get_string_id
from spacy.util import is_package, load_model
from spacy.vectors import Vectors
from thinc.api import NumpyOps
from tokenizers import Tokenizer
from torch import Tensor

from ..errors import InputError
from .transformer import build_transformer_encoder_v1


@dataclass(frozen=True)
class WordVectors:
    """A table with a row for each word or, if there is a tokenizer, for each wordpiece."""

    table: Vectors
    tokenizer: Tokenizer | None = None

    def __post_init__(self) -> None:
        self.table.to_ops(NumpyOps())
        if self.tokenizer:
            # All words of a lookup are encoded as one sequence of unbounded length.
            self.tokenizer.no_padding()
            self.tokenizer.no_truncation()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Share the immutable table: every fit copies its model."""
        return self

    @classmethod
    def from_pipeline(cls, name: str, width: int) -> Self:
        """Load the vectors of a spaCy package or directory, reduced to at most `width`."""
        table = load_model(name, config={"nlp": {"pipeline": [], "disabled": []}}).vocab.vectors
        if not table.size:
            raise InputError(f"{name} has no word vectors. Create them with `spacy init vectors`.")
        table.to_ops(NumpyOps())
        if table.shape[1] > width:
            table.data = _compute_principal_components(torch.from_numpy(table.data), width).numpy()
        return cls(table)

    @classmethod
    def from_transformer(cls, lang: str, name: str | None, width: int) -> Self:
        """Compute the `width` leading principal components of a transformer's embedding table."""
        encoder = build_transformer_encoder_v1(lang, name, depths=[0], window_size=1)
        wrapper = encoder.initialize().layers[0]
        rows = wrapper.transformer.get_input_embeddings().weight.detach().float().cpu()
        # The copy lacks the encoder's unsaved settings, so it behaves the same after loading.
        tokenizer = Tokenizer.from_str(wrapper.tokenizer.backend_tokenizer.to_str())
        data = _compute_principal_components(rows, width).half().numpy()
        return cls(Vectors(data=data), tokenizer)

    @property
    def width(self) -> int:
        """The number of dimensions."""
        return self.table.shape[1]

    def __call__(self, words: Sequence[str]) -> NDArray:
        """Return a unit vector for each of `words`, or zeros if it is out of vocabulary."""
        if self.tokenizer:
            vectors, _ = self.sum_pieces(words)
        else:
            vectors = np.zeros((len(words), self.width), dtype=np.float32)
            for vector, word in zip(vectors, words, strict=True):
                vector += self._get_vector(word)
        return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-9)[:, None]

    def sum_pieces(self, words: Sequence[str]) -> tuple[NDArray, NDArray]:
        """The sum of the rows of each word's wordpieces, and their number."""
        tokenizer = cast(Tokenizer, self.tokenizer)
        # An uppercase word, as in a headline, would be split into many uninformative pieces.
        cased = [f" {w.capitalize() if w.isupper() and len(w) > 3 else w}" for w in words]
        pieces = tokenizer.encode(cased, is_pretokenized=True, add_special_tokens=False)
        rows = self.table.data.take(pieces.ids, 0).astype(np.float32)
        vectors = np.zeros((len(words), self.width), np.float32)
        word_ids = cast(list[int], pieces.word_ids)
        for word, row in zip(word_ids, rows, strict=True):
            vectors[word] += row
        return vectors, np.bincount(word_ids, minlength=len(words))

    def _get_vector(self, word: str) -> NDArray | float:
        if self.table.mode == "floret":
            return self.table.get_batch([word])[0]
        keys = map(get_string_id, (word, word.lower()))
        return next((self.table[key] for key in keys if key in self.table), 0.0)

    def to_bytes(self) -> bytes:
        """Serialise the table and the tokenizer, without the strings that were looked up."""
        tokenizer = self.tokenizer and self.tokenizer.to_str()
        return srsly.msgpack_dumps([self.table.to_bytes(exclude=["strings"]), tokenizer])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Deserialise the output of `to_bytes`."""
        table, tokenizer = srsly.msgpack_loads(data)
        return cls(Vectors().from_bytes(table), tokenizer and Tokenizer.from_str(tokenizer))


def load_vectors(lang: str, name: str | None, width: int) -> WordVectors:
    """Load the vectors of a spaCy pipeline, or derive them from a Hugging Face model.

    lang (str): The language, whose default encoder is used if there is no `name`.
    name (str | None): The pipeline or the model, or its directory.
    width (int): The maximum width. Wider vectors are reduced to their principal components.
    """
    if name and (is_package(name) or Path(name, "config.cfg").exists()):
        return WordVectors.from_pipeline(name, width)
    return WordVectors.from_transformer(lang, name, width)


def _compute_principal_components(rows: Tensor, width: int) -> Tensor:
    """Project `rows` on their `width` leading principal axes."""
    rows = rows - rows.mean(0)
    return rows @ torch.linalg.eigh(rows.T @ rows).eigenvectors[:, -width:]
