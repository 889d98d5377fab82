import pytest
import spacy

from spacy_pu_ner.errors import InputError
from spacy_pu_ner.pipeline.readers import sample_examples

TEXTS = [f"text number {number}" for number in range(1_000)]


def sample_texts(texts, max_tokens=1_000_000, seed=0, nlp=None):
    examples = sample_examples(nlp or spacy.blank("en"), iter(texts), max_tokens, seed)
    return [example.predicted for example in examples]


def test_a_small_corpus_is_taken_whole_without_its_blank_texts():
    assert [doc.text for doc in sample_texts(["b", "", " \n", "a"])] == ["b", "a"]


def test_a_large_corpus_gives_a_seeded_sample_in_order_and_says_so(caplog):
    caplog.set_level("INFO", "spacy_pu_ner")
    first, again, other = (
        [int(doc[2].text) for doc in sample_texts(TEXTS, 300, s)] for s in (0, 0, 1)
    )
    assert first == again == sorted(first) != other
    assert len(first) == 100
    assert 30 < sum(number < 500 for number in first) < 70
    assert "100 of 1,000 texts" in caplog.text


def test_the_sample_includes_terms_that_uniform_sampling_would_miss():
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_gazetteer").add_terms({"RARE": ["quince", "medlar"], "COMMON": ["number"]})
    texts = [*TEXTS, "a quince fell", "a medlar fell", "that medlar rotted"]
    for seed in range(3):
        tokens = [token.text for doc in sample_texts(texts, 30, seed, nlp) for token in doc]
        assert [tokens.count(word) for word in ("quince", "medlar", "number")] == [1, 1, 8]


def test_a_long_document_is_sampled_in_parts():
    text = " ".join(TEXTS * 8)
    parts = sample_texts([text])
    assert len(parts) > 1
    assert " ".join(doc.text for doc in parts) == text
    assert len(sample_texts([text], 100)) == 1


def test_the_pipelines_tokenizer_is_used_but_not_its_vocabulary():
    nlp = spacy.blank("en")
    nlp.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    [doc] = sample_texts(["gimme canaries"], nlp=nlp)
    assert [token.text for token in doc] == ["gim", "me", "canaries"]
    assert "canaries" not in nlp.vocab.strings


def test_a_language_without_spaces():
    [doc] = sample_texts(["我在北京"], nlp=spacy.blank("zh"))
    assert len(doc) == 4


@pytest.mark.parametrize(("texts", "budget", "cause"), [([" "], 9, "no text"), (["a"], 0, "max_")])
def test_nothing_to_sample(texts, budget, cause):
    with pytest.raises(InputError, match=cause):
        sample_texts(texts, budget)
