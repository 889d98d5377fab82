"""Int8 matrix products for a frozen transformer on an x86 CPU.

A few input channels of a pretrained transformer are far larger than the rest, and would take most
of the int8 range. So each channel is centred, and part of its scale is moved into the weights, as
in SmoothQuant (Xiao et al. 2023, https://arxiv.org/abs/2211.10438). Each wordpiece then gets its
own range, so that its output does not depend on the other wordpieces in the batch.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .threads import limit_torch_threads

# The large channels are a property of the weights, so any text in any language reveals them.
_CALIBRATION_TEXT = (
    "In 1998, Maria Keller (42) left Oslo for the U.S. and joined Acme Corp., where she studied "
    'how insulin acts on cells.\nIt didn\'t work, but they said: "We will try again next year!"'
)
_SMOOTHING_EXPONENT = 0.3
# AVX2 adds pairs of products in int16, which saturates unless 2 × 255 × 64 is the maximum.
_MAX_INPUT, _MAX_WEIGHT = 255, 64
# In narrower layers, quantising the input takes as long as it saves.
_MIN_INPUT_WIDTH = 256
_MAX_RELATIVE_ERROR = 0.2
_EPSILON = 1e-8


class Int8Linear(nn.Module):
    """An approximation of `layer`, calibrated on `sample`, whose rows are inputs to it."""

    @torch.no_grad()
    def __init__(self, layer: nn.Linear, sample: Tensor) -> None:
        super().__init__()
        deviation, mean = torch.std_mean(sample, dim=0, correction=0)
        # A channel that is inactive in `sample` must not be amplified.
        deviation = deviation.clamp(min=deviation.median()) + _EPSILON
        self.weight = layer.weight  # Some architectures read its dtype or shape.
        norms = self.weight.square().sum(0).sqrt() + _EPSILON
        smoothing = (deviation / norms) ** _SMOOTHING_EXPONENT
        self.input_scale, self.input_shift = 1 / smoothing, -mean / smoothing
        self.bias = nn.functional.linear(mean, layer.weight, layer.bias)
        weights = self.weight * smoothing
        self.weight_steps = weights.abs().amax(1) / _MAX_WEIGHT + _EPSILON
        weights.div_(self.weight_steps[:, None]).round_()
        self.weight_sums = weights.sum(1) * self.weight_steps
        self.packed_weights = torch.ops.onednn.qlinear_prepack(weights.to(torch.int8), None)
        self.weight_zero_point = torch.zeros(1, dtype=torch.int64)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = torch.addcmul(self.input_shift, inputs.flatten(end_dim=-2), self.input_scale)
        minimum = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - minimum) / _MAX_INPUT + _EPSILON
        # NumPy casts five times as fast as torch. NaN reaches the output through `step`.
        with np.errstate(invalid="ignore"):
            levels = rows.sub_(minimum).div_(step).round_().numpy().astype(np.uint8)
        outputs = torch.ops.onednn.qlinear_pointwise(
            qx=torch.from_numpy(levels),
            x_scale=1.0,
            x_zero_point=0,
            qw=self.packed_weights,
            w_scale=self.weight_steps,
            w_zero_point=self.weight_zero_point,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        outputs.mul_(step).addcmul_(minimum, self.weight_sums).add_(self.bias)
        return outputs.unflatten(0, inputs.shape[:-1])


@torch.no_grad()
def quantize_network(network: Any, tokenizer: Any, window_size: int) -> nn.Module | None:
    """Copy a float32 `network`, with int8 linear layers. The copy shares all other weights.

    RETURNS (nn.Module | None): None if no layer is wide enough, or if the copy is inaccurate.
    """
    layers = [
        module
        for module in network.modules()
        if type(module) is nn.Linear and module.in_features >= _MIN_INPUT_WIDTH
    ]
    if not layers:
        return None
    ids = tokenizer.backend_tokenizer.encode(_CALIBRATION_TEXT).ids
    input_ids = torch.tensor([[*ids[:-1][: window_size + 1], ids[-1]]])
    # Float rounding depends on the thread count, and must not change the quantised weights.
    with limit_torch_threads():
        with _record_inputs(layers) as samples:
            expected = network(input_ids=input_ids).last_hidden_state[0]
        memo: dict[int, Any] = {id(weights): weights for weights in network.parameters()}
        memo |= {id(layer): Int8Linear(layer, torch.cat(rows)) for layer, rows in samples.items()}
        quantized = deepcopy(network, memo)
        actual = quantized(input_ids=input_ids).last_hidden_state[0]
    error = ((actual - expected) / expected.std(0)).square().mean().sqrt()
    return quantized if error <= _MAX_RELATIVE_ERROR else None


@contextmanager
def _record_inputs(layers: list[nn.Linear]) -> Iterator[dict[nn.Linear, list[Tensor]]]:
    """Record the input rows of each call to `layers`. ALBERT calls a layer several times."""
    samples = defaultdict(list)

    def record_input(layer: nn.Linear, arguments: tuple[Tensor, ...]) -> None:
        samples[layer].append(arguments[0].flatten(end_dim=-2))

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(record_input))
        yield samples
