"""Expand the abbreviations that a document defines, as "long form (LF)" or "LF (long form)"."""

import re
from collections.abc import Iterable
from functools import partial

_PARENTHESIS = re.compile(r"[(（]\s*([^()（）;,\n]{2,100}?)\s*[)）;,]")
_WORD = re.compile(r"[^\W_]+")
_COMPOUND = re.compile(r"[^\W_]+(?:[-/&.][^\W_]+)*")
_MAX_SHORT_LENGTH = 10
_MAX_LONG_LENGTH = 200


class Definitions:
    """The abbreviations of one document."""

    def __init__(self, text: str, mentions: Iterable[tuple[int, int]]) -> None:
        """Find the definitions in `text`, whose `mentions` are ranges of characters."""
        mention_texts = {end: text[start:end] for start, end in mentions}
        self._long_forms: dict[str, str] = {}
        for match in _PARENTHESIS.finditer(text):
            offset = max(0, match.start() - _MAX_LONG_LENGTH)
            before, inside = text[offset : match.start()].rstrip(), match[1]
            if not (words := before.split()):
                continue
            if _is_short_form(inside):
                word_count = min(len(inside) + 5, 2 * len(inside))
                long_form = _find_long_form(inside, " ".join(words[-word_count:]))
                # A tagged long form needs no matching letters: "myotonic dystrophy (DM)".
                mention = mention_texts.get(offset + len(before), "")
                if len(mention) > len(inside) and mention_texts.get(match.end(1)) == inside:
                    is_initialism = inside.isupper() and _has_initial(mention, inside)
                    long_form = mention if long_form or is_initialism else None
                short_form = inside
            elif _is_short_form(short_form := words[-1]):
                long_form = _find_long_form(short_form, inside) and inside
            else:
                continue
            if (
                long_form
                and len(long_form) > len(short_form)
                and short_form not in long_form.split()
            ):
                self._long_forms.setdefault(short_form, long_form)

    def expand_mention(self, mention: str) -> str:
        """Replace each abbreviation in `mention` by its long form, or drop it if that is there."""
        if not self._long_forms:
            return mention
        mention = self._long_forms.get(mention, mention)
        # The second pass is for long forms that hold an abbreviation themselves.
        for _ in range(2):
            mention = _COMPOUND.sub(partial(self._expand_match, mention), mention)
        return mention

    def _expand_match(self, mention: str, match: re.Match[str]) -> str:
        word = match[0]
        long_forms = self._long_forms
        long_form = long_forms.get(word) or long_forms.get(word.removesuffix("s"))
        if long_form := long_form or long_forms.get(f"{word}s"):
            return "" if long_form.lower() in mention.lower() else long_form
        return word if word.isalnum() else _WORD.sub(partial(self._expand_match, mention), word)


def _is_short_form(text: str) -> bool:
    has_capital = any(map(str.isupper, text))
    is_short = 2 <= len(text) <= _MAX_SHORT_LENGTH and text.count(" ") < 2
    return is_short and has_capital and text[0].isalnum()


def _has_initial(long_form: str, short_form: str) -> bool:
    return any(word[0].upper() in short_form for word in long_form.split())


def _find_long_form(short_form: str, text: str) -> str | None:
    """The shortest end of `text` that has the letters of `short_form` in order, from an initial.

    This is the algorithm of Schwartz and Hearst (2003).
    """
    initial, *others = filter(str.isalnum, short_form.lower())
    lower = text.lower()
    index = len(lower)
    for letter in reversed(others):
        index = max(lower.rfind(letter, 0, index), 0)
    while (index := lower.rfind(initial, 0, index)) > 0 and lower[index - 1].isalnum():
        pass
    # Lower-casing can change the length, and then the offsets only hold in `lower`.
    return None if index < 0 else (text if len(text) == len(lower) else lower)[index:]
