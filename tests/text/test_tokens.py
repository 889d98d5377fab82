from itertools import pairwise

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_pu_ner.text.spans import SpanTable
from spacy_pu_ner.text.tokens import MAX_PASSAGE_TOKENS, TokenTable, split_into_chunks

nlp = spacy.blank("en")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
parts = st.sampled_from(["the", "Oslo", ".", ",", " ", " ", "  ", "\n", "\t", "\xa0", "\r\n"])
corpora = st.lists(st.lists(parts, max_size=10).map("".join).map(nlp), max_size=4)


def create_table(*texts):
    return TokenTable.from_docs(map(nlp, texts))


@seeded
@given(corpora)
def test_rows_are_the_tokens_that_are_not_white_space(docs):
    tokens = TokenTable.from_docs(docs)
    expected = []
    for index, doc in enumerate(docs):
        for token in doc:
            before = doc.text[: token.idx]
            gap = before[len(before.rstrip()) :]
            first = not before.strip()
            row = token.text, index, token.i, token.is_stop, bool(gap), first or "\n" in gap, first
            expected += [] if token.is_space else [row]
    assert list(zip(*vars(tokens).values(), strict=True)) == expected
    text, starts, ends = tokens.reconstruct_text()
    assert [text[start:end] for start, end in zip(starts, ends, strict=True)] == list(tokens.text)


@seeded
@given(corpora, st.integers(0, 3), st.integers(1, 4))
def test_align_matches_and_get_texts(docs, start, length):
    doc_spans = [doc[start : start + length] for doc in docs]
    matches = [[(s.start, s.end, "B"), (0, 1, "other")] if len(s) else [] for s in doc_spans]
    tokens = TokenTable.from_docs(docs)
    spans = tokens.align_matches(matches, ["A", "B"])
    assert tokens.get_texts(spans) == [
        " ".join(s.text.split()) for s in doc_spans if s.text.strip()
    ]
    assert set(spans.label) <= {1}


@seeded
@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=20), st.integers(1, 12))
def test_chunks_cover_everything_within_the_limit(items, limit):
    sizes = [size for size, _ in items]
    plain = list(split_into_chunks(np.cumsum(sizes), limit))
    for chunks in (
        plain,
        split_into_chunks(np.cumsum(sizes), limit, np.array([flag for _, flag in items])),
    ):
        covered = []
        for first, last in chunks:
            assert sum(sizes[first:last]) <= limit or last == first + 1
            covered += range(first, last)
        assert covered == list(range(len(items)))
    assert all(sum(sizes[first : last + 1]) > limit for first, last in plain[:-1])


@pytest.mark.parametrize(
    ("before", "is_line_start"),
    [
        ("A heading\n", True),
        ("word " * 12 + "\n", False),
        ("word " * 12 + "\r\n", False),
        ("word " * 12 + ".\n", True),
        ("word " * 12 + "\n\n", True),
    ],
)
def test_a_wrapped_line_is_not_a_new_one(before, is_line_start):
    assert create_table(before + "Next").is_line_start[-1] == is_line_start


def test_unicode_form_makes_no_difference():
    tokens = create_table("Zoe\u0308 Zo\xeb")
    assert tokens.get_texts(SpanTable.from_rows([(0, 2, 0)])) == ["Zo\xeb Zo\xeb"]


def test_a_long_document_is_split_between_sentences():
    tokens = create_table("One two three four five six. " * 700, "Short.")
    passages = tokens.get_passages()
    assert [tokens.text[passage][0] for passage in passages] == ["One", "One", "One", "Short"]
    assert all(passage.stop - passage.start <= MAX_PASSAGE_TOKENS for passage in passages)
    batches = list(tokens.iter_batches(3_000))
    assert [(batch.start, batch.stop) for batch in batches] == list(pairwise([0, 1995, 4902]))
