import spacy
from spacy.strings import hash_string

from spacy_pu_ner.baselines.teixeira2011 import features
from spacy_pu_ner.text.privacy import find_savable_tokens
from spacy_pu_ner.text.tokens import TokenTable

nlp = spacy.blank("en")
TEXTS = [f"paid {letter} 4711 AB12" for letter in "abcdefghij"]


def list_savable_words(texts):
    tokens = TokenTable.from_docs(nlp.pipe(texts))
    return set(tokens.text[find_savable_tokens(tokens)])


def test_only_digit_free_words_of_three_distinct_documents_are_savable():
    texts = [*TEXTS, "twice thrice", "twice thrice x", "thrice", *["copied"] * 5, "long " * 7_000]
    assert list_savable_words(texts) == {"paid", "thrice"}
    assert list_savable_words([]) == set()


def test_the_passages_of_one_large_document_count_as_documents():
    text = "".join(f"{word} " * 9 + "paid " * 2_000 for word in ("Ana", "Bo", "Cy"))
    assert list_savable_words([text]) == {"paid"}


def test_crf_features_lose_the_other_words():
    tokens = TokenTable.from_docs(nlp.pipe(TEXTS))
    attributes = features.LexicalAttributes(features.guess_word_classes(tokens), list(tokens.text))
    hashes = features.extract_features(tokens, attributes, tokens.is_stop[:, None])
    kept = set(features.remove_private_words(hashes, tokens).ravel().tolist())
    for name in ("word", "lemma"):
        assert {word for word in tokens.text if hash_string(f"{name}={word}") in kept} == {"paid"}
