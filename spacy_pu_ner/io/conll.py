"""The CoNLL reader, for texts, gold and benchmarks."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from .files import get_format, make_input_error, read_lines

CONLL_FORMATS = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bioes", ".bmes")

_SAMPLE_LINES = 5_000
_UNKNOWN_TAGS = ("_", "-", "?")
_PREFIXED_TAG = re.compile(r"([BILUESM])[-_](.+)", re.IGNORECASE)
_MISC_TAG = re.compile(r"(?:^|\|)(?:name|ner?|namedentity)=([^|]+)", re.IGNORECASE)
_INDEX = re.compile(r"\d+([-.]\d+)?")
_HEADER = re.compile(r"(tokens?|words?|text)\s+(\w+\s+)*(ner_?)?(tags?|labels?|ner)\s*", re.I)
_SENTENCE_TEXT = re.compile(r"#\s*text\s*=(.*)")
# Chinese and Japanese, with their punctuation, are written without spaces.
_UNSPACED = "[\u3001-\u30ff\u3400-\u9fff\uff00-\uff9f]"
_REDUNDANT_SPACE = re.compile(f"(?<={_UNSPACED}) | (?={_UNSPACED})")


class ConllToken(NamedTuple):
    """One row. `tag` is "" if it has none, and `whitespace` is None if the file does not say."""

    line: int
    text: str
    tag: str
    whitespace: str | None = None


type Sentence = list[ConllToken]


class _Layout(NamedTuple):
    """The columns of a file, as inferred from its first lines."""

    width: int
    has_index: bool
    tag_column: int  # negative, since a token can contain the separator
    has_prefixes: bool = True
    has_misc_tags: bool = False

    def get_tag(self, cells: list[str]) -> str:
        """The row's tag in canonical form, or "" if the cell is not a tag."""
        tag = cells[self.tag_column].strip() if len(cells) > -self.tag_column else ""
        if self.has_misc_tags:
            tag = match[1] if (match := _MISC_TAG.search(tag)) else "O"
        if tag in ("O", "o", *_UNKNOWN_TAGS):
            return tag.upper()
        if match := _PREFIXED_TAG.fullmatch(tag):
            return f"{match[1].upper()}-{match[2]}"
        return f"I-{tag}" if tag and not self.has_prefixes else ""


def read_documents(path: Path, encoding: str | None = None) -> Iterator[list[Sentence]]:
    """Stream the sentences between -DOCSTART- lines or, before the first, each sentence alone."""
    has_markers = False
    for is_marker, group in groupby(read_sentences(path, encoding), lambda tokens: not tokens):
        if is_marker:
            has_markers = True
        else:
            yield from [list(group)] if has_markers else ([sentence] for sentence in group)


def read_sentences(
    path: Path, encoding: str | None = None, tag_column: int | None = None
) -> Iterator[Sentence]:
    """Stream each sentence, and an empty one for each -DOCSTART-. `tag_column` counts from 0."""
    layout = _detect_layout(path, encoding)
    if tag_column is not None:
        layout = layout._replace(tag_column=tag_column - layout.width)
    lines = (row for row in read_lines(path, encoding) if not _is_header(*row))
    for kind, group in groupby(lines, lambda row: _classify_line(row[1])):
        if kind == "marker":
            yield []
        elif kind == "token" and (sentence := _parse_sentence(group, layout, path)):
            yield sentence


def join_sentences(sentences: Iterable[Sentence], joiner: str | None = None) -> str:
    """Reconstruct a text, one sentence per line. By default the file determines the spacing."""
    return "\n".join(_join_tokens(sentence, joiner) for sentence in sentences)


def decode_tags(sentences: Iterable[Sentence], text: str, path: Path) -> list[tuple[int, int, str]]:
    """Convert tags of any scheme to offsets in `text`. An unknown tag has the label ""."""
    spans: list[tuple[int, int, str]] = []
    end = 0
    for sentence in sentences:
        open_label = None
        for line, token_text, tag, _ in sentence:
            if not tag:
                problem = "the row has no tag. Write O, B-LABEL or I-LABEL, or - if unknown."
                raise make_input_error(path, line, problem)
            start = text.index(token_text, end)
            end, prefix, label = start + len(token_text), tag[0], tag[2:]
            if tag != "O":
                is_continuation = prefix in "IMLE" and label == open_label
                spans.append((spans.pop()[0] if is_continuation else start, end, label))
            open_label = label if prefix in "BIM" else None
    return spans


def _is_header(number: int, line: str) -> bool:
    return number == 1 and bool(_HEADER.fullmatch(line[:100]))


def _classify_line(line: str) -> str:
    return "marker" if line.startswith("-DOCSTART-") else "token" if line.strip() else "blank"


def _split_line(line: str, width: int = 0) -> list[str]:
    """Split at tabs or else at spaces. The token itself can be white space."""
    line = line.rstrip()
    if "\t" in line:
        return line.split("\t")
    cells = line.split()
    if len(cells) == width - 1 and line[0].isspace():
        return [line[0], *cells]
    return line.strip().rsplit(maxsplit=1) if width == 2 else cells


def _detect_layout(path: Path, encoding: str | None) -> _Layout:
    rows = [
        _split_line(line)
        for number, line in islice(read_lines(path, encoding), _SAMPLE_LINES)
        if _classify_line(line) == "token" and line[0] != "#" and not _is_header(number, line)
    ]
    if not rows:
        return _Layout(2, False, -1)
    [(width, _)] = Counter(map(len, rows)).most_common(1)
    has_index = get_format(path) == ".conllu" or (
        width > 2
        and re.match(r"[01](-|$)", rows[0][0]) is not None
        and all(_INDEX.fullmatch(row[0]) for row in rows)
    )
    if width > 2 and any(_MISC_TAG.search(row[-1]) for row in rows):
        return _Layout(width, has_index, -1, has_misc_tags=True)
    rows = [row for row in rows if len(row) == width]
    columns = {i - width: [row[i].strip() for row in rows] for i in range(1 + has_index, width)}
    counts = {index: _count_entity_tags(cells) for index, cells in columns.items()}
    if max_count := max(counts.values(), default=0):
        # A later column that has far fewer tags holds nested entities.
        return _Layout(width, has_index, max(i for i in counts if 2 * counts[i] > max_count))
    index = max((index for index, cells in columns.items() if "O" in cells), default=None)
    return _Layout(width, has_index, index or -1, has_prefixes=index is None)


def _count_entity_tags(cells: list[str]) -> int:
    """0 for a column that holds something else, such as CoNLL-2003's syntactic chunks."""
    labels = [match[2] for cell in cells if (match := _PREFIXED_TAG.fullmatch(cell))]
    tag_count = len(labels) + sum(cell in ("O", "o", *_UNKNOWN_TAGS) for cell in cells)
    return len(labels) if 2 * tag_count > len(cells) and "NP" not in labels else 0


def _is_comment(line: str, cells: list[str], layout: _Layout) -> bool:
    """A hashtag is a token if its row has the same columns as the others."""
    if not line.startswith("#"):
        return False
    is_token = len(cells) == layout.width and not re.match(r"#.*\s=|#\s*new(doc|par)", line)
    if layout.width == 2 and cells[0] != cells[0].split()[0]:
        is_token = False
    return layout.has_index or not is_token or (layout.width > 1 and not layout.get_tag(cells))


def _parse_sentence(lines: Iterable[tuple[int, str]], layout: _Layout, path: Path) -> Sentence:
    tokens: Sentence = []
    original, last_part = "", -1
    for number, line in lines:
        cells = _split_line(line, layout.width)
        if _is_comment(line, cells, layout):
            original = match[1] if (match := _SENTENCE_TEXT.match(line)) else original
        elif not layout.has_index:
            tokens.append(ConllToken(number, cells[0], layout.get_tag(cells)))
        elif len(cells) < 2 or not _INDEX.fullmatch(index := cells[0][:12]):
            raise make_input_error(path, number, "expected a token index and then the word.")
        elif index.isdigit() and int(index) <= last_part:
            # A multiword token (index 1-2) replaces its parts, and takes their first entity tag.
            if tokens[-1].tag in ("", "O", *_UNKNOWN_TAGS):
                tokens[-1] = tokens[-1]._replace(tag=layout.get_tag(cells))
        elif "." not in index:  # An empty node (index 8.1) is not in the text.
            last_part = int(index.partition("-")[2] or -1)
            whitespace = "" if "SpaceAfter=No" in cells[-1] else None
            tokens.append(ConllToken(number, cells[1], layout.get_tag(cells), whitespace))
    return _copy_whitespace(tokens, original.strip()) if original else tokens


def _copy_whitespace(tokens: Sentence, original: str) -> Sentence:
    """Take the spacing from a "# text =" comment, if the tokens spell it out."""
    spaced, end = [], 0
    for token in tokens:
        if not original.startswith(token.text, end):
            return tokens
        start = end = end + len(token.text)
        while original[end : end + 1].isspace():
            end += 1
        spaced.append(token._replace(whitespace=original[start:end]))
    return spaced


def _join_tokens(tokens: Sentence, joiner: str | None) -> str:
    texts = [token.text for token in tokens]
    if joiner is not None:
        return joiner.join(texts)
    if any(token.whitespace is not None for token in tokens):
        parts = (t.text + (" " if t.whitespace is None else t.whitespace) for t in tokens[:-1])
        return "".join(parts) + texts[-1]
    if any(not text.strip() for text in texts):  # A white-space token must stay in the text.
        is_per_character = max(map(len, texts)) == 1
        return ("" if is_per_character else " ").join(texts)
    text, removed_count = _REDUNDANT_SPACE.subn("", " ".join(texts))
    # With one character per row, numbers and Latin words in Chinese are split too.
    return "".join(texts) if removed_count and max(map(len, texts)) == 1 else text
