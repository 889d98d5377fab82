"""The listed terms that the corpus lacks. They show what else each list means."""

from heapq import nsmallest
from zlib import crc32

from numpy.typing import NDArray
from spacy.tokens import Doc

from ..corpus.supervision import Terms
from ..gazetteer.patterns import remove_patterns
from ..models.encoded_corpus import EncodedCorpus
from ..text.normalization import normalize_term
from ..text.spans import SpanTable
from ..text.tokens import TokenTable

# Encoding takes time, so at most this many are sampled from a list, and in all.
_MAX_LABEL_TERMS, _MAX_TERMS = 150, 600


def encode_unseen_terms(
    encoded: EncodedCorpus, terms: Terms, matches: SpanTable
) -> tuple[NDArray, SpanTable]:
    """Encode a sample of the `terms` that have none of `matches`, each as a text of its own.

    RETURNS (tuple[NDArray, SpanTable]): The components of their tokens, and the terms among those.
    """
    corpus, docs, rows, start = encoded.corpus, [], [], 0
    seen = set(corpus.get_keys(matches))
    count = min(_MAX_LABEL_TERMS, _MAX_TERMS // len(corpus.labels))
    for index, label in enumerate(corpus.labels):
        starts = matches.start[matches.label == index]
        is_name = 2 * corpus.is_capitalized[starts].sum() > len(starts)
        # A sample by hash is the same in every fit, so it is encoded once.
        sample = nsmallest(count + len(seen), remove_patterns(terms.get(label, ())), _hash_term)
        for term in [term for term in sample if normalize_term(term) not in seen][:count]:
            docs.append(Doc(corpus.docs[0].vocab, _match_case(term, is_name).split()))
            rows.append((start, start := start + len(docs[-1]), index))
    return encoded.project_tokens(TokenTable.from_docs(docs)), SpanTable.from_rows(rows)


def _hash_term(term: str) -> int:
    return crc32(term.encode())


def _match_case(term: str, is_name: bool) -> str:
    """Write `term` as the corpus writes the label's matches, whatever the case of the list."""
    if is_name:
        return term.title() if term.islower() or term.isupper() else term
    return " ".join(word.lower() if word.istitle() else word for word in term.split())
