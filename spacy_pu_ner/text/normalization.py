"""Normalisation of Unicode variants, typography and case."""

import re
import unicodedata


def _list_characters(*categories: str) -> list[str]:
    """The characters of the Basic Multilingual Plane in each of these Unicode categories."""
    by_category = dict.fromkeys(categories, "")
    for character in map(chr, range(0x10000)):
        if (category := unicodedata.category(character)[:2]) in by_category:
            by_category[category] += character
    return list(by_category.values())


_FORMATTING, _DASHES, *_MARKS = _list_characters("Cf", "Pd", "Mn", "Mc")
HYPHENS = "-‐‑–"
_VARIATION_SELECTORS = "".join(map(chr, range(0xFE00, 0xFE10)))

_PLAIN_CHARACTERS = str.maketrans(
    {
        **dict.fromkeys(_FORMATTING + _VARIATION_SELECTORS),
        **dict.fromkeys(_DASHES + "−⁻₋", "-"),
        **dict.fromkeys("‘’‚‛‹›′´`ʹʻʼ", "'"),
        **dict.fromkeys("“”„‟«»″", '"'),
        **dict.fromkeys("・･‧", "·"),
        "\N{FRACTION SLASH}": "/",
        "\N{ARABIC TATWEEL}": None,
    }
)

# Applied to composed text. Writers freely omit these marks, or type the look-alike letter.
_OPTIONAL_MARKS = str.maketrans(
    {
        # Hebrew and Arabic vowel points.
        **dict.fromkeys(mark for mark in _MARKS[0] if "\u0591" <= mark <= "\u06ed"),
        **dict(zip("ёЁأإآٱیکșȘțȚ", "еЕاااايكşŞţŢ", strict=True)),
    }
)
_CYRILLIC_STRESS = re.compile("(?<=[\u0400-\u04ff])[\u0300\u0301]")
_SURROGATE = re.compile("[\ud800-\udfff]")

# Scripts in which spaces do not delimit names, so that each character counts as a word.
_UNSPACED = (
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f\u1780-\u17ff"  # Burmese, Khmer
    "\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han, kana
    "\uac00-\ud7af"  # Hangul, in which particles attach to the name
)
_LETTER = rf"[^\W_{_UNSPACED}]"
MARK = f"[{''.join(_MARKS)}]"
_WORD = re.compile(rf"{_LETTER}+(?:{MARK}+{_LETTER}*)*|\S")
_ASCII_WORD = re.compile(r"[A-Za-z0-9]+|\S")
# With the hyphen first, `re` skips quickly to the next one.
_INNER_HYPHEN = re.compile(rf"[{HYPHENS}](?<=(?:{_LETTER}|{MARK}).)(?={_LETTER})")
_WORD_CHARACTER = re.compile(f"{_LETTER}|(?![{_UNSPACED}]){MARK}")


def normalize_text(text: str) -> str:
    """Undo Unicode variants, invisible characters, optional marks and typography. Case is kept."""
    if text.isascii():
        return text.replace("`", "'")
    text = unicodedata.normalize("NFKC", text.translate(_PLAIN_CHARACTERS))
    return _CYRILLIC_STRESS.sub("", text.translate(_OPTIONAL_MARKS))


def replace_surrogates(text: str) -> str:
    """Replace each surrogate, which UTF-8 cannot encode, by U+FFFD. Offsets are unchanged."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def replace_inner_hyphens(text: str) -> str:
    """Replace by a space each hyphen that directly joins two words."""
    return text if text.isalnum() else _INNER_HYPHEN.sub(" ", text)


def split_normalized_words(text: str) -> list[str]:
    """Split text into case-free words, the same way whatever the tokenizer.

    text (str): A term, a token or any text.
    RETURNS (list[str]): Each run of letters and digits, and each other visible character.
    """
    text = normalize_text(text).casefold()
    if text.isascii():
        # Most terms are plain words, and splitting is several times faster than a pattern.
        return text.split() if text.replace(" ", "").isalnum() else _ASCII_WORD.findall(text)
    # Turkish pairs İ with i and I with ı, other languages I with i: only one i suits both.
    text = text.replace("i\N{COMBINING DOT ABOVE}", "i").replace("ı", "i")
    return _WORD.findall(unicodedata.normalize("NFC", text))


def normalize_term(text: str) -> str:
    """The case-free key under which two spellings of a term are the same.

    text (str): A term or any text, such as "Crohn’s  Disease".
    RETURNS (str): Its words without inner hyphens, one space apart: "crohn ' s disease".
    """
    return " ".join(split_normalized_words(text)).replace(" - ", " ")


def strip_whitespace(text: str) -> str:
    """The visible characters of a text. Unlike `normalize_term`, it keeps case."""
    return "".join(normalize_text(text).split())


def continues_word(character: str) -> bool:
    """Whether this character forms one word with an adjacent word character."""
    return _WORD_CHARACTER.match(character) is not None
