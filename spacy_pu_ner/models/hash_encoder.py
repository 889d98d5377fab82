"""A small encoder that is trained from scratch, so that it needs no pretrained weights."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from spacy.lang.lex_attrs import word_shape
from spacy.strings import hash_string  # type: ignore[attr-defined]
from spacy.util import registry
from thinc.api import (
    HashEmbed,
    Maxout,
    Model,
    chain,
    clone,
    concatenate,
    expand_window,
    list2array,
    residual,
    with_array,
)

from ..text.tokens import TokenTable

_FEATURE_COUNT = 4
_DIGIT = re.compile(r"\d")


@registry.architectures("spacy_pu_ner.HashEncoder.v1")
def build_hash_encoder_v1(width: int, depth: int, rows: int) -> Model:
    """Build an encoder on hashes of each token's lowercase form, prefix, suffix and shape.

    width (int): The width of its vectors.
    depth (int): The number of convolutions, each of which adds one token of context per side.
    rows (int): The number of rows in each embedding table.
    RETURNS (Model[TokenTable, Floats2d]): Outputs a vector for each token.
    """
    tables: list[Model] = [
        HashEmbed(width, rows, column=i, seed=i, dropout=0.0) for i in range(_FEATURE_COUNT)
    ]
    embed: Model = chain(concatenate(*tables), _build_maxout(width, _FEATURE_COUNT))
    convolve: Model = clone(residual(chain(expand_window(1), _build_maxout(width, 3))), depth)
    encoder: Model = chain(
        Model("hash_features", _hash_features, init=_initialize, attrs={"masks_digits": False}),
        with_array(embed),
        with_array(convolve, pad=depth),
        list2array(),
    )
    encoder.set_dim("nO", width)
    return encoder


def mask_digits(text: str) -> str:
    """Replace each digit with 0, so that trained rows cannot confirm a guessed number."""
    return text if text.isalpha() else _DIGIT.sub("0", text)


def _initialize(model: Model, X: Any = None, Y: Any = None) -> None:
    # Loading skips this, so an encoder that release 0.1.0 saved still hashes its digits.
    model.attrs["masks_digits"] = True


def _build_maxout(width: int, input_count: int) -> Model:
    return Maxout(width, input_count * width, dropout=0.0, normalize=True)


def _hash_features(model: Model, tokens: TokenTable, is_train: bool) -> tuple[list, Callable]:
    normalize = mask_digits if model.attrs["masks_digits"] else str
    hashes = {text: _hash_text(normalize(text)) for text in set(tokens.text)}
    features = model.ops.xp.asarray(np.array([hashes[text] for text in tokens.text], np.uint64))
    return [features[passage] for passage in tokens.get_passages()], lambda d_features: tokens


def _hash_text(text: str) -> list[int]:
    lower = text.lower()
    return list(map(hash_string, (lower, lower[:2], lower[-3:], word_shape(text))))
