"""A linear-chain CRF over hashed features: trained by CRFsuite, applied with NumPy.

CRFsuite's token_rows tagger takes a Python string for each feature of each token, which would make
tagging the corpus the slowest part of every round.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pycrfsuite
import torch
from numpy.typing import NDArray

from ...errors import InputError
from ...text.spans import SpanTable
from .features import ABSENT

DEFAULT_THRESHOLD = 0.5
# The window: the positions of the context tokens, relative to the tagged token.
OFFSETS = (-2, -1, 0, 1, 2)
_BIAS = "bias"
_MAX_DUMP_RATIO, _MIN_FREE_BYTES = 2, 65_536


class LinearChainCrf(NamedTuple):
    """The weights λ of P(tags | tokens) ∝ exp Σ λ f(previous tag, tag, tokens, position)."""

    features: NDArray  # the hashes seen in training, sorted, ABSENT first
    weights: NDArray  # (features, offsets, tags)
    bias: NDArray  # (tags,)
    transitions: NDArray  # (previous tags, tags)

    @classmethod
    def train(
        cls,
        features: NDArray,
        tags: NDArray,
        is_sentence_start: NDArray,
        *,
        tag_count: int,
        iterations: int,
        l2: float,
    ) -> Self:
        """Maximise the likelihood of the tags, minus l2 × Σ λ², by L-BFGS."""
        known = np.union1d(features, np.uint64(ABSENT))
        rows = np.searchsorted(known, features)
        settings = {"max_iterations": iterations, "c2": l2, "feature.possible_transitions": True}
        trainer = pycrfsuite.Trainer("lbfgs", settings, verbose=False)
        for start, end in pairwise([*np.flatnonzero(is_sentence_start), len(tags)]):
            trainer.append(
                list(build_windows(rows[start:end])), list(map(str, tags[start:end].tolist()))
            )
        model = _run_trainer(trainer)
        weights = np.zeros((len(known), len(OFFSETS), tag_count), dtype=np.float32)
        transitions = np.zeros((tag_count, tag_count), dtype=np.float32)
        # CRFsuite has no weights for a tag that it has not seen, and never predicts it.
        bias = np.where(np.bincount(tags, minlength=tag_count), 0, -np.inf).astype(np.float32)
        for (name, tag), weight in model.state_features.items():
            if name == _BIAS:
                bias[int(tag)] = weight
            else:
                weights[*divmod(int(name), len(OFFSETS)), int(tag)] = weight
        for (previous, tag), weight in model.transitions.items():
            transitions[int(previous), int(tag)] = weight
        return cls(known, weights, bias, transitions)

    def compute_marginals(self, features: NDArray, is_sentence_start: NDArray) -> NDArray:
        """P(tag | sentence) for each token and tag, by batched forward-backward."""
        sentence = is_sentence_start.cumsum() - 1
        scores = self._compute_scores(features, sentence)
        emission = np.exp(scores - scores.max(1, keepdims=True))
        transition = np.exp(self.transitions)
        position = np.arange(len(scores)) - np.flatnonzero(is_sentence_start)[sentence]
        # The second tokens of all sentences, then the third, and so on.
        steps = np.split(np.argsort(position), np.bincount(position).cumsum())[1:-1]
        forward, backward = emission.copy(), np.ones_like(emission)
        for step in steps:
            forward[step] = _normalize_rows(forward[step - 1] @ transition * emission[step])
        for step in reversed(steps):
            backward[step - 1] = _normalize_rows(backward[step] * emission[step] @ transition.T)
        return _normalize_rows(forward * backward)

    def _compute_scores(self, features: NDArray, sentence: NDArray) -> NDArray:
        """For each token and tag, the sum of the weights of the features in its window."""
        rows = np.searchsorted(self.features, features, side="right") - 1
        rows[self.features[rows] != features] = 0
        token_scores = reduce(np.add, (self.weights.take(ids, axis=0) for ids in rows.T))
        scores = np.tile(self.bias.astype(float), (len(rows), 1))
        for column, offset in enumerate(OFFSETS):
            source = np.arange(len(rows)) + offset
            is_in_sentence = sentence.take(source, mode="clip") == sentence
            is_in_sentence &= (source >= 0) & (source < len(rows))
            scores += (
                token_scores[:, column].take(source, axis=0, mode="clip") * is_in_sentence[:, None]
            )
        return scores


def _run_trainer(trainer: pycrfsuite.Trainer) -> Any:
    """Train, and read the weights back through CRFsuite's temporary files."""
    try:
        with tempfile.TemporaryDirectory() as directory:
            trainer.train(path := str(Path(directory, "model")))
            # CRFsuite ignores write errors, and crashes on a truncated model. Appending fails if
            # the model was truncated or if its text dump, which `info` writes, would be.
            size = Path(path).stat().st_size
            with Path(path).open("ab") as file:
                file.write(bytes(_MAX_DUMP_RATIO * size + _MIN_FREE_BYTES))
                file.truncate(size)
            with (tagger := pycrfsuite.Tagger()).open(path):
                return tagger.info()
    except OSError as error:
        raise InputError(
            f"Cannot write the CRF to the temporary directory: {error}. "
            "Free some space there, or set TMPDIR to another directory."
        ) from error


def spans_to_tags(names: SpanTable, token_count: int) -> NDArray:
    """A tag for each token: 0 outside names, 2k + 1 at the start of label k, 2k + 2 further in."""
    tags = names.broadcast_to_tokens(token_count, 2 * names.label + 2)
    tags[names.start] -= 1
    return tags


def tags_to_spans(marginals: NDArray, is_line_start: NDArray, threshold: float) -> SpanTable:
    """Join the tokens that are likely to be in a name. Their mean probability is its confidence."""
    begins, continues = marginals[:, 1::2], marginals[:, 2::2]
    # A higher threshold drops whole mentions. Applied to tokens, it would leave fragments.
    inside = 1 - marginals[:, 0] > min(threshold, DEFAULT_THRESHOLD)
    spans = SpanTable.from_flags(inside, (begins.sum(1) > continues.sum(1)) | is_line_start)
    label_scores = spans.pool_mean(torch.from_numpy(begins + continues)).numpy()
    spans = replace(spans, label=label_scores.argmax(1), score=label_scores.sum(1).clip(max=1))
    return spans[spans.score >= threshold]


def build_windows(rows: NDArray) -> Iterator[list[str]]:
    """For each token of a sentence, a name for each feature in its window and its offset."""
    present = [[row * len(OFFSETS) for row in token_rows if row] for token_rows in rows.tolist()]
    for token in range(len(present)):
        yield [_BIAS] + [
            str(feature + column)
            for column, offset in enumerate(OFFSETS)
            if 0 <= token + offset < len(present)
            for feature in present[token + offset]
        ]


def _normalize_rows(rows: NDArray) -> NDArray:
    return rows / rows.sum(1, keepdims=True)
