"""Abbreviations that a document defines."""

import pytest

from spacy_pu_ner.linking.definitions import Definitions


@pytest.mark.parametrize(
    ("text", "mention", "expected"),
    [
        ("We met the World Health Organization (WHO).", "WHO", "World Health Organization"),
        ("The WHO (World Health Organization) met.", "WHO", "World Health Organization"),
        ("El Banco Central Europeo (BCE, 1998) abre.", "BCE", "Banco Central Europeo"),
        ("On ataxia-telangiectasia (A-T).", "A-T", "ataxia-telangiectasia"),
        ("A Wilms tumor (WT) grew.", "bilateral WTs", "bilateral Wilms tumor"),
        ("Two Wilms tumors (WTs) grew.", "WT-like", "Wilms tumors-like"),
        ("A Wilms tumor (WT) grew.", "Wilms tumor (WT)", "Wilms tumor ()"),
        ("Acme Tools (AT) and Alpha Trade (AT).", "AT", "Acme Tools"),
        ("The Acme Tools factory (USA) closed.", "USA", "USA"),
        ("Visit Paris (France).", "Paris", "Paris"),
        ("Pfizer (Pfizer Inc) grew.", "Pfizer", "Pfizer"),
        ("Use Fast Ice (fine in Italy).", "Ice", "Ice"),
        ("(WT) starts the text.", "WT", "WT"),
    ],
)
def test_a_defined_abbreviation_is_expanded(text, mention, expected):
    assert Definitions(text, []).expand_mention(mention) == expected


def test_a_tagged_long_form_may_have_its_initials_in_another_order():
    text = "myotonic dystrophy (DM), made by Bayer (USA)"
    definitions = Definitions(text, [(0, 18), (20, 22), (33, 38), (40, 43)])
    assert definitions.expand_mention("DM") == "myotonic dystrophy"
    assert definitions.expand_mention("USA") == "USA"
