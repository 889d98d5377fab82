"""Seed names from the pattern "Capitalised Words, role" (Teixeira et al. 2011, section 3.1)."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import dropwhile, takewhile

from spacy.tokens import Doc

from ...gazetteer.matcher import MAX_TERM_LENGTH, TermMatcher
from ...text.casing import is_all_caps, is_capitalized
from ...text.normalization import normalize_term
from ...text.tokens import TokenTable

# The lower-case words that occur inside people's names.
_PARTICLE = re.compile("[ae]l|bin|d[aeiou]|d[ao]s|de[lnr]|della|l[ae]|v[ao]n")
_MAX_EMPLOYER_LENGTH = 5
# A word can be a title if its lower-case form is at least this fraction of the corpus.
_MIN_LOWERCASE_RATE = 5e-7
# The tokens before a role in which to look for the name.
_WINDOW_SIZE = 20

# Each word of a name, with the space before it if it has one.
type Name = tuple[str, ...]


def mine_names(docs: Iterable[Doc], roles: Iterable[str], min_count: int) -> dict[str, int]:
    """Collect the names of two or more words that a comma and a role follow.

    docs (Iterable[Doc]): The corpus, which is streamed.
    roles (Iterable[str]): The roles, each of one or more words and in any case.
    min_count (int): How often a name must occur in the pattern.
    RETURNS (dict[str, int]): How often each does, the most frequent first.
    """
    roles = list(roles)
    matcher, titles = TermMatcher({"ROLE": roles}, case="ignore"), set(map(normalize_term, roles))
    token_counts: Counter[str] = Counter()
    runs: Counter[Name] = Counter()
    for doc in docs:
        token_counts.update(token.text for token in doc)
        runs.update(_find_name_before(doc, match.start) for match in matcher(doc))
    min_lowercase_count = token_counts.total() * _MIN_LOWERCASE_RATE

    def can_be_title(word: str) -> bool:
        return (
            normalize_term(word) in titles
            or token_counts[word.strip().lower()] >= min_lowercase_count
        )

    names: Counter[str] = Counter()
    for run, count in runs.items():
        # Such leading words are a title, an institution or a first name.
        name = list(dropwhile(can_be_title, run))
        if len(name) == 1 and len(run) > 1 and normalize_term(run[-2]) not in titles:
            first = run[-2].strip()
            name = list(run[-2:]) if token_counts[first] > token_counts[first.lower()] else []
        names["".join(name).strip()] += count
    return {
        name: count
        for name, count in names.most_common()
        if count >= min_count and " " in name and len(name) <= MAX_TERM_LENGTH
    }


def _find_name_before(doc: Doc, role: int) -> Name:
    """The capitalised words before the comma that precedes a role, if one does."""
    tokens = TokenTable.from_docs([doc[max(0, role - _WINDOW_SIZE) : role + 1]])  # type: ignore[list-item]
    text, last = tokens.text, len(tokens) - 3
    if last < 0 or text[-2] != "," or not is_capitalized(text[last]):
        return ()

    def is_name_part(index: int) -> bool:
        is_hyphen = text[index] == "-" and not tokens.follows_space[index]
        return not tokens.is_line_start[index + 1] and (is_hyphen or _may_be_in_name(text[index]))

    start = min(takewhile(is_name_part, range(last, -1, -1)), default=last + 1)
    run = dropwhile(
        lambda index: tokens.is_stop[index] or not is_capitalized(text[index]),
        range(start, last + 1),
    )
    return tuple(" " * int(tokens.follows_space[index]) + text[index] for index in run)


def _may_be_in_name(word: str) -> bool:
    """A short acronym is an employer's. Longer ones are names in capitals, and "J.R." initials."""
    is_employer = is_all_caps(word) and len(word) <= _MAX_EMPLOYER_LENGTH and "." not in word
    return (is_capitalized(word) and not is_employer) or bool(_PARTICLE.fullmatch(word))
