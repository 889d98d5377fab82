import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_pu_ner.text.spans import SpanTable

TOKEN_COUNT = 12
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
flags = st.lists(st.booleans(), min_size=TOKEN_COUNT, max_size=TOKEN_COUNT).map(np.array)


def find_runs(inside, begins):
    runs = []
    for token in np.flatnonzero(inside).tolist():
        if runs and runs[-1][1] == token and not begins[token]:
            runs[-1] = (runs[-1][0], token + 1, 0)
        else:
            runs.append((token, token + 1, 0))
    return runs


rows = st.builds(find_runs, flags, flags)


@seeded
@given(flags, flags)
def test_from_flags(inside, begins):
    assert SpanTable.from_flags(inside, begins).to_rows() == find_runs(inside, begins)


@seeded
@given(rows)
def test_span_indices_and_means(given):
    spans, indices = SpanTable.from_rows(given), [-1] * TOKEN_COUNT
    for index, (start, end, _) in enumerate(given):
        indices[start:end] = [index] * (end - start)
    assert spans.get_span_indices(TOKEN_COUNT).tolist() == indices
    assert spans.get_token_mask(TOKEN_COUNT).tolist() == [index >= 0 for index in indices]
    values = torch.arange(TOKEN_COUNT).square().float()
    means = [values[start:end].mean().item() for start, end, _ in given]
    assert spans.pool_mean(values).tolist() == pytest.approx(means)


@seeded
@given(rows, rows)
def test_relations(left_rows, right_rows):
    left, right = SpanTable.from_rows(left_rows), SpanTable.from_rows(right_rows)
    assert left.find_containing(right).tolist() == [
        next((i for i, a in enumerate(left_rows) if a[0] <= b[0] and b[1] <= a[1]), -1)
        for b in right_rows
    ]
    assert left.has_overlap(right).tolist() == [
        any(a[0] < b[1] and b[0] < a[1] for b in right_rows) for a in left_rows
    ]
    assert (left | right).to_rows() == sorted(left_rows + right_rows, key=lambda row: row[0])


@seeded
@given(rows, flags)
def test_trim_edges(given, may_be_edge):
    edges = [
        [token for token in range(start, end) if may_be_edge[token]] for start, end, _ in given
    ]
    expected = [(indices[0], indices[-1] + 1, 0) for indices in edges if indices]
    assert SpanTable.from_rows(given).trim_edges(may_be_edge).to_rows() == expected


def test_spans_with_the_same_start_are_ambiguous():
    spans = SpanTable.from_rows([(0, 1, 0), (1, 3, 0), (1, 3, 1), (4, 5, 1)])
    assert spans.is_ambiguous.tolist() == [False, True, True, False]
