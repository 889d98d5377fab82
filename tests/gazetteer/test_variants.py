import pickle
from functools import cache

import pytest

from spacy_pu_ner.errors import InputError
from spacy_pu_ner.gazetteer.matcher import TermMatcher
from spacy_pu_ner.text.languages import create_blank_pipeline

get_pipeline = cache(create_blank_pipeline)
VERSION = [{"LOWER": "release"}, {"TEXT": {"REGEX": r"^\d+\.\d+$"}}]


def find_texts(matcher, text, lang="en"):
    doc = get_pipeline(lang)(text)
    return [doc[start:end].text for start, end, _ in matcher(doc)]


@pytest.mark.parametrize(
    ("lang", "term", "text", "expected"),
    [
        ("en", "sickle-cell trait", "has sickle cell trait", ["sickle cell trait"]),
        ("en", "sickle cell trait", "has sickle‑cell trait", ["sickle‑cell trait"]),
        ("de", "Sankt Anton", "in Sankt-Anton", ["Sankt-Anton"]),
        ("en", "Real Madrid", "Real - Madrid, Real—Madrid", []),
        ("en", "Saint-Denis - Paris", "Saint-Denis - Paris", ["Saint-Denis - Paris"]),
        ("en", "Rh-", "Rh or Rh-", ["Rh-"]),
        ("ru", "Королёв", "Королев и Королё\u0301в", ["Королев", "Королё\u0301в"]),
        ("he", "חיפה", "חֵיפָה", ["חֵיפָה"]),
        ("ar", "أسوان", "في اسوان", ["اسوان"]),
        ("el", "νόμος", "ο ΝΟΜΟΣ και ο νομός", ["ΝΟΜΟΣ"]),
        ("fr", "Évry", "à Evry, à EVRY", ["Evry", "EVRY"]),
        ("es", "Peña", "a PENA, a Pena", []),
        ("fi", "sääri", "on SAARI tai saari", []),
        ("tr", "kır", "bu kir, KİR, KIR ve kır", ["KIR", "kır"]),
        ("en", "Şanlıurfa", "in Şanliurfa", ["Şanliurfa"]),
        ("ko", "대구", "대구로 간 상대구단", ["대구"]),
        ("en", "a\ud83d", "see a\ud83d", ["a\ufffd"]),
    ],
)
def test_spelling_variants(lang, term, text, expected):
    assert find_texts(TermMatcher({"X": [term]}), text, lang) == expected


@pytest.mark.parametrize(
    ("lang", "terms", "text", "expected"),
    [
        ("en", ["renal artery", "mouse"], "mice with renal arteries", ["mice", "renal arteries"]),
        ("en", ["organ", "universe"], "a universal organization", []),
        ("en", ["NSAID", "AIDS"], "gave NSAIDs as Aid", ["NSAIDs"]),
        ("en", ["Rose", "Stones"], "Roses are roses, said Stone", []),
        ("cs", ["Praha", "Nový Jičín"], "v Praze a v Novém Jičíně", ["Praze", "Novém Jičíně"]),
        ("ta", ["மதுரை"], "மதுரையில்", ["மதுரையில்"]),
        ("xx", ["stone"], "stones, stone", ["stone"]),
    ],
)
def test_inflections(lang, terms, text, expected):
    matcher = TermMatcher({"X": terms}, match_inflections=True)
    assert find_texts(matcher, text, lang) == expected
    assert find_texts(pickle.loads(pickle.dumps(matcher)), text, lang) == expected


def test_inflections_are_off_by_default_and_follow_the_corpus_case():
    terms, text = {"DIS": ["Ulcer"], "PER": ["Rose"]}, "an ulcer, two ulcers, Rose and roses"
    assert find_texts(TermMatcher(terms), text) == ["ulcer", "Rose"]
    matcher = TermMatcher(terms, match_inflections=True).adapt_to_corpus([get_pipeline("en")(text)])
    assert find_texts(matcher, text) == ["ulcer", "ulcers", "Rose"]
    matcher.add_terms({"DIS": ["rash"]})
    assert find_texts(matcher, "two rashes") == ["rashes"]


def test_patterns_take_part_in_leftmost_longest_matching():
    terms = {"B": [VERSION, VERSION, "release"], "A": ["release 1.0", "2.0 beta", "old release"]}
    matcher = TermMatcher(terms)
    doc = get_pipeline("en")("release 1.0 release 2.0 beta old release 3.0")
    assert matcher(doc) == [(0, 2, "A"), (0, 2, "B"), (2, 4, "B"), (5, 7, "A")]
    assert (matcher.terms["B"], matcher.patterns) == (["release"], {"B": [VERSION]})
    for copy in (
        TermMatcher(matcher.term_lists),
        matcher.adapt_to_corpus([doc]),
        pickle.loads(pickle.dumps(matcher)),
    ):
        assert find_texts(copy, "see Release 4.2") == ["Release 4.2"]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ([{"pos": "NOUN"}], "pos needs a tagger"),
        ([{"TEXT": {"REGEX": "("}}], "unterminated"),
        ([{"COLOUR": "red"}], "COLOUR"),
        ([], "Invalid pattern"),
        (["a", "b"], "Invalid pattern"),
    ],
)
def test_an_invalid_pattern_changes_nothing(pattern, cause):
    matcher = TermMatcher()
    with pytest.raises(InputError, match=cause):
        matcher.add_terms({"X": ["Oslo", VERSION, pattern]})
    assert not len(matcher)
