"""Convert character offsets between a text, its Doc and UTF-16."""

import re
from bisect import bisect_left

from spacy.tokens import Doc, Span

from ..errors import InputError

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class TextAlignment:
    """Maps offsets between a text and its Doc. Some tokenizers change white space (Korean)."""

    def __init__(self, text: str, doc: Doc) -> None:
        self._doc = doc
        # For each character of the Doc, its index in the text. A space repeats the previous one.
        self._indices: list[int] | None = None
        # `doc.text` is slow to build. A tokenizer that moves characters also drops white space.
        if len(text) != (doc[-1].idx + len(doc[-1].text_with_ws) if len(doc) else 0):
            self._indices, index = [], -1
            for character in doc.text:
                if not character.isspace() and (index := text.find(character, index + 1)) < 0:
                    raise InputError(f"The tokenizer changes the text {text!r:.60}. Use another.")
                self._indices.append(index)

    def get_offsets(self, span: Span) -> tuple[int, int]:
        """The start and end in the text of a span of the Doc."""
        if self._indices is None:
            return span.start_char, span.end_char
        return self._indices[span.start_char], self._indices[span.end_char - 1] + 1

    def get_span(self, start: int, end: int) -> Span | None:
        """The tokens that overlap a range of the text."""
        if self._indices is not None:
            start = bisect_left(self._indices, start)
            end = min(bisect_left(self._indices, end - 1) + 1, len(self._indices))
        return self._doc.char_span(start, end, alignment_mode="expand")


class Utf16Offsets:
    """Maps a text's offsets to and from JavaScript's, in which an emoji has length 2."""

    def __init__(self, text: str) -> None:
        self._indices = [match.start() for match in _ASTRAL.finditer(text)]
        self._utf16_indices = [index + count for count, index in enumerate(self._indices)]

    def encode(self, offset: int) -> int:
        """Convert code points to UTF-16 code units."""
        return offset + bisect_left(self._indices, offset)

    def decode(self, offset: int) -> int:
        """Convert UTF-16 code units to code points."""
        return offset - bisect_left(self._utf16_indices, offset)
