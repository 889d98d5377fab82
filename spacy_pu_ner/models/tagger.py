"""The model of `pu_ner`: an encoder of tokens, and a head on top of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from spacy.util import registry
from thinc.api import Model, PyTorchWrapper_v3, get_torch_default_device
from thinc.types import Floats2d

from ..text.tokens import TokenTable
from .head import Head


class TaggerInput(NamedTuple):
    """Tokens and their gazetteer features (see `make_gazetteer_features`)."""

    tokens: TokenTable
    gazetteer_features: NDArray


@registry.architectures("spacy_pu_ner.Tagger.v1")
def build_tagger_v1(encoder: Model, hidden_width: int) -> Model:
    """Build a tagger. It is sized on initialising, from sample input and output.

    encoder (Model[TokenTable, Floats2d]): Gives a vector for each token.
    hidden_width (int): The width of the head.
    RETURNS (Model[TaggerInput, Floats2d]): For each token, the logits that it is in an entity,
        that it begins one, and of each label.
    """
    head: Model = PyTorchWrapper_v3(
        Head(1, 1, 1), serialize_model=Head.to_bytes, deserialize_model=_deserialize_head
    )
    return Model(
        "pu_tagger",
        _forward,
        init=_initialize,
        layers=[encoder, head],
        refs={"encoder": encoder, "head": head},
        attrs={"hidden_width": hidden_width},
    )


def build_head(model: Model, label_count: int) -> Head:
    """Make an untrained head that fits a tagger's encoder."""
    width = model.get_ref("encoder").get_dim("nO")
    return Head(width, model.attrs["hidden_width"], label_count).to(get_torch_default_device())


def get_head(model: Model) -> Head:
    """The head of a tagger."""
    return model.get_ref("head").shims[0]._model


def set_head(model: Model, head: Head) -> None:
    """Replace the head of a tagger."""
    model.get_ref("head").shims[0]._model = head


def _forward(model: Model, inputs: TaggerInput, is_train: bool) -> tuple[Floats2d, Callable]:
    encoder, head = model.layers
    vectors, backprop_encoder = encoder(inputs.tokens, is_train)
    # Thinc would ask for the gradient of arrays, and flags have none.
    device = get_torch_default_device()
    extras = (
        torch.as_tensor(e, device=device)
        for e in (inputs.gazetteer_features, inputs.tokens.is_line_start)
    )
    logits, backprop_head = head((vectors, *extras), is_train)

    def backprop(d_logits: Floats2d) -> TaggerInput:
        backprop_encoder(backprop_head(d_logits)[0])
        return inputs

    return logits, backprop


def _initialize(model: Model, X: TaggerInput, Y: Any = None) -> None:
    model.get_ref("encoder").initialize(X=X.tokens)
    set_head(model, build_head(model, X.gazetteer_features.shape[1] - 1))


def _deserialize_head(_: Head, data: bytes, device: torch.device) -> Head:
    return Head.from_bytes(data).to(device)
