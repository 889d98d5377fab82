"""Every occurrence of every term in a Doc, whatever its case.

A hash table holds the keys of the terms and their prefixes. A scan extends a key token by token,
for as long as it is in the table.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping
from itertools import accumulate, chain, compress, count, filterfalse

from numpy.typing import NDArray
from preshed.maps import PreshMap
from spacy.attrs import ORTH, SPACY
from spacy.strings import hash_string  # type: ignore[attr-defined]
from spacy.tokens import Doc

from ..text.normalization import HYPHENS, continues_word, replace_inner_hyphens
from .term_keys import Stemmer, TermKeys, compute_key

type Entry = tuple[str, str]  # label, term
# Start token, end token, the row for `get_entries` and the tokens' hashes. Tuples are for speed.
type Occurrence = tuple[int, int, int, tuple[int, ...]]

_MAX_CACHED_TOKENS = 300_000
_HYPHEN_ORTHS = frozenset(map(hash_string, HYPHENS))


class TermIndex:
    """Finds terms on token boundaries. Overlaps, case and accents are left to the caller."""

    def __init__(
        self,
        terms: Mapping[str, Collection[str]],
        reduce_words: Stemmer | None = None,
        keys: TermKeys | None = None,
    ) -> None:
        """
        terms (Mapping[str, Collection[str]]): The terms of each label.
        reduce_words (Stemmer | None): A stemmer for both terms and tokens.
        keys (TermKeys | None): Those of an earlier index of the same terms, in the same order.
        """
        self._reduce_words = reduce_words
        self._terms = list(chain.from_iterable(terms.values()))
        self._labels, self._label_ends = list(terms), list(accumulate(map(len, terms.values())))
        self.keys = keys = keys or TermKeys.from_terms(self._terms, reduce_words)
        # The index after each key's last row in `keys`, and 0 for a mere prefix.
        self._row_ends = _build_hash_table(keys.hashes, keys.prefix_hashes)
        self._words = _build_hash_table(keys.word_hashes)
        self._clear_token_cache()

    def get_entries(self, row: int) -> list[Entry]:
        """The labels and terms that have the key of an occurrence, sorted."""
        hashes, first = self.keys.hashes, row
        while first and hashes[first - 1] == hashes[row]:
            first -= 1
        return sorted(
            (self._labels[bisect_right(self._label_ends, index)], self._terms[index])
            for index in self.keys.term_indices[first : row + 1].tolist()
        )

    def find_occurrences(self, doc: Doc) -> list[Occurrence]:
        """Find all occurrences, overlapping ones included.

        doc (Doc): The document to search.
        RETURNS (list[Occurrence]): In no particular order.
        """
        if not self._terms or not len(doc):
            return []
        attributes = doc.to_array([ORTH, SPACY])
        orths = attributes[:, 0].tolist()
        keys = self._get_token_keys(doc, orths)
        runs = self._join_tokens(orths, attributes[:-1, 1], keys)
        occurrences = self._scan_keys(orths, keys, {})
        # A tokenizer may split a word, depending on its case: "3M" is two tokens and
        # "3m" one. Where a term has such a word, the text is scanned again with the tokens joined.
        if whole_words := [
            (start, end, key)
            for start, end in runs
            if self._has_words(key := self._compute_text_key(doc[start:end].text))
        ]:
            for start, end, key in whole_words:
                keys[start:end] = [key] + [""] * (end - start - 1)
            self._record_start_keys(key for _, _, key in whole_words)
            ends = {start + 1: end for start, end, _ in whole_words}
            occurrences = self._scan_keys(orths, keys, ends) + occurrences
        if doc.lang_ == "ko":
            return [found for found in occurrences if not _is_inside_korean_word(doc, found[0])]
        return occurrences

    def _has_words(self, key: str) -> bool:
        return all(hash_string(word) in self._words for word in key.split())

    def _scan_keys(
        self, orths: list[int], keys: list[str], ends: dict[int, int]
    ) -> list[Occurrence]:
        """Search one key a token. `ends` moves the end of a match to that of its split word."""
        occurrences: list[Occurrence] = []
        row_ends = self._row_ends
        for start in compress(count(), map(self._start_keys.__contains__, keys)):
            prefix = ""
            for index in range(start, len(keys)):
                if key := keys[index]:  # White space has an empty key.
                    prefix += key
                    if (row_end := row_ends[hash_string(prefix)]) is None:
                        break
                    if row_end:
                        end = ends.get(index + 1, index + 1)
                        occurrences.append((start, end, row_end - 1, tuple(orths[start:end])))
        return occurrences

    def _compute_text_key(self, text: str) -> str:
        text = replace_inner_hyphens(text)
        return compute_key(self._reduce_words(text) if self._reduce_words else text)

    def _get_token_keys(self, doc: Doc, orths: list[int]) -> list[str]:
        if len(self._token_keys) > _MAX_CACHED_TOKENS:
            self._clear_token_cache()
        strings, token_keys = doc.vocab.strings, self._token_keys
        new_keys = {}
        for orth in set(filterfalse(token_keys.__contains__, orths)):
            text = strings[orth]
            if text.isalnum() and text.isascii() and not self._reduce_words:
                # Most tokens need no normalisation, which would dominate the scan of unseen text.
                new_keys[orth] = " " + text.lower()
                continue
            if not continues_word(text[0]):
                self._starts_at_boundary.add(orth)
            if not continues_word(text[-1]):
                self._ends_at_boundary.add(orth)
            new_keys[orth] = self._compute_text_key(text)
        self._record_start_keys(new_keys.values())
        token_keys.update(new_keys)
        return list(map(token_keys.__getitem__, orths))

    def _record_start_keys(self, keys: Iterable[str]) -> None:
        row_ends = self._row_ends
        self._start_keys.update([key for key in keys if key and hash_string(key) in row_ends])

    def _clear_token_cache(self) -> None:
        # They are keyed by the token's hash, which outlives a memory zone.
        self._token_keys: dict[int, str] = {}
        self._starts_at_boundary: set[int] = set()
        self._ends_at_boundary: set[int] = set()
        self._start_keys: set[str] = set()  # those of cached tokens with which a term may start

    def _join_tokens(self, orths: list[int], spaces: NDArray, keys: list[str]) -> list[list[int]]:
        """Clear the `keys` of inner hyphens, and return the token ranges of split words."""
        runs: list[list[int]] = []
        for i in (spaces == 0).nonzero()[0].tolist():
            if orths[i + 1] in self._starts_at_boundary:
                continue
            if orths[i] not in self._ends_at_boundary:
                if runs and runs[-1][1] == i + 1:
                    runs[-1][1] = i + 2
                else:
                    runs.append([i, i + 2])
            elif (
                orths[i] in _HYPHEN_ORTHS
                and i
                and not spaces[i - 1]
                and orths[i - 1] not in self._ends_at_boundary
            ):
                keys[i] = ""
        return runs


def _build_hash_table(hashes: NDArray, other_hashes: Collection[int] = ()) -> PreshMap:
    """Map each of `hashes` to its last position, counted from 1, and `other_hashes` to 0."""
    # A PreshMap doubles in size when it is 60% full.
    table = PreshMap((len(hashes) + len(other_hashes)) * 5 // 3 + 1)
    for key in map(int, other_hashes):
        table[key] = 0
    for position, key in enumerate(map(int, hashes), 1):
        table[key] = position
    return table


def _is_inside_korean_word(doc: Doc, start: int) -> bool:
    """Particles follow a name, but a match must not start after a syllable of the same word."""
    return (
        start > 0
        and "\uac00" <= doc[start - 1].text_with_ws[-1] <= "\ud7af"
        and "\uac00" <= doc[start].text[0] <= "\ud7af"
    )
