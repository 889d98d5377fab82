"""The registered functions through which a config reads texts, terms, blocklists and gold."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import load_model_from_config, registry

from ..corpus.sampling import sample_docs
from ..corpus.supervision import Supervision
from ..errors import InputError
from ..gazetteer.matcher import TermMatcher
from ..io.annotations import read_gold
from ..io.gold_formats import GoldSource
from ..io.term_lists import read_blocklist, read_terms
from ..io.texts import read_texts
from ..text.languages import identify_language
from .gazetteer import find_gazetteer

logger = logging.getLogger(__name__)

type BlocklistSource = str | PathLike | Mapping[str, Iterable[str]] | Iterable[str]


@registry.readers("spacy_pu_ner.RawCorpus.v1")
def create_raw_corpus_v1(
    path: Path | None, max_tokens: int, seed: int
) -> Callable[[Language], list[Example]]:
    """Make a reader that samples up to `max_tokens` from the texts at `path`, and caches them."""

    @cache
    def read_examples(nlp: Language) -> list[Example]:
        if path is None:
            raise InputError("No texts were given. Set paths.texts to a file or directory.")
        return sample_examples(nlp, read_texts(path), max_tokens, seed)

    return read_examples


@registry.readers("spacy_pu_ner.NoCorpus.v1")
def create_no_corpus_v1() -> Callable[[Language], list[Example]]:
    """Make the empty dev corpus that `spacy train` requires."""
    return lambda nlp: []


@registry.misc("spacy_pu_ner.Terms.v1")
def load_terms_v1(path: Path | None, encoding: str | None = None) -> dict[str, list[Any]] | None:
    """Read the term lists at `path`, if it is set."""
    return None if path is None else read_terms(path, encoding=encoding)


@registry.misc("spacy_pu_ner.Guidance.v1")
def create_supervision_reader_v1(
    never: Path | None, gold: Path | None
) -> Callable[[Language], Supervision]:
    """Make a reader of the blocklist at `never` and the annotations at `gold`."""
    return partial(read_supervision, never=never, gold=gold)


def read_supervision(
    nlp: Language, never: BlocklistSource | None = None, gold: GoldSource | None = None
) -> Supervision:
    """Combine the gazetteer's terms with a blocklist, which overrides them, and with gold."""
    matcher = get_matcher(nlp)
    blocklist = read_blocklist(() if never is None else never, matcher.labels)
    terms = blocklist.filter_terms(matcher.term_lists) if blocklist else matcher.term_lists
    if gold is None:
        return Supervision(terms, blocklist)
    return Supervision(terms, blocklist, gold=read_gold(gold, matcher.labels, copy_tokenizer(nlp)))


def sample_examples(
    nlp: Language, texts: Iterable[str], max_tokens: int, seed: int
) -> list[Example]:
    """Unannotated examples of the documents that `sample_docs` selects for the gazetteer."""
    docs = sample_docs(texts, copy_tokenizer(nlp), get_matcher(nlp), max_tokens, seed)
    # The configs and project.yml default to English, which is easily overlooked.
    if nlp.lang == "en" and (lang := identify_language(d.text for d in docs)) not in (None, "en"):
        logger.warning(f"The language is set to 'en', but the text is identified as {lang!r}.")
    return [Example(doc, doc.copy()) for doc in docs]


def copy_tokenizer(nlp: Language) -> Callable[[str], Doc]:
    """The tokenizer with a separate vocabulary, since spaCy saves every string in `nlp.vocab`."""
    settings = nlp.config.interpolate()["nlp"]
    blank: Any = load_model_from_config(
        {"nlp": {"lang": nlp.lang, "tokenizer": settings["tokenizer"]}}, auto_fill=True
    )
    tokenizer: Any = nlp.tokenizer
    blank.tokenizer.from_bytes(tokenizer.to_bytes(exclude=["vocab"]))
    return blank.tokenizer


def get_matcher(nlp: Language) -> TermMatcher:
    """The matcher of the pipeline's gazetteer, or an empty one."""
    return gazetteer.matcher if (gazetteer := find_gazetteer(nlp)) else TermMatcher()
