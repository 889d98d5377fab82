"""Accents that capitals may omit, and the Turkish dotless i."""

import unicodedata

from .normalization import normalize_text

# Grave, acute, circumflex, tilde, diaeresis and cedilla.
_ACCENTS = frozenset("\u0300\u0301\u0302\u0303\u0308\u0327")
_GREEK = range(0x370, 0x400)
_UNACCENTED = {
    point: decomposed[0]
    for point in (*range(0xC0, 0x180), *_GREEK)
    if len(decomposed := unicodedata.normalize("NFD", chr(point))) > 1
    and _ACCENTS.issuperset(decomposed[1:])
    and chr(point) not in "ñÑ"
}
# Besides Greek. Elsewhere an accent distinguishes words in capitals too: SAARI and SÄÄRI.
_UNACCENTED_CAPITAL_LANGUAGES = frozenset({"ca", "es", "fr", "it", "pt"})
_DOTLESS_I_LANGUAGES = frozenset({"az", "tr"})


def strip_accents(text: str) -> str:
    """Remove from composed Latin and Greek letters the accents that a capital may omit."""
    return text if text.isascii() else text.translate(_UNACCENTED)


def has_same_letters(text: str, term: str, lang: str) -> bool:
    """Whether two strings that are equal without case and accents spell one word in `lang`."""
    if text.isascii() and term.isascii():
        return True
    letters = (
        filter(str.isalpha, normalize_text(string).replace("ß", "ss").replace("ẞ", "SS"))
        for string in (text, term)
    )
    return all(_is_same_letter(a, b, lang) for a, b in zip(*letters, strict=False))


def _is_same_letter(first: str, second: str, lang: str) -> bool:
    if first.casefold() == second.casefold():
        return True
    if first in "iıIİ" and second in "iıIİ":
        # A capital I stands for either, as keyboards without İ are common.
        return (
            lang not in _DOTLESS_I_LANGUAGES or "ı" not in first + second or "I" in first + second
        )
    if ord(first) in _GREEK:
        return first.isupper() or second.isupper()
    is_omitted = any(letter.isupper() and letter.isascii() for letter in (first, second))
    return is_omitted and lang in _UNACCENTED_CAPITAL_LANGUAGES
