"""Sample the training texts from a stream of any length."""

import heapq
import logging
import random
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from spacy.tokens import Doc

from ..errors import InputError
from ..gazetteer.matcher import TermMatcher

logger = logging.getLogger(__name__)

# A longer document is sampled in parts.
_MAX_PART_LENGTH = 50_000
# An upper bound for most languages, which converts a token budget into characters.
_CHARACTERS_PER_TOKEN = 10
# This many characters are searched for terms, which takes some seconds.
_POOL_LENGTH = 15_000_000
# The unlabelled tokens must represent the corpus, so most are sampled uniformly.
_UNIFORM_FRACTION = 2 / 3

# A text's index in the corpus, and the text.
type Part = tuple[int, str]
type Tokenize = Callable[[str], Doc]


def sample_docs(
    texts: Iterable[str], tokenize: Tokenize, matcher: TermMatcher, max_tokens: int, seed: int
) -> list[Doc]:
    """Stream the texts, and tokenise as many as fit the budget.

    texts (Iterable[str]): The corpus.
    tokenize (Callable[[str], Doc]): The tokenizer.
    matcher (TermMatcher): The terms. Part of the budget goes to those that sampling missed.
    max_tokens (int): The budget. The last text taken may overrun it.
    seed (int): The seed of the sample.
    RETURNS (list[Doc]): In the order of the corpus.
    """
    if max_tokens < 1:
        raise InputError(f"max_tokens must be at least 1, got {max_tokens}.")
    pool_length = max(_POOL_LENGTH, max_tokens * _CHARACTERS_PER_TOKEN)
    pool, part_count = _sample_reservoir(_split_texts(texts), pool_length, seed)
    if not pool:
        raise InputError("The corpus has no text. Give at least a few thousand words of raw text.")
    docs = _fill_budget(pool, tokenize, max_tokens)
    if len(docs) < part_count:
        docs = _add_unseen_terms(docs, pool, tokenize, matcher, max_tokens)
        token_count = sum(map(len, docs.values()))
        logger.info(f"Sampled {len(docs):,} of {part_count:,} texts ({token_count:,} tokens).")
    return [doc for _, doc in sorted(docs.items())]


def split_sample(
    docs: list[Doc], tokenize: Tokenize, matcher: TermMatcher, max_tokens: int, seed: int
) -> tuple[list[Doc], list[Doc]]:
    """Apply `sample_docs` if `docs` exceed `max_tokens`, and also return those that it omits."""
    if sum(map(len, docs)) <= max_tokens:
        return docs, []
    texts = [doc.text for doc in docs]
    sample = sample_docs(texts, tokenize, matcher, max_tokens, seed)
    omitted = set(filter(str.strip, texts)) - {doc.text for doc in sample}
    return sample, [doc for doc, text in zip(docs, texts, strict=True) if text in omitted]


def _split_texts(texts: Iterable[str]) -> Iterator[str]:
    splitter = textwrap.TextWrapper(
        _MAX_PART_LENGTH, expand_tabs=False, replace_whitespace=False, break_on_hyphens=False
    )
    for text in texts:
        if text.strip():
            yield from splitter.wrap(text) if len(text) > _MAX_PART_LENGTH else [text]


def _sample_reservoir(texts: Iterable[str], max_length: int, seed: int) -> tuple[list[Part], int]:
    """A shuffled reservoir sample of about `max_length` characters, and the number of texts."""
    generator = random.Random(seed)
    kept: list[tuple[float, int, str]] = []
    length = count = 0
    for count, text in enumerate(texts, 1):
        heapq.heappush(kept, (generator.random(), count, text))
        length += len(text)
        while length - len(kept[0][2]) >= max_length:
            length -= len(heapq.heappop(kept)[2])
    return [(index, text) for _, index, text in sorted(kept, reverse=True)], count


def _fill_budget(parts: Iterable[Part], tokenize: Tokenize, max_tokens: float) -> dict[int, Doc]:
    """The first parts, until the budget is spent."""
    docs: dict[int, Doc] = {}
    for index, text in parts:
        docs[index] = tokenize(text)
        if (max_tokens := max_tokens - len(docs[index])) <= 0:
            break
    return docs


def _add_unseen_terms(
    sampled: dict[int, Doc], pool: list[Part], tokenize: Tokenize, matcher: TermMatcher, budget: int
) -> dict[int, Doc]:
    """Replace the last of the sampled texts with ones that have terms which the others lack."""
    kept = pool[: round(_UNIFORM_FRACTION * len(sampled))]
    seen = {term for index, _ in kept for term in _find_terms(sampled[index], matcher)}
    term_counts = Counter(label for label, _ in seen)
    candidates = []
    for part in pool[len(kept) :]:
        if new := _find_terms(tokenize(part[1]), matcher) - seen:
            # A term has the highest weight under the label with the fewest terms.
            weight = sum(sorted(1 / (1 + term_counts[label]) for label, _ in new)) / len(part[1])
            candidates.append((-weight, part, new))
    for _, part, new in sorted(candidates):
        if new - seen:
            seen |= new
            kept.append(part)
    return _fill_budget(dict.fromkeys([*kept, *pool]), tokenize, budget)


def _find_terms(doc: Doc, matcher: TermMatcher) -> set[tuple[str, str]]:
    return {(label, doc[start:end].text.casefold()) for start, end, label in matcher(doc)}
