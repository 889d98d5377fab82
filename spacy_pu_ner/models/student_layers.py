"""The computation of the fast preset's network, on torch tensors or on NumPy arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, layer_norm

from ..text.tokens import TokenTable
from .tagger import TaggerInput

type Linear = Callable[[Any], Any]

# The activations of this many tokens fit in the CPU cache.
_BATCH_TOKENS = 1_000
_FLAG_SCALE = 3.0
_LAYER_NORM_EPSILON = 1e-5
# Dropout rates for the lowercase form, prefix, suffix and shape. They simulate unseen tokens.
_HASH_DROPOUT = (0.7, 0.35, 0.35, 0.05)
_VECTOR_NOISE, _VECTOR_DROPOUT, _DROPOUT = 0.4, 0.1, 0.1
# The mean of a passage is shrunk as if it had this many more tokens, all zero.
_PASSAGE_PRIOR_TOKENS, _PASSAGE_SCALE = 20, 3.0


class TokenFeatures(NamedTuple):
    """Context-independent features, with one row per token. Torch layers also take tensors."""

    vectors: Any
    hashes: Any


class Layers[Array: (NDArray, Tensor)](ABC):
    """Composes the weights of a `Student`. Subclasses supply the operations."""

    def __init__(self, student: Any) -> None:
        self._project: Linear = self._wrap_linear(student.project)
        if student.pools_passages:
            self.project_passage: Linear = self._wrap_linear(student.project_passage)
        self._project_flags: Linear = self._wrap_linear(student.project_flags)
        self._convolutions: list[Linear] = list(map(self._wrap_linear, student.convolutions))
        self._output: Linear = self._wrap_linear(student.output)
        self._dilations = tuple(student.dilations)

    def embed_features(self, features: TokenFeatures) -> Array:
        """Compute context-independent embeddings."""
        vectors, hashes = features
        return self._normalize_rows(self._project(vectors) + self._sum_hashed_rows(hashes))

    def compute_logits(self, embedded: Array, inputs: TaggerInput) -> Array:
        """Compute the logits of tokens in context, shape (tokens, 2 + labels)."""
        tokens, features = inputs
        flags = features, tokens.is_line_start[:, None], tokens.follows_space[:, None]
        hidden = self._project_flags(np.concatenate(flags, 1) * _FLAG_SCALE) + embedded
        windows = compute_windows(tokens.is_passage_start, self._dilations)
        for convolve, window in zip(self._convolutions, windows, strict=True):
            hidden = self._apply_dropout(hidden)
            neighbors = self._take_rows(hidden, window).reshape(len(hidden), -1)
            hidden = hidden + self._apply_relu(convolve(neighbors))
        return self._output(hidden)

    def _apply_dropout(self, rows: Array) -> Array:
        return rows

    @abstractmethod
    def _wrap_linear(self, layer: nn.Linear) -> Callable[[Any], Array]: ...

    @abstractmethod
    def _sum_hashed_rows(self, hashes: Any) -> Array: ...

    @abstractmethod
    def _normalize_rows(self, rows: Array) -> Array: ...

    @abstractmethod
    def _take_rows(self, rows: Array, indices: NDArray) -> Array: ...

    @abstractmethod
    def _apply_relu(self, rows: Array) -> Array: ...


class NumpyLayers(Layers[NDArray]):
    """For prediction. On a short text the time goes on calls, which are cheaper than torch's."""

    def __init__(self, student: Any) -> None:
        super().__init__(student)
        self._hashed = student.hashed.numpy(force=True)
        self._hash_weights = 1 - np.array(_HASH_DROPOUT, np.float32)
        width = self._hashed.shape[1]
        self._mean_weights = np.full((width, 1), 1 / width, np.float32)
        self._zeros = np.zeros(width, np.float32)

    def compute_logits(self, embedded: NDArray, inputs: TaggerInput) -> NDArray:
        (tokens, features), compute_batch = inputs, super().compute_logits
        if len(tokens) <= _BATCH_TOKENS:
            return compute_batch(embedded, inputs)
        return np.concatenate(
            [
                compute_batch(embedded[batch], TaggerInput(tokens[batch], features[batch]))
                for batch in tokens.iter_batches(_BATCH_TOKENS)
            ]
        )

    def _wrap_linear(self, layer: nn.Linear) -> Callable[[Any], NDArray]:
        weight = layer.weight.numpy(force=True).T.copy()
        if layer.bias is None:
            return lambda rows: rows.dot(weight)
        bias = layer.bias.numpy(force=True)
        return lambda rows: rows.dot(weight) + bias

    def _sum_hashed_rows(self, hashes: NDArray) -> NDArray:
        return self._hash_weights @ self._hashed.take(hashes, 0)

    def _normalize_rows(self, rows: NDArray) -> NDArray:
        rows -= rows.dot(self._mean_weights)
        return rows / np.sqrt((rows * rows).dot(self._mean_weights) + _LAYER_NORM_EPSILON)

    def _take_rows(self, rows: NDArray, indices: NDArray) -> NDArray:
        return rows.take(indices, 0)

    def _apply_relu(self, rows: NDArray) -> NDArray:
        return np.maximum(rows, self._zeros, out=rows)


class TorchLayers(Layers[Tensor]):
    """For training, on the device of the weights."""

    def __init__(self, student: Any, *, has_dropout: bool) -> None:
        super().__init__(student)
        self._hashed, self._has_dropout = student.hashed, has_dropout
        self._hash_weights = 1 - self._hashed.new_tensor(_HASH_DROPOUT)

    def embed_features(self, features: TokenFeatures) -> Tensor:
        vectors, hashes = map(self._convert_array, features)
        if self._has_dropout:
            # Other tokens' vectors are noise with the covariance of real words.
            noise = vectors.index_select(0, torch.randperm(len(vectors), device=vectors.device))
            vectors = vectors.add(noise, alpha=_VECTOR_NOISE)
            keep_mask = torch.rand_like(vectors[:, :1]) > _VECTOR_DROPOUT
            vectors = self._apply_dropout(vectors, 2 * _DROPOUT) * keep_mask
        return super().embed_features(TokenFeatures(vectors, hashes))

    def embed_passages(self, means: NDArray, passage_ids: NDArray) -> Tensor:
        """Compute `project_passage(means[passage_ids])`, projecting each distinct row once."""
        distinct, indices = np.unique(passage_ids, return_inverse=True)
        return self._take_rows(self.project_passage(means[distinct]), indices)

    def _apply_dropout(self, rows: Tensor, rate: float = _DROPOUT) -> Tensor:
        """The rows share 32 masks. One mask per row would dominate the training time."""
        masks = nn.functional.dropout(rows.new_ones(32, rows.shape[1]), rate, self._has_dropout)
        return rows * masks.repeat(len(rows) // len(masks) + 1, 1)[: len(rows)]

    def _convert_array(self, array: NDArray | Tensor) -> Tensor:
        return torch.as_tensor(array, device=self._hashed.device)

    def _wrap_linear(self, layer: nn.Linear) -> Callable[[Any], Tensor]:
        return lambda rows: layer(self._convert_array(rows))

    def _sum_hashed_rows(self, hashes: Tensor) -> Tensor:
        weights = self._hash_weights.expand_as(hashes)
        weights = weights.bernoulli() if self._has_dropout else weights
        return embedding_bag(hashes, self._hashed, mode="sum", per_sample_weights=weights)

    def _normalize_rows(self, rows: Tensor) -> Tensor:
        return layer_norm(rows, rows.shape[1:], eps=_LAYER_NORM_EPSILON)

    def _take_rows(self, rows: Tensor, indices: NDArray) -> Tensor:
        return rows.index_select(0, self._convert_array(indices))

    def _apply_relu(self, rows: Tensor) -> Tensor:
        return rows.relu_()


def compute_passage_mean(rows: NDArray) -> NDArray:
    """The shrunk and scaled mean of the `rows` of one passage."""
    return rows.sum(0) * (_PASSAGE_SCALE / (len(rows) + _PASSAGE_PRIOR_TOKENS))


def pool_passages(rows: NDArray, tokens: TokenTable) -> NDArray:
    """For each token, `compute_passage_mean` of its passage."""
    means = np.empty(rows.shape, rows.dtype)
    for passage in tokens.get_passages():
        means[passage] = compute_passage_mean(rows[passage])
    return means


def compute_windows(is_passage_start: NDArray, dilations: tuple[int, ...]) -> NDArray:
    """Index each token's window per dilation. The token replaces neighbours outside its passage."""
    starts = [0, *(is_passage_start[1:].nonzero()[0] + 1).tolist()]
    ends = [*starts[1:], len(is_passage_start)]
    windows = [
        _compute_passage_windows(end - start, dilations) + start
        for start, end in zip(starts, ends, strict=True)
    ]
    return np.concatenate(windows, 1)


@lru_cache(maxsize=256)
def _compute_passage_windows(length: int, dilations: tuple[int, ...]) -> NDArray:
    center = np.arange(length)[:, None]
    window = center + np.multiply.outer(dilations, [[-1, 0, 1]])
    return np.where((window >= 0) & (window < length), window, center).reshape(len(dilations), -1)
