"""Which words of a training corpus a saved model may have features for."""

from collections import Counter
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .tokens import TokenTable

MIN_DOCUMENT_FREQUENCY = 3
# A corpus of fewer documents is a few large files, so its passages count as documents.
_MIN_DOCUMENT_COUNT = 10


def find_savable_tokens(tokens: TokenTable) -> NDArray:
    """For each token, whether its text has no digit and occurs in several distinct documents.

    A hash of any other word could be inverted by guessing, and may identify a person or account.
    """
    texts = tokens.text.tolist()
    starts = np.flatnonzero(np.diff(tokens.doc, prepend=-1))
    if len(starts) < _MIN_DOCUMENT_COUNT:
        starts = np.flatnonzero(tokens.is_passage_start)
    documents = {frozenset(texts[start:end]) for start, end in pairwise([*starts, len(texts)])}
    frequencies = Counter(word for document in documents for word in document)
    savable = {
        word
        for word, frequency in frequencies.items()
        if frequency >= MIN_DOCUMENT_FREQUENCY and not any(map(str.isdigit, word))
    }
    return np.array([text in savable for text in texts], dtype=bool)
