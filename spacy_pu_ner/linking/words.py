"""The words by which names are compared: their normal forms, stems and spelling variants."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched, chain, count

import numpy as np

from ..gazetteer.inflection import create_stemmer
from ..text.accents import strip_accents
from ..text.normalization import split_normalized_words
from .ragged import RaggedArray

# A letter beside an apostrophe is a clitic: "Crohn's", "l'Oréal".
_CLITIC = re.compile(r"(?<=\w)['’`][^\W\d_]\b|\b[^\W\d_]['’`](?=\w\w)")
_DIGITS = re.compile(r"(\d+)")
_ASCII_WORD = re.compile(r"[a-z]+|[0-9]+|[+#]")
_SPELLED_OUT = {
    **{
        numeral: str(value)
        for value, numeral in enumerate(["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"], 1)
    },
    **{letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθκμπστω"},
}
_MIN_STEM_LENGTH = 3
_MIN_VARIANT_LENGTH = 4
_MAX_VARIANTS = 8
_MIN_EDIT_SIMILARITY = 0.7
# The lists of a small batch are freed before they trigger the garbage collector.
_BATCH_SIZE = 500


def split_words(text: str) -> list[str]:
    """The runs of letters and of digits, without case or accents. "+" and "#" are words: C++."""
    if text.isascii():
        text = text.lower()
        if text.isalpha():
            return [_SPELLED_OUT.get(text, text)]
        words = _ASCII_WORD.findall(_CLITIC.sub(" ", text) if "'" in text else text)
    else:
        words = [
            part
            for word in split_normalized_words(_CLITIC.sub(" ", text))
            if word[0].isalnum() or word in "+#"
            for part in _DIGITS.split(strip_accents(word))
            if part
        ]
    return [_SPELLED_OUT.get(word, word) for word in words]


class StemTable:
    """Numbers the stems of a vocabulary's words."""

    def __init__(self, names: Sequence[str], lang: str) -> None:
        """Index the words of `names`. `name_stems` then has a row of stem indices per name."""
        self._stemmer = create_stemmer(lang)
        # Names repeat their space-separated chunks, so each distinct chunk is normalised once.
        chunks: defaultdict[str, int] = defaultdict(count().__next__)
        batches, lengths = [], [0]
        for batch in batched(names, _BATCH_SIZE, strict=False):
            rows = list(map(str.split, batch))
            batches.append(np.fromiter(map(chunks.__getitem__, chain.from_iterable(rows)), int))
            lengths += map(len, rows)
        stems: defaultdict[str, int] = defaultdict(count().__next__)
        stem_indices: list[int] = []
        word_counts: list[int] = []
        for batch in batched(chunks, _BATCH_SIZE, strict=False):
            rows = list(map(split_words, batch))
            stem_indices += map(stems.__getitem__, self.stem_words(list(chain.from_iterable(rows))))
            word_counts += map(len, rows)
        chunk_stems = RaggedArray.from_lengths(
            np.array(stem_indices, int), np.array(word_counts, int)
        )
        flat = chunk_stems.select_rows(np.concatenate(batches))
        self.name_stems = RaggedArray(flat.values, flat.offsets[np.cumsum(lengths)])
        stems.default_factory = None
        self.indices: dict[str, int] = stems
        self.is_number = np.fromiter(map(str.isdigit, stems), bool)
        # One edit leaves the first or the last two letters of a word unchanged.
        self._by_prefix: defaultdict[str, list[str]] = defaultdict(list)
        self._by_suffix: defaultdict[str, list[str]] = defaultdict(list)
        for stem in filter(_can_vary, stems):
            self._by_prefix[stem[:2]].append(stem)
            self._by_suffix[stem[-2:]].append(stem)

    def __len__(self) -> int:
        return len(self.indices)

    def stem_words(self, words: list[str]) -> list[str]:
        """Each word's Snowball stem, or the word if the language has no stemmer."""
        if self._stemmer is None:
            return words
        pairs = zip(words, self._stemmer.stemWords(words), strict=True)
        return [stem if len(stem) >= _MIN_STEM_LENGTH else word for word, stem in pairs]

    def find_spelling_variants(self, stem: str) -> dict[int, float]:
        """The indices of the stems that are spelled most like `stem`, with edit similarities."""
        from rapidfuzz import distance, process  # Only pipelines with a linker need it.

        if not _can_vary(stem):
            return {}
        return {
            self.indices[variant]: similarity
            for choices in (self._by_prefix.get(stem[:2], []), self._by_suffix.get(stem[-2:], []))
            for variant, similarity, _ in process.extract(
                stem,
                choices,
                scorer=distance.Indel.normalized_similarity,
                limit=_MAX_VARIANTS,
                score_cutoff=_MIN_EDIT_SIMILARITY,
            )
        }

    def generate_spacing_variants(self, words: list[str]) -> Iterator[list[str]]:
        """`words` with two joined or one split, where that gives stems of the vocabulary."""
        yield ["".join(words)]
        for index, word in enumerate(words):
            before, after = words[:index], words[index + 1 :]
            if after and self._has_word(word + after[0]):
                yield [*before, word + after[0], *after[1:]]
            for split in range(2, len(word) - 1) if word.isalpha() else ():
                if self._has_word(word[:split]) and self._has_word(word[split:]):
                    yield [*before, word[:split], word[split:], *after]

    def _has_word(self, word: str) -> bool:
        return self.stem_words([word])[0] in self.indices


def _can_vary(stem: str) -> bool:
    """In a number or a short word, one character makes another name."""
    return len(stem) >= _MIN_VARIANT_LENGTH and not stem.isdigit()
