"""Detect and join hard-wrapped lines."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

_SENTENCE_END = re.compile(r"[.!?…。！？।؟][\"'”’»)\]」]*\s*$")
_SENTENCE_BREAK = re.compile(r"[.!?।؟][\"'”’»)\]]*(\s|$)|[。！？]")
# A Markdown list item, heading, table row or code fence.
_BLOCK_START = re.compile(r"\s*([-*+•]\s|\d+[.)]\s|#+\s|\||```)")
_WIDTHS = range(30, 133)
# A line is full if the next word would extend it beyond this fraction of the width.
_MIN_FILL = 0.8


def detect_wrap_width(lines: list[str]) -> int | None:
    """The column at which prose is wrapped, or None if a line is a unit of its own."""
    lines = [line.rstrip() for line in lines]
    pairs = [(line, following) for line, following in pairwise(lines) if line and following]
    if not pairs:
        return None
    width = sorted(len(line) for line, _ in pairs)[len(pairs) * 9 // 10]
    # Evidence: a full line that ends in mid-sentence, and the lower-case continuation after it.
    breaks = [b for a, b in pairs if _is_full(a, b, width) and not _SENTENCE_END.search(a)]
    continuation_count = sum(line.lstrip()[0].isalpha() and _is_lower(line) for line in breaks)
    sentence_count = sum(bool(_SENTENCE_BREAK.search(line)) for line in lines)
    is_wrapped = (
        width in _WIDTHS
        and len(breaks) >= 0.5 * len(pairs)
        and continuation_count >= 0.4 * len(breaks)
        and sentence_count >= 0.15 * len(pairs)
    )
    return width if is_wrapped else None


def unwrap_lines(lines: Iterable[tuple[int, str]], width: int) -> Iterator[tuple[int, str]]:
    """Replace the line break after each full line with a space, so that offsets are unchanged."""
    start = 0
    parts: list[str] = []
    for number, line in lines:
        if parts and not _is_full(parts[-1].rstrip(), line, width):
            yield start, "".join(parts)
            parts = []
        if parts:
            parts[-1] = parts[-1].replace("\n", " ")
        else:
            start = number
        parts.append(line)
    if parts:
        yield start, "".join(parts)


def _is_lower(line: str) -> bool:
    return not line.lstrip()[0].isupper()


def _is_full(line: str, following: str, width: int) -> bool:
    words = following.split(maxsplit=1)
    if not line or not words or _BLOCK_START.match(following):
        return False
    return len(line) + 1 + min(len(words[0]), 20) > _MIN_FILL * width
