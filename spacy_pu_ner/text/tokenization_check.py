"""Detects Docs that were tokenised quite differently from a model's training text."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from math import sqrt
from typing import Any, Self

from catalogue import RegistryError
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import load_model_from_config

from ..errors import InputError
from .tokenizer import TOKENIZER_NAME

MAX_DISAGREEMENT = 0.12
_MIN_DIFFERENCES = 20
# Tokens are counted in both tokenizations. The check stops after this many.
_SAMPLE_TOKENS = 4_000


def get_sample_text(doc: Doc) -> str:
    """The text of as many of the first tokens as the check reads."""
    return doc[: _SAMPLE_TOKENS // 2].text[: 10 * _SAMPLE_TOKENS]


def count_token_differences(doc: Doc, tokenize: Callable[[str], Doc]) -> tuple[int, int]:
    """Compare the first tokens of `doc` with what `tokenize` gives for their text.

    RETURNS (tuple[int, int]): The number of tokens that only one tokenization has, and the number
        in both together, without white space. Their ratio is 1 − F1.
    """
    text = get_sample_text(doc)
    actual, expected = (
        {(t.idx, len(t)) for t in tokens if not t.is_space and t.idx < len(text)}
        for tokens in (doc[: _SAMPLE_TOKENS // 2], tokenize(text))
    )
    return len(actual ^ expected), len(actual) + len(expected)


class TokenizationCheck:
    """Tokenises the first Docs again as in training, since a sourced component sees only Docs."""

    def __init__(self, lang: str, tokenizer_config: Mapping[str, Any]) -> None:
        """
        lang (str): The language of the training pipeline.
        tokenizer_config (Mapping[str, Any]): Its `[nlp.tokenizer]` block.
        """
        self.lang, self.tokenizer_config = lang, dict(tokenizer_config)
        self.is_complete = False
        self._tokenizers: list[Callable[[str], Doc]] = []
        self._difference_count = self._token_count = 0

    @classmethod
    def from_training(cls, nlp: Language, docs: Iterable[Doc]) -> Self | None:
        """The check for the tokenizer of `nlp`, or None if its config does not reproduce `docs`."""
        trial = cls(nlp.lang or "xx", _get_tokenizer_config(nlp))
        try:
            trial.check_docs(docs, "")
        except ValueError:  # a tokenizer that was assigned, or a segmenter that needs its data
            return None
        return cls(trial.lang, trial.tokenizer_config)

    def is_configured_in(self, nlp: Language) -> bool:
        """Whether `nlp` has the language and the tokenizer settings of training."""
        return nlp.lang == self.lang and _get_tokenizer_config(nlp) == self.tokenizer_config

    def check_docs(self, docs: Iterable[Doc], component_name: str) -> None:
        """Raise an InputError if the disagreement so far significantly exceeds the maximum."""
        for doc in docs:
            tokenizers = self._tokenizers = self._tokenizers or self._build_tokenizers()
            if self._token_count >= _SAMPLE_TOKENS or not tokenizers:
                self.is_complete, self._tokenizers = True, []
                return
            differences, tokens = min(count_token_differences(doc, each) for each in tokenizers)
            differences, tokens = differences + self._difference_count, tokens + self._token_count
            allowed = MAX_DISAGREEMENT * tokens
            if differences > max(_MIN_DIFFERENCES, allowed + 3 * sqrt(allowed)):
                raise InputError(
                    f"{component_name} was trained on {self.lang!r} text split by "
                    f"{self.tokenizer_config['@tokenizers']}, and {differences / tokens:.0%} of "
                    "this pipeline's tokens differ. Use the same tokenizer in both pipelines."
                )
            self._difference_count, self._token_count = differences, tokens

    def __reduce__(self) -> tuple[type, tuple[str, dict[str, Any]]]:
        # A tokenizer's vocabulary holds the words of the checked Docs.
        return type(self), (self.lang, self.tokenizer_config)

    def _build_tokenizers(self) -> list[Callable[[str], Doc]]:
        """The tokenizer of training and, if it extends spaCy's for the language, that one too."""
        blocks: list[dict[str, Any]] = [{"tokenizer": self.tokenizer_config}]
        # Korean syllables do not extend the morphemes of spaCy's tokenizer.
        if self.tokenizer_config["@tokenizers"] == TOKENIZER_NAME and self.lang != "ko":
            blocks.append({})
        try:
            return [_load_tokenizer(json.dumps({"lang": self.lang, **block})) for block in blocks]
        except ImportError, RegistryError:  # not installed here, so there is nothing to compare
            return []


def _get_tokenizer_config(nlp: Language) -> dict[str, Any]:
    return dict(nlp.config.interpolate()["nlp"]["tokenizer"])


@lru_cache(maxsize=4)
def _load_tokenizer(nlp_block: str) -> Callable[[str], Doc]:
    """The tokenizer of a config's `nlp` block, given as JSON. Building one is slow."""
    config: Any = {"nlp": json.loads(nlp_block)}
    return load_model_from_config(config, auto_fill=True).tokenizer
