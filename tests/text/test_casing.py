import pytest
import spacy

from spacy_pu_ner.text import casing
from spacy_pu_ner.text.tokens import TokenTable


def test_letter_case_has_the_indices_of_saved_models():
    words = ["NATO", "Oslo", "cat", "iPhone", "12"]
    assert list(map(casing.get_letter_case, words)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "is_acronym", "is_all_caps"),
    [("U.S.", True, True), ("AChE", True, False), ("K", True, False), ("HEADLINE", False, True)],
)
def test_acronyms_and_capitals(text, is_acronym, is_all_caps):
    assert (casing.is_acronym(text), casing.is_all_caps(text)) == (is_acronym, is_all_caps)


def test_forced_capitals_do_not_count_against_a_common_word():
    tokens = TokenTable.from_docs([spacy.blank("en")("Rain hit Oslo. Rain, rain\nRAIN ENDS")])
    is_forced = casing.compute_cases(tokens) == casing.LetterCase.FORCED
    assert is_forced.nonzero()[0].tolist() == [0, 4, 7, 8]
    assert set(tokens.text[casing.find_common_words(tokens)]) == {"Rain", "rain", "RAIN", "hit"}
