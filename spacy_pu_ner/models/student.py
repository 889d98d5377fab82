"""The tagger of the fast preset: static token embeddings and dilated convolutions."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import filterfalse
from typing import Any, Self
from zlib import crc32

import numpy as np
import srsly
import torch
from numpy.typing import NDArray
from safetensors.torch import load, save
from spacy.util import registry
from thinc.api import Model, PyTorchShim, get_torch_default_device, torch2xp, xp2torch
from torch import Tensor, nn

from ..text.lexemes import get_word_shape
from ..text.tokens import TokenTable
from .decoding import pool_label_logits
from .hash_encoder import mask_digits
from .student_layers import NumpyLayers, TokenFeatures, TorchLayers, pool_passages
from .student_vectors import (
    embed_words,
    find_enclosing_pieces,
    has_character_tokens,
    load_piece_vectors,
    project_vectors,
    quantize_vectors,
)
from .tagger import TaggerInput
from .vectors import WordVectors

NAME = "student_tagger"
_HASH_ROWS = 8_192
_MAX_CACHED_TOKENS = 200_000

# All that a token's embedding depends on: its text, or a row of `find_enclosing_pieces`.
type TokenKey = str | tuple[str, str, str]


@registry.architectures("spacy_pu_ner.StudentTagger.v1")
def build_student_tagger_v1(
    lang: str, encoder: str | None, width: int, dilations: list[int]
) -> Model:
    """Build a tagger that takes only its wordpiece vectors from a transformer.

    lang (str): The language, which selects the default transformer if `encoder` is None.
    encoder (str | None): A Hugging Face model or a local directory, read only at initialisation.
    width (int): The width of the network.
    dilations (list[int]): The dilation of each convolution.
    RETURNS (Model[TaggerInput, Floats2d]): Outputs each token's entity, begin and label logits.
    """
    shim = PyTorchShim(
        nn.Identity(), serialize_model=Student.to_bytes, deserialize_model=_deserialize_student
    )
    initialize = partial(_initialize, partial(load_piece_vectors, lang, encoder), width, dilations)
    return Model(NAME, _forward, init=initialize, shims=[shim])


class Student(nn.Module):
    """The weights. Lexical features index one hashed embedding table, so no token is stored.

    The flags are False in networks that release 0.1.0 saved. With `pools_passages`, each token also
    sees the mean vector of its passage, and vectors are linear in the table instead of normalised.
    With `has_characters`, its vector is that of the wordpieces that enclose it in the running text.
    """

    def __init__(
        self,
        vectors: WordVectors,
        label_count: int,
        width: int,
        dilations: list[int],
        masks_digits: bool = False,
        pools_labels: bool = False,
        pools_passages: bool = False,
        has_characters: bool = False,
    ) -> None:
        super().__init__()
        self.vectors, self.dilations = vectors, dilations
        self.masks_digits, self.pools_labels = masks_digits, pools_labels
        self.pools_passages, self.has_characters = pools_passages, has_characters
        flags = masks_digits, pools_labels, pools_passages, has_characters
        self.settings = label_count, width, dilations, *flags
        self.project = nn.Linear(vectors.width, width)
        if pools_passages:
            self.project_passage = nn.Linear(vectors.width, width, bias=False)
        self.hashed = nn.Parameter(0.05 * torch.randn(_HASH_ROWS, width))
        self.project_flags = nn.Linear(label_count + 3, width)
        self.convolutions = nn.ModuleList(nn.Linear(3 * width, width) for _ in dilations)
        self.output = nn.Linear(width, 2 + label_count)
        # For prediction: the layers, and the embeddings of the tokens seen.
        self._cache: tuple[NumpyLayers, dict[TokenKey, bytes]] | None = None

    def compute_keys(self, tokens: TokenTable) -> Sequence[TokenKey]:
        """Compute the key of each token."""
        if self.has_characters:
            return find_enclosing_pieces(tokens, self.vectors)
        return tokens.text.tolist()

    def extract_features(self, keys: Sequence[Any]) -> TokenFeatures:
        """Look up the pretrained vector and the feature hashes of each of `keys`."""
        words, texts, positions = keys, keys, [0] * len(keys)
        if self.has_characters:
            words, texts = list(map("".join, keys)), [text for _, text, _ in keys]
            positions = [bool(before) + 2 * bool(after) for before, _, after in keys]
        if self.pools_passages:
            vectors = embed_words(self.vectors, words)
        else:
            vectors = self.vectors(words) * self.vectors.width**0.5
        forms = map(mask_digits, texts) if self.masks_digits else texts
        hashes = np.array(list(map(_hash_features, forms, positions, strict=True)))
        return TokenFeatures(vectors, hashes % _HASH_ROWS)

    def begin_training(self, *, has_dropout: bool) -> TorchLayers:
        """Return differentiable layers, and discard what prediction derived from the weights."""
        self._cache = None
        return TorchLayers(self, has_dropout=has_dropout)

    @torch.no_grad()
    def fold_projections(self) -> None:
        """Multiply the two projections into the table. It shrinks, and the logits barely change."""
        layers = self.project, self.project_passage
        weights = torch.cat([layer.weight for layer in layers])
        if len(weights) < self.vectors.width:
            self.vectors, factors = project_vectors(self.vectors, weights.numpy(force=True))
            for layer, rows in zip(layers, np.split(np.diag(factors), 2), strict=True):
                layer.weight = nn.Parameter(weights.new_tensor(rows))
                layer.in_features = self.vectors.width
            self._cache = None

    def forward(self, inputs: TaggerInput) -> Tensor:
        """Compute differentiable logits, shape (tokens, 2 + labels)."""
        layers = self.begin_training(has_dropout=False)
        features = self.extract_features(self.compute_keys(inputs.tokens))
        embedded = layers.embed_features(features)
        if self.pools_passages:
            means = pool_passages(features.vectors, inputs.tokens)
            embedded = embedded + layers.project_passage(means)
        return layers.compute_logits(embedded, inputs)

    def predict_logits(self, inputs: TaggerInput) -> NDArray:
        """Compute the logits on the CPU, shape (tokens, 2 + labels)."""
        # Weights that have a gradient may change at any time, and the cache would go stale.
        cache = self._cache
        if not cache or self.hashed.grad is not None or len(cache[1]) >= _MAX_CACHED_TOKENS:
            # It is replaced and not cleared, as another thread may be reading it.
            cache = self._cache = NumpyLayers(self), {}
        (layers, embeddings), keys = cache, self.compute_keys(inputs.tokens)
        embedded = self._embed_keys(keys, layers, embeddings)
        if self.pools_passages:
            width = embedded.shape[1] // 2
            embedded = embedded[:, :width] + pool_passages(embedded[:, width:], inputs.tokens)
        logits = layers.compute_logits(embedded, inputs)
        if self.pools_labels:
            pool_label_logits(logits, inputs.tokens)
        return logits

    def _embed_keys(
        self, keys: Sequence[TokenKey], layers: NumpyLayers, embeddings: dict[TokenKey, bytes]
    ) -> NDArray:
        """Each token's embedding. With `pools_passages`, `project_passage` of it is appended."""
        if new := list(dict.fromkeys(filterfalse(embeddings.__contains__, keys))):
            rows = layers.embed_features(features := self.extract_features(new))
            if self.pools_passages:
                rows = np.concatenate([rows, layers.project_passage(features.vectors)], 1)
            embeddings.update(zip(new, map(np.ndarray.tobytes, rows), strict=True))
        joined = b"".join(map(embeddings.__getitem__, keys))
        return np.frombuffer(joined, np.float32).reshape(len(keys), -1)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_cache": None}

    def to_bytes(self) -> bytes:
        """Serialise the vectors, settings and weights, without pickle."""
        return srsly.msgpack_dumps(
            [self.vectors.to_bytes(), self.settings, save(self.state_dict())]
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Deserialise the output of `to_bytes`."""
        vectors, settings, weights = srsly.msgpack_loads(data)
        student = cls(WordVectors.from_bytes(vectors), *settings)
        student.load_state_dict(load(weights))
        return student


def get_student(model: Model) -> Student:
    """Return the network of an initialised tagger."""
    return model.shims[0]._model


def _hash_features(text: str, position: int) -> tuple[int, ...]:
    lower = text.lower()
    return (
        crc32(lower.encode(), 0),
        crc32(lower[:3].encode(), 1),
        crc32(lower[-3:].encode(), 2),
        crc32(get_word_shape(text).encode(), 3 + position),
    )


def _initialize(
    load_pretrained: Callable[[bool], WordVectors],
    width: int,
    dilations: list[int],
    model: Model,
    X: TaggerInput,
    Y: Any = None,
) -> None:
    previous = get_student(model)
    label_count, has_characters = X.gazetteer_features.shape[1] - 1, has_character_tokens(X.tokens)
    vectors = previous.vectors if isinstance(previous, Student) else load_pretrained(has_characters)
    flags = dict.fromkeys(["masks_digits", "pools_labels", "pools_passages"], True)
    flags["has_characters"] = has_characters
    student = Student(quantize_vectors(vectors), label_count, width, dilations, **flags)
    model.shims[0]._model = student.to(get_torch_default_device())


def _forward(model: Model, inputs: TaggerInput, is_train: bool) -> tuple[Any, Callable]:
    if not is_train:
        predicted: Any = get_student(model).predict_logits(inputs)
        return model.ops.asarray(predicted), lambda _: inputs
    logits = get_student(model)(inputs)

    def backprop(d_logits: Any) -> TaggerInput:
        logits.backward(xp2torch(d_logits))
        return inputs

    return torch2xp(logits), backprop


def _deserialize_student(_: nn.Module, data: bytes, device: torch.device) -> Student:
    return Student.from_bytes(data).to(device)
