"""The tokens of many documents as flat arrays, the input of models and training."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, filterfalse, pairwise
from typing import Self
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import IS_SPACE, IS_STOP, LENGTH, ORTH, SPACY
from spacy.pipeline import Sentencizer
from spacy.tokens import Doc

from .spans import Match, SpanTable

# A document is split into passages of at most this many tokens, so that memory stays bounded.
MAX_PASSAGE_TOKENS = 2_000
# A line this long that stops in mid-sentence was wrapped. A shorter one is a heading or a row.
_MIN_WRAPPED_LINE = 50
SENTENCE_ENDS = frozenset(Sentencizer.default_punct_chars)
_ATTRIBUTES = [ORTH, LENGTH, SPACY, IS_SPACE, IS_STOP]


@dataclass(frozen=True)
class TokenTable:
    """The tokens that are not white space, one array element each."""

    text: NDArray
    doc: NDArray
    token: NDArray  # its index in its Doc
    is_stop: NDArray
    follows_space: NDArray
    is_line_start: NDArray  # no entity runs across the start of a line or passage
    is_passage_start: NDArray

    @classmethod
    def from_docs(cls, docs: Iterable[Doc]) -> Self:
        """Concatenate the documents. Only their text is read."""
        texts, doc, token, (length, has_space, is_space, is_stop) = _read_tokens(docs)
        follows_space = np.zeros(len(texts), dtype=bool)
        follows_space[1:] = (has_space | is_space)[:-1] * token[1:]
        kept = (is_space == 0).nonzero()[0]
        is_doc_start = np.ones(len(kept), dtype=bool)
        is_doc_start[1:] = doc[kept[1:]] != doc[kept[:-1]]
        text = np.array(texts, dtype=object)[kept]
        fields = doc[kept], token[kept], is_stop[kept] > 0, follows_space[kept]
        tokens = cls(
            text, *fields, is_line_start=is_doc_start.copy(), is_passage_start=is_doc_start
        )
        if len(kept) < len(texts):
            tokens._mark_lines(texts, kept, has_space, length)
        if len(tokens) > MAX_PASSAGE_TOKENS:
            tokens._split_passages()
        return tokens

    def _mark_lines(
        self, texts: list[str], kept: NDArray, has_space: NDArray, length: NDArray
    ) -> None:
        """Start a line after each break that is not a wrap. `kept` indexes non-space tokens."""
        widths = self.follows_space + length[kept]
        column = widths.cumsum() - widths
        doc_start = np.maximum.accumulate(column * self.is_passage_start)
        after_gap = np.flatnonzero((np.diff(kept, prepend=-1) > 1) & ~self.is_passage_start)
        fields = after_gap, kept[after_gap - 1], kept[after_gap], column[after_gap]
        line_start = 0
        for row, previous, token, offset in zip(*(f.tolist() for f in fields), strict=True):
            gap = "".join([texts[i] + " " * has_space[i] for i in range(previous + 1, token)])
            if line_breaks := len(f"<{gap}>".splitlines()) - 1:
                is_long = offset - max(line_start, doc_start[row]) >= _MIN_WRAPPED_LINE
                is_wrapped = is_long and texts[previous] not in SENTENCE_ENDS
                self.is_line_start[row], line_start = line_breaks > int(is_wrapped), offset

    def _split_passages(self) -> None:
        """Split the documents that are too long for one passage, between sentences if possible."""
        for passage in self.get_passages():
            if (size := passage.stop - passage.start) > MAX_PASSAGE_TOKENS:
                part = self[passage]
                for start, _ in split_into_chunks(
                    np.arange(size) + 1, MAX_PASSAGE_TOKENS, part.is_sentence_start
                ):
                    part.is_passage_start[start] = part.is_line_start[start] = True

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, index: slice | NDArray) -> Self:
        return type(self)(*(field[index] for field in vars(self).values()))

    @property
    def is_sentence_start(self) -> NDArray:
        """Whether each token starts a line or follows sentence-final punctuation."""
        ends = np.fromiter((text in SENTENCE_ENDS for text in self.text), bool, len(self))
        return self.is_line_start | np.append(False, ends)[:-1]

    def get_passages(self) -> list[slice]:
        """The slices that are encoded independently of each other."""
        starts = self.is_passage_start.nonzero()[0].tolist()
        return [slice(*bounds) for bounds in pairwise([*starts, len(self)])]

    def iter_batches(self, size: int) -> Iterator[slice]:
        """Slices of whole passages, each of up to `size` tokens unless one passage has more."""
        passages = self.get_passages()
        for first, last in split_into_chunks(
            np.array([passage.stop for passage in passages]), size
        ):
            yield slice(passages[first].start, passages[last - 1].stop)

    def reconstruct_text(self) -> tuple[str, NDArray, NDArray]:
        """The text with its white space normalised, and each token's start and end in it."""
        gaps = np.where(self.is_line_start, "\n", np.where(self.follows_space, " ", "")).tolist()
        parts = [gap + word for gap, word in zip(["", *gaps[1:]], self.text, strict=False)]
        ends = np.cumsum([len(part) for part in parts], dtype=np.int64)
        return "".join(parts), ends - [len(word) for word in self.text], ends

    def get_texts(self, spans: SpanTable) -> list[str]:
        """The text of each span."""
        rows, _ = spans.expand_tokens()
        spaced = np.where(self.follows_space[rows], " " + self.text[rows], self.text[rows]).tolist()
        bounds = pairwise([0, *spans.length.cumsum().tolist()])
        return ["".join(spaced[start:end]).lstrip() for start, end in bounds]

    def align_matches(self, matches: Iterable[Iterable[Match]], labels: Sequence[str]) -> SpanTable:
        """Convert each Doc's matches to spans over this table, dropping other labels."""
        label_ids = {label: index for index, label in enumerate(labels)}
        rows = [
            (doc << 32 | start, doc << 32 | end, label_ids[label])
            for doc, doc_matches in enumerate(matches)
            for start, end, label in doc_matches
            if label in label_ids
        ]
        token_spans, positions = SpanTable.from_rows(rows), self.doc << 32 | self.token
        start, end = (
            positions.searchsorted(token_spans.start),
            positions.searchsorted(token_spans.end),
        )
        return SpanTable(start, end, token_spans.label, token_spans.score)[start < end]


def split_into_chunks(
    ends: NDArray, limit: int, preferred: NDArray | None = None
) -> Iterator[tuple[int, int]]:
    """Split a sequence of items into chunks of a bounded size.

    ends (NDArray): The running total of the items' sizes.
    limit (int): The largest size of a chunk. An item larger than this stands alone.
    preferred (NDArray | None): The items before which to split, if a third of the chunk remains.
    YIELDS (tuple[int, int]): The first item of each chunk, and the one after its last.
    """
    start = 0
    while start < len(ends):
        offset = ends[start - 1] if start else 0
        stop = max(start + 1, int(ends.searchsorted(offset + limit, side="right")))
        if preferred is not None and stop < len(ends):
            earliest = start + (stop - start) // 3 + 1
            if len(candidates := np.flatnonzero(preferred[earliest : stop + 1])):
                stop = earliest + int(candidates[-1])
        yield start, stop
        start = stop


def _read_tokens(docs: Iterable[Doc]) -> tuple[list[str], NDArray, NDArray, NDArray]:
    """Each token's NFC text, document and index, and a row for each attribute after ORTH."""
    texts: list[str] = []
    known: dict[int, str] = {}
    arrays = []
    for doc in docs:
        # Creating Token objects would dominate the fast preset's inference time.
        arrays.append(doc.to_array(_ATTRIBUTES))
        orths, strings = arrays[-1][:, 0].tolist(), doc.vocab.strings
        for orth in filterfalse(known.__contains__, orths):
            known[orth] = normalize("NFC", strings[orth])
        texts += map(known.__getitem__, orths)
    sizes = list(map(len, arrays))
    doc_indices = np.arange(len(sizes)).repeat(sizes)
    token = np.arange(len(texts)) - np.array([0, *accumulate(sizes)])[doc_indices]
    rows = np.concatenate(arrays or [np.empty((0, len(_ATTRIBUTES)), np.uint64)]).view(np.int64)
    return texts, doc_indices, token, rows.T[1:]
