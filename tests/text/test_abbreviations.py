import numpy as np
import spacy
from hypothesis import example, given, settings
from hypothesis import strategies as st

from spacy_pu_ner.text.abbreviations import resolve_in_documents
from spacy_pu_ner.text.spans import SpanTable
from spacy_pu_ner.text.tokens import TokenTable

nlp = spacy.blank("en")
fragments = st.sampled_from(["heart failure", "failure", "heart", "( HF )", "( HF", ")", "HF", "x"])
documents = st.lists(fragments, max_size=5).map(" ".join)


def find_entities(texts):
    tokens = TokenTable.from_docs(nlp.pipe(texts))
    mentions = SpanTable.from_flags(tokens.text == "failure", np.ones(len(tokens), dtype=bool))
    starts = resolve_in_documents(tokens, mentions).start
    return [tokens.token[starts[tokens.doc[starts] == doc]].tolist() for doc in range(len(texts))]


def test_an_abbreviation_gets_the_label_of_its_long_form():
    assert find_entities(["heart failure ( HF ) x HF", "HF"]) == [[1, 3, 6], []]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(documents, max_size=4))
@example(["heart", "failure ( HF )"])
@example(["heart failure ( HF", ")"])
def test_entities_do_not_depend_on_the_batch(texts):
    assert find_entities(texts) == [find_entities([text])[0] for text in texts]
