"""Mention-replacement augmentation."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..text.spans import SpanTable
from ..text.tokens import TokenTable


def replace_mentions(
    tokens: TokenTable, mentions: SpanTable, source_tokens: TokenTable, replacements: SpanTable
) -> tuple[TokenTable, SpanTable, NDArray]:
    """Replace each of `mentions` in `tokens` by that row of `replacements` in `source_tokens`.

    RETURNS (tuple): The new tokens, the replacements among them, and each new token's index in
        the table that it was copied from.
    """
    counts = (~mentions.get_token_mask(len(tokens))).astype(np.int64)
    counts[mentions.start] = replacements.length
    indices = np.arange(len(tokens)).repeat(counts)
    start = (counts.cumsum() - counts)[mentions.start]
    spans = replace(replacements, start=start, end=start + replacements.length)
    result, inserted = tokens[indices], spans.expand_tokens()[0]
    indices[inserted] = source = replacements.expand_tokens()[0]
    result.text[inserted] = source_tokens.text[source]
    result.is_stop[inserted] = source_tokens.is_stop[source]
    # The first token of a replacement keeps the white space of the mention that it replaces.
    inner = np.setdiff1d(inserted, start)
    result.follows_space[inner] = source_tokens.follows_space[indices[inner]]
    result.is_line_start[inner] = result.is_passage_start[inner] = False
    return result, spans, indices
