"""The small network that turns token vectors into a tagger's logits."""

from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load, save
from torch import Tensor, nn

from ..text.spans import SpanTable

# One binary feature competes with thousands of dimensions from the encoder.
_FEATURE_SCALE = 8.0


class Head(nn.Module):
    """A projection, a convolution over three tokens, and the outputs."""

    def __init__(self, input_width: int, hidden_width: int, label_count: int) -> None:
        super().__init__()
        self.project = nn.Linear(input_width, hidden_width)
        self.project_hints = nn.Linear(label_count + 1, hidden_width, bias=False)
        self.convolve = nn.Linear(3 * hidden_width, hidden_width)
        self.output = nn.Linear(hidden_width, 2 + label_count)
        self.output_hints = nn.Linear(label_count + 1, 2 + label_count, bias=False)
        nn.init.zeros_(self.output_hints.weight)

    def forward(self, vectors: Tensor, features: Tensor, is_line_start: Tensor) -> Tensor:
        """
        vectors (Tensor): Shape (tokens, input width).
        features (Tensor): From `make_gazetteer_features`, shape (tokens, labels + 1).
        is_line_start (Tensor): The tokens with no left context, shape (tokens,).
        RETURNS (Tensor): The logits, shape (tokens, 2 + labels).
        """
        features = features * _FEATURE_SCALE
        hidden = nn.functional.gelu(self.project(vectors) + self.project_hints(features))
        follows = ~is_line_start[:, None]
        window = [hidden.roll(1, 0) * follows, hidden, (hidden * follows).roll(-1, 0)]
        hidden = hidden + nn.functional.gelu(self.convolve(torch.cat(window, dim=1)))
        return (self.output(hidden) + self.output_hints(features)).float()

    def scale_temperature(self, temperature: float) -> None:
        """Divide the logits by `temperature` from now on."""
        with torch.no_grad():
            for weights in (*self.output.parameters(), *self.output_hints.parameters()):
                weights.div_(temperature)

    def absorb_projection(self, projection: Tensor) -> None:
        """After training on `vectors @ projection`, take the vectors themselves as input."""
        self.project.weight = nn.Parameter(self.project.weight.detach() @ projection.T)

    def to_bytes(self) -> bytes:
        """The weights as safetensors, which contain no code."""
        return save(self.state_dict())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Rebuild a head of the size that was saved."""
        weights = load(data)
        hidden_width, input_width = weights["project.weight"].shape
        head = cls(input_width, hidden_width, len(weights["output.bias"]) - 2)
        head.load_state_dict(weights)
        return head


def make_gazetteer_features(matches: SpanTable, token_count: int, label_count: int) -> NDArray:
    """For each token, a flag for each matching list, and one if a match continues into it."""
    features = np.zeros((token_count, label_count + 1), dtype=np.float32)
    token, match = matches.expand_tokens()
    features[token, matches.label[match]] = 1
    features[token, -1] = token > matches.start[match]
    return features
