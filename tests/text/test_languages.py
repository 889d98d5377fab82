import pytest

from spacy_pu_ner.text.languages import check_language, identify_language, resolve_language


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["", "The council will meet on Monday to discuss the new budget. \ud83d"], "en"),
        (["El ayuntamiento se reunirá el lunes para hablar del nuevo presupuesto."], "es"),
        (["Jeg vet ikke hva kommunen skal gjøre med det nye budsjettet etter møtet."], "nb"),
        (["市议会将于星期一开会讨论新的预算。"], "zh"),
        (["Bydd y cyngor yn cyfarfod ddydd Llun i drafod y gyllideb newydd."], "xx"),
        (["Ana Bo flew to Oslo."], None),
        (["12 34"], "xx"),
        ([], "xx"),
    ],
)
def test_identify_language(texts, expected):
    assert identify_language(iter(texts)) == expected


def test_korean_needs_no_mecab():
    assert check_language("ko") == "ko"


def test_an_unidentified_language_is_english_with_a_warning(caplog):
    texts, lang = resolve_language(iter(["Oslo"]), None)
    assert (list(texts), lang) == (["Oslo"], "en")
    assert "cannot be identified" in caplog.text
