"""The token classifier of Peng et al. (2019), section 3.4, and its input features."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_MAX_CHARACTERS = 20
_CHARACTER_ROWS, _CHARACTER_WIDTH = 1_024, 30
_CASE_COUNT = 5  # allCaps, upperInitial, lowercase, mixedCaps and noinfo
_MAX_SENTENCE_TOKENS = 64
# Sentences are padded to the next of these. Packed sequences train far more slowly on a CPU.
_PADDED_LENGTHS = np.array([8, 16, 32, _MAX_SENTENCE_TOKENS])


class Features(NamedTuple):
    """Context-independent features, with one row per distinct word."""

    characters: Tensor  # shape (words, characters)
    vector: Tensor  # the pretrained one, shape (words, width)
    row: Tensor  # index into `tuning`, or 0 if the word's vector is not fine-tuned
    case: Tensor
    word_index: Tensor  # each token's row in the other fields, shape (tokens,)

    def select_tokens(self, indices: NDArray) -> Features:
        """Select the tokens at `indices`, and only the rows of their words."""
        *word_fields, word_index = self
        index = torch.as_tensor(indices, device=word_index.device)
        rows, word_index = word_index[index].unique(return_inverse=True)
        return Features._make([*(field[rows] for field in word_fields), word_index])


class Layout(NamedTuple):
    """Tokens arranged as padded sentences."""

    grids: list[Tensor]  # token indices, or -1 for padding, shape (sentences, length)
    cells: Tensor  # each token's index in the flattened, concatenated grids


class TokenClassifier(nn.Module):
    """A binary token classifier for one label."""

    def __init__(
        self, rows: int, vector_width: int, hidden_width: int, dropout: float, case_scale: float
    ) -> None:
        super().__init__()
        self.case_scale = case_scale
        self.characters = nn.Embedding(_CHARACTER_ROWS, _CHARACTER_WIDTH, padding_idx=0)
        self.convolve = nn.Conv1d(_CHARACTER_WIDTH, _CHARACTER_WIDTH, 3, padding=1)
        # Fine-tuning is stored as a residual, so that all labels share one pretrained table.
        self.tuning = nn.Embedding(rows, vector_width, padding_idx=0)
        nn.init.zeros_(self.tuning.weight)
        self.dropout = nn.Dropout(dropout)
        width = _CHARACTER_WIDTH + vector_width + _CASE_COUNT
        self.lstm = nn.LSTM(width, hidden_width, bidirectional=True, batch_first=True)
        self.output = nn.Linear(2 * hidden_width, 1)

    def forward(self, features: Features, layout: Layout) -> Tensor:
        """Eqs. 8 to 10, without the sigmoid: a logit for each token."""
        char_cnn = self._apply_character_cnn(features.characters)
        dense = torch.cat([char_cnn, features.vector + self.tuning(features.row)], dim=1)
        dense = dense.index_select(0, features.word_index)
        # Thinc toggles `self.training` around each prediction. Only grad mode is thread-local.
        if torch.is_grad_enabled():
            dense = self.dropout(dense)
        case = nn.functional.one_hot(features.case[features.word_index], _CASE_COUNT)
        padded = nn.functional.pad(torch.cat([dense, case * self.case_scale], dim=1), (0, 0, 0, 1))
        hidden = torch.cat([self.lstm(padded[grid])[0].flatten(0, 1) for grid in layout.grids])
        return self.output(hidden)[layout.cells, 0]

    @torch.no_grad()
    def scale_logits(self, factor: float) -> None:
        """Multiply every logit by `factor`, by scaling the output layer."""
        for parameter in self.output.parameters():
            parameter.mul_(factor)

    def _apply_character_cnn(self, characters: Tensor) -> Tensor:
        """Convolve and max-pool each word. Most windows are all padding, so only one is used."""
        windows = nn.functional.pad(characters, (1, 1)).unfold(1, 3, 1)
        is_kept = (windows != 0).any(dim=2)
        is_kept[:, -1] = True
        embedded = self.characters(windows[is_kept]).flatten(1)
        filters = self.convolve.weight.mT.flatten(1)
        convolved = nn.functional.linear(embedded, filters, self.convolve.bias)
        return torch.segment_reduce(convolved, "max", lengths=is_kept.sum(1), unsafe=True).tanh()


def encode_characters(words: list[str]) -> NDArray:
    """Map the first characters of each word to rows of the character table, padded with 0."""
    code_points = np.array(words, dtype=f"U{_MAX_CHARACTERS}")[:, None].view(np.int32)
    return code_points % _CHARACTER_ROWS


def build_layout(is_sentence_start: NDArray, device: torch.device) -> Layout:
    """Arrange tokens by sentence, splitting sentences longer than `_MAX_SENTENCE_TOKENS`."""
    position = np.arange(len(is_sentence_start))
    offset = position - np.maximum.accumulate(position * is_sentence_start)
    start = np.flatnonzero(offset % _MAX_SENTENCE_TOKENS == 0)
    end = np.append(start[1:], len(position))
    padded_length = _PADDED_LENGTHS[np.searchsorted(_PADDED_LENGTHS, end - start)]
    grids = []
    for length in np.unique(padded_length):
        grid = start[padded_length == length, None] + np.arange(length)
        grids.append(np.where(grid < end[padded_length == length, None], grid, -1))
    cells = np.concatenate(grids, axis=None).argsort()[-len(position) :]
    *on_device, order = (torch.as_tensor(array, device=device) for array in (*grids, cells))
    return Layout(on_device, order)
