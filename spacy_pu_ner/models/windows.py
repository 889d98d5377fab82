"""Run a transformer over text of any length, and pool its wordpieces into tokens."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ..errors import InputError
from ..text.tokens import TokenTable, split_into_chunks
from .threads import map_in_threads

# Small batches fit in the CPU cache, whereas a GPU needs large ones for throughput.
_CPU_BATCH_PIECES, _GPU_BATCH_PIECES = 1_024, 32_768


class Window(NamedTuple):
    """One input sequence of the transformer, and the tokens that it covers."""

    piece_ids: list[int]
    first_token: int
    token_starts: NDArray  # indices into piece_ids
    token_ends: NDArray


def encode_tokens(
    tokens: TokenTable,
    tokenizer: Any,
    transformer: Any,
    *,
    layers: Sequence[int],
    window_size: int,
    pad_multiple: int | None = None,
) -> torch.Tensor:
    """Mean-pool each token's wordpieces in each of `layers`, and concatenate the results.

    tokens (TokenTable): Whole passages.
    tokenizer (Any): A fast Hugging Face tokenizer, with padding and truncation disabled.
    transformer (Any): Its model.
    layers (Sequence[int]): The layers to read, counted from 1.
    window_size (int): The maximum number of wordpieces in one input sequence.
    pad_multiple (int | None): Pad each window to a multiple of this length, whatever else is in
        its batch. With None, pad it to the longest window in its batch.
    RETURNS (torch.Tensor): Shape (tokens, layers × hidden size), in the transformer's dtype.
    """
    device, width = transformer.device, len(layers) * transformer.config.hidden_size
    vectors = torch.zeros(len(tokens), width, dtype=transformer.dtype, device=device)

    def get_padded_length(window: Window) -> int | None:
        length = len(window.piece_ids)
        return pad_multiple and max(length, min(length + -length % pad_multiple, window_size))

    def encode_batch(batch: list[Window]) -> None:
        length = get_padded_length(batch[-1]) or len(batch[-1].piece_ids)
        input_ids = np.full((len(batch), length), tokenizer.pad_token_id or 0)
        for row, window in zip(input_ids, batch, strict=True):
            row[: len(window.piece_ids)] = window.piece_ids
        positions = np.arange(length)
        attention_mask = positions < np.array([[len(window.piece_ids)] for window in batch])
        with torch.no_grad():
            states = transformer(
                input_ids=torch.as_tensor(input_ids, device=device),
                attention_mask=torch.as_tensor(attention_mask, device=device).long(),
                output_hidden_states=True,
            ).hidden_states
        selected = torch.cat([states[layer] for layer in layers], dim=-1)
        for state, (_, first_token, starts, ends) in zip(selected, batch, strict=True):
            piece_mask = (starts[:, None] <= positions) & (positions < ends[:, None])
            pooling = torch.as_tensor(piece_mask / piece_mask.sum(1, keepdims=True).clip(1))
            vectors[first_token : first_token + len(starts)] = pooling.to(state) @ state

    windows = _split_into_windows(tokens, tokenizer.backend_tokenizer, window_size)
    if device.type == "cpu":
        batches = list(_batch_windows(windows, _CPU_BATCH_PIECES, get_padded_length))
        map_in_threads(encode_batch, batches[::-1])  # Longest first, so that no worker ends late.
    else:
        for batch in _batch_windows(windows, _GPU_BATCH_PIECES, get_padded_length):
            encode_batch(batch)
    if not vectors.sum(dtype=torch.float32).isfinite():
        raise InputError("The encoder outputs NaN or infinite vectors. Its weights may be corrupt.")
    return vectors


def _batch_windows(
    windows: Iterable[Window], limit: int, get_key: Callable[[Window], int | None]
) -> Iterator[list[Window]]:
    """Group windows by ascending length into batches of one key and at most `limit` wordpieces."""
    ordered = sorted(windows, key=lambda window: len(window.piece_ids))
    for _, members in groupby(ordered, get_key):
        group = list(members)
        sizes = np.cumsum([len(window.piece_ids) for window in group])
        yield from (group[first:last] for first, last in split_into_chunks(sizes, limit))


def _split_into_windows(tokens: TokenTable, tokenizer: Tokenizer, size: int) -> Iterator[Window]:
    passages, is_sentence_start = tokens.get_passages(), tokens.is_sentence_start
    reconstructed = [tokens[passage].reconstruct_text() for passage in passages]
    encodings = tokenizer.encode_batch([text for text, _, _ in reconstructed])
    for index, passage in enumerate(passages):
        (_, char_starts, char_ends), encoding = reconstructed[index], encodings[index]
        ids, content = encoding.ids, np.flatnonzero(np.array(encoding.special_tokens_mask) == 0)
        if not len(content):
            continue
        body = slice(content[0], content[-1] + 1)
        prefix, pieces, suffix = ids[: body.start], ids[body], ids[body.stop :]
        offsets = np.array(encoding.offsets[body])
        starts = np.searchsorted(offsets[:, 1], char_starts, side="right")
        ends = np.maximum(np.searchsorted(offsets[:, 0], char_ends), starts)
        for first, last in split_into_chunks(ends, size, is_sentence_start[passage]):
            # Only a single token with more than `size` wordpieces is truncated.
            start, stop = starts[first], min(ends[last - 1], starts[first] + size)
            shift = len(prefix) - start
            yield Window(
                prefix + pieces[start:stop] + suffix,
                passage.start + first,
                starts[first:last] + shift,
                np.minimum(ends[first:last], stop) + shift,
            )
