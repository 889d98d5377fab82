"""The tagger of Peng et al. (2019): a BiLSTM token classifier for each label."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import srsly
import torch
from numpy.typing import NDArray
from safetensors.torch import load, save
from spacy.strings import get_string_id
from spacy.util import registry
from thinc.api import ArgsKwargs, Model, PyTorchWrapper_v3, get_torch_default_device
from torch import Tensor, nn

from ...models.losses import BEGIN
from ...models.tagger import TaggerInput
from ...models.vectors import WordVectors, load_vectors
from ...text.arrays import factorize_values
from ...text.casing import get_letter_case
from ...text.privacy import find_savable_tokens
from ...text.tokens import TokenTable
from .classifier import Features, TokenClassifier, build_layout, encode_characters

NAME = "bilstm_tagger"
_SATURATED_LOGIT = 20.0


@registry.architectures("spacy_pu_ner.BiLSTMTagger.v1")
def build_bilstm_tagger_v1(
    lang: str,
    vectors: str | None,
    vector_width: int,
    hidden_width: int,
    dropout: float,
    case_scale: float = 1.0,
) -> Model:
    """Build the paper's tagger, which fine-tunes the vectors that `find_savable_tokens` allows.

    lang (str): The language, whose default encoder is used if there are no `vectors`.
    vectors (str | None): A spaCy pipeline with vectors, or a Hugging Face model to derive them
        from. It is read only at initialisation.
    vector_width (int): The maximum width of the vectors. Wider ones are reduced by PCA.
    hidden_width (int): The width of each direction of the LSTM.
    dropout (float): The fraction of the LSTM's input that is dropped in training.
    case_scale (float): The value of an active case feature. The vectors' elements are about 1.
    RETURNS (Model[TaggerInput, Floats2d]): Outputs the logits of `join_logits`.
    """
    model: Model = PyTorchWrapper_v3(
        nn.Identity(),
        convert_inputs=_convert_inputs,
        serialize_model=Classifiers.to_bytes,
        deserialize_model=_deserialize_classifiers,
    )
    load_pretrained = partial(load_vectors, lang, vectors, vector_width)
    model.name = NAME
    model.init = partial(_initialize, load_pretrained, hidden_width, dropout, case_scale)
    return model


class Classifiers(nn.Module):
    """One classifier for each label. They share nothing but the pretrained vectors."""

    def __init__(
        self,
        vectors: WordVectors,
        keys: list[int],
        label_count: int,
        width: int,
        dropout: float,
        case_scale: float = 1.0,
    ) -> None:
        """
        vectors (WordVectors): The pretrained vectors.
        keys (list[int]): Hashes of the words whose vectors are fine-tuned.
        label_count (int): The number of classifiers.
        width (int): The width of each direction of the LSTM.
        dropout (float): The fraction of the LSTM's input that is dropped in training.
        case_scale (float): The value of an active case feature.
        """
        super().__init__()
        self.vectors = vectors
        self.settings = keys, label_count, width, dropout, case_scale
        self.rows = {key: row for row, key in enumerate(keys, 1)}
        self.by_label = nn.ModuleList(
            TokenClassifier(len(keys) + 1, vectors.width, width, dropout, case_scale)
            for _ in range(label_count)
        )

    def extract_features(self, tokens: TokenTable) -> Features:
        """Extract the context-independent features of `tokens`."""
        distinct = list(dict.fromkeys(tokens.text))
        fields = (
            encode_characters(distinct),
            self.vectors(distinct) * self.vectors.width**0.5,
            [self.rows.get(_hash_word(word), 0) for word in distinct],
            [get_letter_case(word) for word in distinct],
            factorize_values(tokens.text),
        )
        device = next(self.parameters()).device
        return Features(*(torch.as_tensor(field, device=device) for field in fields))

    def compute_logits(self, features: Features, is_sentence_start: NDArray) -> Tensor:
        """Compute each classifier's logits, shape (tokens, labels)."""
        layout = build_layout(is_sentence_start, features.row.device)
        return torch.stack([classifier(features, layout) for classifier in self.by_label], dim=1)

    def forward(self, tokens: TokenTable) -> Tensor:
        """Compute the tagger's logits, shape (tokens, 2 + labels)."""
        by_label = self.compute_logits(self.extract_features(tokens), tokens.is_sentence_start)
        logits = join_logits(by_label)
        # Otherwise a document's first logit would depend on the previous document of the batch.
        logits[tokens.is_passage_start, BEGIN] = _SATURATED_LOGIT
        return logits

    def to_bytes(self) -> bytes:
        """Serialise the vectors, settings and weights, without pickle."""
        # On a GPU the LSTM's weights share one buffer, which safetensors refuses.
        weights = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        return srsly.msgpack_dumps([self.vectors.to_bytes(), self.settings, save(weights)])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Deserialise the output of `to_bytes`."""
        vectors, settings, weights = srsly.msgpack_loads(data)
        classifiers = cls(WordVectors.from_bytes(vectors), *settings)
        classifiers.load_state_dict(load(weights))
        return classifiers


def join_logits(by_label: Tensor) -> Tensor:
    """Express the paper's label inference as the logits that `decode` reads.

    A token takes the label with the highest logit, and a mention begins where the label changes.
    """
    entity, label = by_label.max(dim=1)
    begins = torch.where(label != label.roll(1), _SATURATED_LOGIT, -_SATURATED_LOGIT)
    return torch.column_stack([entity, begins, by_label])


def get_classifiers(model: Model) -> Classifiers:
    """Return the network of an initialised tagger."""
    return model.shims[0]._model


def _initialize(
    load_pretrained: Callable[[], WordVectors],
    width: int,
    dropout: float,
    case_scale: float,
    model: Model,
    X: TaggerInput,
    Y: Any = None,
) -> None:
    previous = get_classifiers(model)
    vectors = previous.vectors if isinstance(previous, Classifiers) else load_pretrained()
    words = set(X.tokens.text[find_savable_tokens(X.tokens)])
    keys, label_count = sorted(set(map(_hash_word, words))), X.gazetteer_features.shape[1] - 1
    classifiers = Classifiers(vectors, keys, label_count, width, dropout, case_scale)
    model.shims[0]._model = classifiers.to(get_torch_default_device())


def _hash_word(word: str) -> int:
    return get_string_id(word.lower())


def _convert_inputs(model: Model, X: TaggerInput, is_train: bool) -> tuple[ArgsKwargs, Callable]:
    return ArgsKwargs((X.tokens,), {}), lambda d_tokens: X


def _deserialize_classifiers(_: nn.Module, data: bytes, device: torch.device) -> Classifiers:
    return Classifiers.from_bytes(data).to(device)
