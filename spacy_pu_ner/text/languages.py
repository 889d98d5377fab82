"""Language codes: validation, identification, and blank pipelines."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice, tee
from typing import Any

from spacy.language import Language
from spacy.util import get_lang_class

from ..errors import InputError
from .normalization import replace_surrogates
from .tokenizer import create_tokenizer_v1

logger = logging.getLogger(__name__)

_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 1_000, 200_000
# A few words score less, for an arbitrary language. Close relatives split the probability of a
# corpus between them, so a majority cannot be required.
_MIN_PROBABILITY = 0.25
# The identifier's codes for varieties that spaCy has under another code.
_SPACY_CODES = {"no": "nb", "wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar", "pcm": "en"}


def create_blank_pipeline(lang: str) -> Language:
    """A pipeline of language `lang` with `spacy_pu_ner.Tokenizer.v1` and no components."""
    try:
        language = get_lang_class(lang)
    except ImportError:
        raise InputError(
            f"spaCy has no language {lang!r}. Give a code such as 'en' or 'es', or 'xx' for any."
        ) from None
    try:
        return language(create_tokenizer=create_tokenizer_v1())
    except ImportError as error:
        raise InputError(f"Cannot tokenise {lang!r}. {' '.join(str(error).split())}") from None


@cache
def check_language(lang: str) -> str:
    """Refuse a language that spaCy does not have, or whose tokenizer is not installed."""
    create_blank_pipeline(lang)
    return lang


def identify_language(texts: Iterable[str]) -> str | None:
    """The spaCy code of the main language of the first 1,000 texts, or "xx" if spaCy has none.

    RETURNS (str | None): None if the texts are too short to tell.
    """
    sample = list(islice(filter(str.strip, texts), _SAMPLE_TEXTS))
    length = _SAMPLE_CHARACTERS // max(len(sample), 1)
    joined = replace_surrogates("\n".join(text[:length] for text in sample))
    if not any(map(str.isalpha, joined)):
        return "xx"
    code, probability = _load_identifier().classify(joined)
    if probability < _MIN_PROBABILITY:
        return None
    try:
        return get_lang_class(_SPACY_CODES.get(code, code)).lang or "xx"
    except ImportError:
        return "xx"


def resolve_language(texts: Iterable[str], lang: str | None) -> tuple[Iterator[str], str]:
    """All of `texts`, which may be a stream, and `lang` or else their identified language."""
    if lang is not None:
        return iter(texts), lang
    texts, sample = tee(texts)
    if lang := identify_language(sample):
        logger.info(f"Language: {lang} (identified from the text; --lang overrides it).")
    else:
        logger.warning("Language: en (assumed, as it cannot be identified; --lang overrides it).")
    return texts, lang or "en"


@cache
def _load_identifier() -> Any:
    # Imported here, as it is only needed when no language is given.
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
