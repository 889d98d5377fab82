"""Where to split a token that joins a word to punctuation, such as "cisplatin/5-FU" or "B."."""

import re

from spacy.tokens import Token

_SEPARATORS = re.escape(
    '()[]{}<>|/\\=~^`*;,!?"“”„«»‹›…—―•†‡§¶®™©→←↔±、。，；：！？（）【】「」『』《》،؛؟।'
)
_LETTER = r"[^\W\d_]"
_SUPERSCRIPTS = "⁰¹²³⁴-⁹"
_PUNCTUATION = "|".join(
    [
        rf"(?<!\d)[{_SEPARATORS}–]|[{_SEPARATORS}–](?!\d)",  # not in 1/2 or 1,000
        r"(?<=\d)[][(){}<>|]",
        r"(?<!\d):(?![a-zåäö]+\b)|(?<=\d):(?=[A-Z])",  # not in 10:30, or the inflected EU:n
        rf"(?<={_LETTER})\+(?=\w)|(?<=\d)\+(?={_LETTER})",  # not in Na+
        r"(?<=[a-z])&|&(?=[a-z]{2})",  # not in AT&T
        rf"(?<=[^\W\d_{_SUPERSCRIPTS}]{{3}})[{_SUPERSCRIPTS}]+$",  # a footnote, but not m²
        rf"(?<={_LETTER}{{4}})\.(?=\d+$)",  # a citation number
        r"^-(?=[A-Z])",  # a list item
        r"(?<=^[A-Z]\w)['’](?=s$)|(?<=\w{3})['’](?=s$)",
    ]
)
_SPLIT = re.compile(f"({_PUNCTUATION})").split
_SPLIT_WITH_APOSTROPHE = re.compile(f"({_PUNCTUATION}|(?<=\\w)['’](?={_LETTER}))").split
# In these languages an apostrophe separates a name from its suffixes.
_APOSTROPHE_SUFFIX_LANGUAGES = frozenset({"az", "et", "pl", "tr"})
# spaCy keeps the period of an initial or an ordinal number, also at the end of a sentence.
_AMBIGUOUS_PERIOD = re.compile(rf"(?:{_LETTER}|\d+|[^.]*[a-zα-ω\d-][A-Z])\.")


def split_at_punctuation(text: str, lang: str) -> list[str]:
    """The parts of a token's text. There is one part if it has no glued punctuation."""
    if text.isalpha() or not any(map(str.isalnum, text)):
        return [text]
    split = _SPLIT_WITH_APOSTROPHE if lang in _APOSTROPHE_SUFFIX_LANGUAGES else _SPLIT
    return list(filter(None, split(text)))


def has_ambiguous_period(text: str) -> bool:
    """Whether a token's final period may belong either to the token or to the sentence."""
    return _AMBIGUOUS_PERIOD.fullmatch(text) is not None


def is_sentence_final(token: Token) -> bool:
    """Whether the ambiguous period of `token` ends a sentence: "hepatitis B." but not "E. coli"."""
    doc, index = token.doc, token.i + 1
    if index < len(doc) and doc[index].is_space and doc[index].text.count("\n") < 2:
        index += 1
    if index == len(doc) or doc[index].is_space:
        return True
    following = doc[index]
    initial = following.text[0]
    if initial.isupper() and following.is_stop:
        return True
    if not token.text[-2].isupper():
        return token.is_lower and following.is_stop
    if initial.islower() or initial in ",;:-&" or has_ambiguous_period(following.text):
        return False
    if not initial.isupper() or len(token) > 2:
        return True
    # Before a capitalised word it is an initial, unless it completes a lower-case term.
    previous = doc[token.i - 1]
    return token.i > 0 and previous.is_lower and len(previous) > 3 and not previous.is_stop
