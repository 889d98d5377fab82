import numpy as np
import pytest
import spacy
import torch
from spacy.tokens import Span

from spacy_pu_ner.models.decoding import decode, pool_label_logits
from spacy_pu_ner.pipeline.entities import annotate_docs
from spacy_pu_ner.text.spans import SpanTable
from spacy_pu_ner.text.tokens import TokenTable

nlp = spacy.blank("en")


def decode_text(text, inside, begins=(), second_label=(), **settings):
    logits = torch.zeros(len(inside), 4)
    logits[:, 0], logits[:, 1], logits[:, 2] = torch.tensor(inside).logit(), -1, 1
    logits[list(begins), 1], logits[list(second_label), 3] = 1, 3
    return decode(logits, TokenTable.from_docs([nlp(text)]), **settings)


def test_a_mention_has_one_label_and_its_words_mean_confidence():
    spans = decode_text("A B c D E F", [0.9, 0.7, 0.1, 0.6, 0.6, 0.9], second_label=[0, 3])
    assert spans.to_rows() == [(0, 2, 1), (3, 6, 0)]
    assert spans.score.tolist() == pytest.approx([0.8, 0.7])


def test_neighbours_are_kept_apart_by_a_beginning_or_a_line_break():
    assert decode_text("A B C\nD", [0.9] * 4, begins=[1]).to_rows() == [
        (0, 1, 0),
        (1, 3, 0),
        (3, 4, 0),
    ]


@pytest.mark.parametrize(
    ("threshold", "starts_and_ends"),
    [(0, [(0, 2), (3, 4)]), (0.5, [(0, 2), (3, 4)]), (0.7, [(0, 2)]), (1, [])],
)
def test_a_threshold_drops_mentions_whole(threshold, starts_and_ends):
    spans = decode_text("A B c D e F", [0.99, 0.6, 0.1, 0.6, 0.1, 0.3], threshold=threshold)
    assert [row[:2] for row in spans.to_rows()] == starts_and_ends


def test_only_edges_are_trimmed():
    inside = [0.9] * 5 + [0.1, 0.9]
    spans = decode_text("the Bank of Oslo , x of", inside, edge_shapes=["A"], threshold=0)
    assert spans.to_rows() == [(1, 4, 0)]


def test_learned_ends_and_the_label_count_towards_confidence():
    spans = decode_text("a B C d", [0.1, 0.9, 0.8, 0.3], has_boundaries=True, threshold=0)
    # The weakest word, the less clear end, and the softmax of the label logits 1 and 0.
    assert spans.score.tolist() == pytest.approx([0.8 * 0.7 * 0.73106], abs=1e-4)


def test_a_hashtag_keeps_its_sign():
    spans = decode_text("#Oslo # Rome", [0.1, 0.9, 0.1, 0.9], edge_shapes=["A"], threshold=0)
    assert spans.to_rows() == [(0, 2, 0), (3, 4, 0)]


def test_nothing_to_decode():
    assert (
        decode_text("a b", [0.1, 0.1]).to_rows()
        == decode_text("", [], edge_shapes=["A"]).to_rows()
        == []
    )


@pytest.mark.parametrize(
    ("overwrite", "entities", "scored"),
    [
        (False, ["B/OLD", "C/NEW", "D/OLD", "E/NEW"], {"C": 0.7, "E": 0.8}),
        (True, ["A  B/NEW", "C/NEW", "D/OLD", "E/NEW"], {"A  B": 0.6, "C": 0.7, "E": 0.8}),
    ],
)
def test_earlier_entities(overwrite, entities, scored):
    docs = [nlp(""), doc := nlp("A  B C D E"), nlp(" ")]
    doc.ents = [Span(doc, 2, 3, "OLD"), Span(doc, 4, 5, "OLD", kb_id="Q1"), Span(doc, 5, 6, "NEW")]
    mentions = SpanTable.from_rows([(0, 2, 0), (2, 3, 0), (4, 5, 0)])
    mentions.score[:] = 0.6, 0.7, 0.8
    annotate_docs(
        docs, TokenTable.from_docs(docs), mentions, ["NEW"], spans_key="key", overwrite=overwrite
    )
    assert [f"{span.text}/{span.label_}" for span in doc.ents] == entities
    assert doc.ents[2].kb_id_ == "Q1"
    group = doc.spans["key"]
    assert dict(zip(map(str, group), group.attrs["scores"], strict=True)) == scored
    assert docs[0].spans["key"].attrs == docs[2].spans["key"].attrs == {"scores": []}


def test_label_logits_are_pooled_over_a_words_entity_tokens_in_one_document():
    tokens = TokenTable.from_docs(map(nlp, ["Ajax AJAX ajax Oslo", "Ajax"]))
    logits = np.array([[1, 0, 10], [1, 0, -10], [-1, 0, 4], [1, 0, 5], [1, 0, 6]], np.float32)
    pool_label_logits(logits, tokens)
    assert logits[:, 2].tolist() == pytest.approx([3, -3, 4, 5, 6])
