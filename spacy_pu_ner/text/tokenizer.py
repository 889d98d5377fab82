"""`spacy_pu_ner.Tokenizer.v1`: the language's tokenizer, also split at glued punctuation."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import IS_ALPHA, LEMMA, MORPH, NORM, ORTH, POS, SPACY, TAG
from spacy.lang.tokenizer_exceptions import emoticons
from spacy.language import Language
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc, Token
from spacy.util import (
    compile_infix_regex,
    compile_suffix_regex,
    get_lang_class,
    get_words_and_spaces,
    registry,
)
from spacy.vocab import Vocab

from .glued_punctuation import has_ambiguous_period, is_sentence_final, split_at_punctuation
from .lexemes import replace_attribute_getters
from .normalization import replace_surrogates

TOKENIZER_NAME = "spacy_pu_ner.Tokenizer.v1"
_MAX_CACHE_SIZE = 600_000
# In a short text few strings follow a special case, and filling the cache would cost more.
_MAX_SHORT_TEXT_LENGTH = 300
# spaCy's affix rules take quadratic time in the length of a string without white space.
_MAX_PUNCTUATION_RUN = 32
_LONG_STRING = re.compile(rf"\S{{{_MAX_PUNCTUATION_RUN + 1},}}")
_LONG_STRING_PART = re.compile(r".{1,400}\Z|.{1,400}(?<=\W)|.{400}")
_PUNCTUATION_RUN = re.compile(rf"[\W_]{{{_MAX_PUNCTUATION_RUN}}}(?=[\W_])")
# Sudachi accepts 49,149 bytes, and its normalisation can turn a character into 33 bytes.
_SEGMENTER_PART = re.compile(
    r".{1,1900}\Z|.{1,1900}(?<=[\n。！？])(?=\S)|.{1,1900}(?<=\W)(?=\S)|.{1900}", re.DOTALL
)
# Korean particles attach to names. Syllable tokens expose the boundary without MeCab.
_HANGUL_BOUNDARY = r"(?<=[\uac00-\ud7af])(?=.)|(?<=.)(?=[\uac00-\ud7af\u1100-\u115f])"
# As special cases, these would take the "8" of "(caspase 8)" and the "D" of "vitamin:D".
_AMBIGUOUS_EMOTICONS = frozenset(text for text in emoticons if re.search("[A-Za-z0-9]", text))


@registry.tokenizers(TOKENIZER_NAME)
def create_tokenizer_v1() -> Callable[[Language], Callable[[str], Doc]]:
    """Create the factory of a tokenizer that extends the default one of the pipeline's language."""
    return _build_tokenizer


def _build_tokenizer(nlp: Language) -> Callable[[str], Doc]:
    replace_attribute_getters(nlp.vocab)
    config = nlp.default_config["nlp"]["tokenizer"]
    if config["@tokenizers"] != "spacy.Tokenizer.v1" and nlp.lang != "ko":
        return SegmenterTokenizer(registry.resolve({"base": config})["base"](nlp))
    defaults = nlp.Defaults
    base = registry.tokenizers.get("spacy.Tokenizer.v1")()(nlp)
    if nlp.lang == "ko":
        infixes = compile_infix_regex([*(defaults.infixes or ()), _HANGUL_BOUNDARY])
        base.infix_finditer = infixes.finditer
    vocab, rules, *arguments = base.__reduce__()[1]
    rules = {text: rule for text, rule in rules.items() if text not in _AMBIGUOUS_EMOTICONS}
    return RuleTokenizer(vocab, rules, *arguments)


class RuleTokenizer(Tokenizer):
    """spaCy's rule-based tokenizer, with its settings and its saved format, and finer splits."""

    def __init__(self, vocab: Vocab, *arguments: Any) -> None:
        self._builtin_suffix_search, self._builtin_infix_finditer = _get_builtin_rules(vocab)
        super().__init__(vocab, *arguments, max_cache_size=_MAX_CACHE_SIZE)
        self._splitter = _TokenSplitter([ORTH, SPACY, NORM])
        self._seen_strings: set[str] = set()

    def __call__(self, text: str) -> Doc:
        """Tokenise `text`. Lone surrogates become U+FFFD, since spaCy cannot store them."""
        tokenize = super().__call__
        text = replace_surrogates(text)
        strings = set(filterfalse(self._seen_strings.__contains__, text.split()))
        long_strings = {string for string in strings if len(string) > _MAX_PUNCTUATION_RUN}
        if strings and len(text) > _MAX_SHORT_TEXT_LENGTH:
            self._fill_cache(strings - long_strings)
        if long_strings:
            doc = self._splitter.concatenate_docs(list(map(tokenize, _split_long_strings(text))))
        else:
            doc = tokenize(text)
        return self._splitter.split_tokens(doc, tokenize, self.rules)

    def find_suffix(self, string: str) -> int:
        """The length of the suffix to split off `string`."""
        if _is_plain_word(string) and self.suffix_search == self._builtin_suffix_search:
            return 0
        return super().find_suffix(string)

    def find_infix(self, string: str) -> Any:
        """The matches of the infixes in `string`."""
        if _is_plain_word(string) and self.infix_finditer == self._builtin_infix_finditer:
            return []
        return super().find_infix(string)

    def _fill_cache(self, strings: set[str]) -> None:
        """Tokenise new `strings` in advance, so that spaCy caches them. It caches nothing in a text
        after the first special case, and a line break is one."""
        if len(self._seen_strings) >= _MAX_CACHE_SIZE or self.vocab.in_memory_zone:
            return
        self._seen_strings |= strings
        rules = self.rules
        strings = strings.difference(rules)
        # A word with at most one final punctuation mark hides no special case, so one call serves.
        words = {
            string for string in strings if (stem := string[:-1]).isalnum() and stem not in rules
        }
        for text in filter(None, [" ".join(words), *(strings - words)]):
            super().__call__(text)


class SegmenterTokenizer:
    """Wraps a word segmenter, such as that of Chinese or Japanese, and keeps the exact text."""

    def __init__(self, base: Any) -> None:
        """base (Any): The language's default tokenizer."""
        self.base, self.vocab = base, base.vocab
        self._splitter = _TokenSplitter([ORTH, SPACY, NORM, TAG, POS, LEMMA, MORPH])

    def __call__(self, text: str) -> Doc:
        """Tokenise `text`. Lone surrogates become U+FFFD, since spaCy cannot store them."""
        parts = _SEGMENTER_PART.findall(replace_surrogates(text))
        doc = self._splitter.concatenate_docs(
            list(map(self._segment_text, parts)) or [Doc(self.vocab)]
        )
        return self._splitter.split_tokens(doc, self._segment_text, {})

    def pipe(self, texts: Iterable[str], batch_size: int = 1000) -> Iterator[Doc]:
        """Tokenise a stream of texts."""
        return map(self, texts)

    def to_bytes(self, **options: Any) -> bytes:
        return self.base.to_bytes(**options)

    def from_bytes(self, data: bytes, **options: Any) -> Self:
        self.base.from_bytes(data, **options)
        return self

    def to_disk(self, path: str | Path, **options: Any) -> None:
        self.base.to_disk(path, **options)

    def from_disk(self, path: str | Path, **options: Any) -> Self:
        self.base.from_disk(path, **options)
        return self

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return type(self), (self.base,)

    def _segment_text(self, text: str) -> Doc:
        doc = self.base(text)
        if doc.text == text:
            return doc
        words = [word for token in doc for word in token.text.split()]
        return Doc(self.vocab, *get_words_and_spaces(words, text))


class _TokenSplitter:
    """Rebuilds Docs from arrays, in linear time. Retokenising costs a pass over a Doc per split."""

    def __init__(self, attributes: list[Any]) -> None:
        """attributes (list[Any]): The token attributes to keep, starting with ORTH and SPACY."""
        self._attributes = attributes
        self._plain_orths: set[int] = set()  # the tokens that no context splits

    def concatenate_docs(self, docs: list[Doc]) -> Doc:
        """One Doc with the tokens of all."""
        if len(docs) == 1:
            return docs[0]
        return self._create_doc(docs[0], [doc.to_array(self._attributes) for doc in docs])

    def split_tokens(self, doc: Doc, tokenize: Callable[[str], Doc], special_cases: dict) -> Doc:
        """Split the tokens with glued punctuation, and apply `tokenize` to their parts."""
        if not (candidates := self._select_candidates(doc)):
            return doc
        splits = {
            index: parts
            for index, orth in enumerate(doc.to_array(ORTH).tolist())
            if orth in candidates and len(parts := _split_token(doc[index], special_cases)) > 1
        }
        if not splits:
            return doc
        rows, blocks, start = doc.to_array(self._attributes), [], 0
        for index, parts in splits.items():
            blocks += [rows[start:index], *(tokenize(p).to_array(self._attributes) for p in parts)]
            blocks[-1][-1, 1], start = rows[index, 1], index + 1
        return self._create_doc(doc, [*blocks, rows[start:]])

    def _select_candidates(self, doc: Doc) -> set[int]:
        if len(self._plain_orths) > _MAX_CACHE_SIZE:
            self._plain_orths = set()
        candidates: set[int] = set()
        orths, is_alpha = doc.to_array([ORTH, IS_ALPHA]).T
        for orth in filterfalse(self._plain_orths.__contains__, orths[is_alpha == 0].tolist()):
            text = doc.vocab.strings[orth]
            may_split = len(split_at_punctuation(text, doc.lang_)) > 1 or has_ambiguous_period(text)
            (candidates if may_split else self._plain_orths).add(orth)
        return candidates

    def _create_doc(self, source: Doc, blocks: list[NDArray]) -> Doc:
        rows: Any = np.concatenate(blocks)
        doc = Doc(source.vocab, rows[:, 0].tolist(), rows[:, 1].astype(bool).tolist())
        return doc.from_array(self._attributes[2:], rows[:, 2:])


def _get_builtin_rules(vocab: Vocab) -> tuple[Callable | None, Callable | None]:
    """The suffix and infix rules of a language that spaCy defines. They are slow, and none of
    them splits a plain word."""
    defaults = get_lang_class(vocab.lang or "xx").Defaults
    if not defaults.__module__.startswith("spacy."):
        return None, None
    # `re` caches patterns, so these methods equal those of a tokenizer that has the same rules.
    return (
        compile_suffix_regex(defaults.suffixes or ()).search,
        compile_infix_regex(defaults.infixes or ()).finditer,
    )


def _is_plain_word(string: str) -> bool:
    """Whether `string` has only letters, all before the Unicode blocks of symbols and CJK."""
    return string.isalpha() and (string.isascii() or max(string) < "\u2000")


def _split_token(token: Token, special_cases: dict) -> list[str]:
    text = token.text
    if has_ambiguous_period(text) and len(split_at_punctuation(text, token.lang_)) == 1:
        return [text[:-1], "."] if is_sentence_final(token) else [text]
    is_address = (token.like_url or token.like_email) and set(text).isdisjoint('<>"|[]')
    if is_address or text in special_cases:
        return [text]
    parts = split_at_punctuation(text, token.lang_)
    return [
        piece
        for part in parts
        for piece in ((part[:-1], ".") if has_ambiguous_period(part) else (part,))
    ]


def _split_long_strings(text: str) -> list[str]:
    """Split `text` inside the strings that are too long for spaCy's affix rules."""
    offsets = {0, len(text)}
    for string in _LONG_STRING.finditer(text):
        for pattern in (_LONG_STRING_PART, _PUNCTUATION_RUN):
            offsets.update(
                part.end()
                for part in pattern.finditer(text, *string.span())
                if part.end() < string.end()
            )
    return [text[start:end] for start, end in pairwise(sorted(offsets))]
