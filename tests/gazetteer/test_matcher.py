import pickle
import random
import re

import pytest
import spacy
from spacy.tokens import Doc

from spacy_pu_ner.errors import InputError
from spacy_pu_ner.gazetteer import matcher as matcher_module
from spacy_pu_ner.gazetteer import term_index
from spacy_pu_ner.gazetteer.matcher import Match, TermMatcher
from spacy_pu_ner.text.casing import CaseProfile, LetterCase
from spacy_pu_ner.text.normalization import normalize_term
from spacy_pu_ner.text.tokens import TokenTable

english = spacy.blank("en")


def find_texts(matcher, text, nlp=english):
    doc = nlp(text)
    return [doc[start:end].text for start, end, _ in matcher(doc)]


def create_adapted_matcher(terms, corpus, nlp=english):
    return TermMatcher(terms).adapt_to_corpus(nlp.pipe(corpus))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Zürich", "ZU\u0308RICH"),
        ("Côte d’Ivoire", "côte d ' ivoire"),
        ("Guinea–Bissau", "Guinea - Bissau"),
        ("Guinea\u2011Bissau", "Guinea-Bissau"),
        ("La\u00a0Paz", " La \t\nPaz "),
        ("Amster\u00addam", "\ufeffAmsterdam\u200b"),
        ("Sheﬃeld", "Ｓｈｅｆｆｉｅｌｄ"),
        ("“Ajax”", '"Ajax"'),
        ("Gießen", "GIESSEN"),
        ("İzmir", "izmir"),
        ("Iğdır", "IĞDIR"),
        ("北京 大学", "北京大学"),
    ],
)
def test_normalization_merges_equivalent_spellings(one, other):
    assert normalize_term(one) == normalize_term(other) == normalize_term(normalize_term(one))


@pytest.mark.parametrize(
    ("one", "other"),
    [("Iran", "I ran"), ("Peña", "Pena"), ("C++", "C"), ("U.S.", "US"), ("काम", "का म")],
)
def test_normalization_keeps_visible_differences(one, other):
    assert normalize_term(one) != normalize_term(other)


@pytest.mark.parametrize(
    ("terms", "text", "expected"),
    [
        (["Port of Long Beach Police", "Long Beach"], "the Port of Long Beach", ["Long Beach"]),
        (["York", "York Minster"], "York Minster in York", ["York Minster", "York"]),
        (["Red Sea", "Sea Trade Office"], "Red Sea Trade Office", ["Red Sea"]),
        (["Eve", "mycin"], "Every erythromycin dose, said Eve.", ["Eve"]),
        (["Togo", "Benin"], "Togo Benin Togo", ["Togo", "Benin", "Togo"]),
        (["El Paso"], "to  El\n  Paso \n now", ["El\n  Paso"]),
        (["Málaga"], "in Ma\u0301laga", ["Ma\u0301laga"]),
        (["Bell's palsy", "IL - 6"], "Bell ’ s palsy, IL-6", ["Bell ’ s palsy", "IL-6"]),
        (["3M", "mg"], "3M sold 10mg", ["3M", "mg"]),
        (["Iran"], "I ran", []),
        (["S"], "the U.S. won", []),
        (["Oslo"], "", []),
        (["", " ", "\u200b"], "a  b \u200b", []),
    ],
)
@pytest.mark.parametrize("case", matcher_module.CASE_MODES)
def test_matches_in_every_mode(terms, text, expected, case):
    assert find_texts(TermMatcher({"X": terms}, case=case), text) == expected


def test_longest_wins_across_labels_and_a_shared_term_gives_each_label():
    matcher = TermMatcher({"PER": ["Georgia"], "LOC": ["Georgia"], "ORG": ["Georgia Tech"]})
    assert matcher(english("Georgia Tech, Georgia")) == [
        Match(0, 2, "ORG"),
        Match(3, 4, "LOC"),
        Match(3, 4, "PER"),
    ]


def test_tokenization_by_case_makes_no_difference():
    matcher = TermMatcher({"X": ["mt. hood", "ACME CORP.", "3m"]}, case="ignore")
    assert find_texts(matcher, "Mt. Hood, Acme Corp. and 3M") == ["Mt. Hood", "Acme Corp.", "3M"]


def test_text_without_spaces():
    matcher = TermMatcher({"X": ["上海", "上海银行", "IBM公司"]})
    text = "上海银行和IBM公司都在上海。"
    assert find_texts(matcher, text, spacy.blank("zh")) == ["上海银行", "IBM公司", "上海"]


def test_a_longer_term_in_the_wrong_case_does_not_hide_a_shorter_one():
    matcher = TermMatcher({"X": ["Rio Grande", "Rio"]}, case="exact")
    assert find_texts(matcher, "Rio grande, RIO") == ["Rio"]


def match_by_brute_force(terms, doc, case):
    def split_words(text, hyphen="-"):
        text = re.sub(r"(?<=\w)-(?=\w)", hyphen, text.lower() if case == "ignore" else text)
        return re.findall(r"\w+|\S", text)

    def list_spellings(term):
        spaced = " ".join(split_words(term)).replace(" - ", " ").split()
        return [split_words(term), split_words(term, " "), spaced]

    matches, start = [], 0
    while start < len(doc):
        for end in range(len(doc), start, -1):
            if doc[start].is_space or doc[end - 1].is_space:
                continue
            span_words = split_words(doc[start:end].text, " ")
            if labels := [
                label
                for label in sorted(terms)
                if any(span_words in list_spellings(term) for term in terms[label])
            ]:
                matches += [(start, end, label) for label in labels]
                start = end - 1
                break
        start += 1
    return matches


@pytest.mark.parametrize("case", ["exact", "ignore"])
def test_agrees_with_brute_force(case):
    rng = random.Random(0)
    words = ["a", "A", "b", "ab", "é", "É", "-", "a-b", "b."]
    total = 0
    for _ in range(300):
        terms = {
            label: [" ".join(rng.choices(words, k=rng.randint(1, 3))) for _ in range(4)]
            for label in "XY"
        }
        doc = Doc(english.vocab, words=rng.choices([*words, "\n", "c"], k=rng.randint(0, 12)))
        expected = match_by_brute_force(terms, doc, case)
        assert TermMatcher(terms, case=case)(doc) == expected, (terms, doc.text)
        total += len(expected)
    assert total > 300


def test_many_words_match_while_the_caches_are_cleared(monkeypatch):
    monkeypatch.setattr(term_index, "_MAX_CACHED_TOKENS", 50)
    monkeypatch.setattr(matcher_module, "_MAX_CACHED_LABELS", 50)
    matcher = TermMatcher({"X": [f"w{n}" for n in range(0, 10_000, 2)]})
    for first in range(0, 10_000, 2_000):
        doc = Doc(english.vocab, words=[f"w{n}" for n in range(first, first + 2_000)])
        assert [match.start for match in matcher(doc)] == list(range(0, 2_000, 2))


@pytest.mark.parametrize(
    ("term", "text", "matches"),
    [
        ("Kenya", "KENYA VOTES", True),
        ("Lung Cancer", "has lung cancer", True),
        ("LUNG CANCER", "has lung cancer", True),
        ("heparin", "Heparin helped", True),
        ("NATO", "said Nato", True),
        ("May", "ask May", True),
        ("May", "it may rain", False),
        ("May", "IT MAY RAIN", False),
        ("WHO", "Who came?", False),
        ("AIDS", "hearing aids", False),
        ("AChE", "a dull ache", False),
    ],
)
def test_smart_case_by_shape(term, text, matches):
    assert bool(find_texts(TermMatcher({"X": [term]}), text)) is matches


def test_stop_words_can_be_given():
    assert find_texts(TermMatcher({"X": ["Rose", "May"]}, stop_words=["rose"]), "rose may") == [
        "may"
    ]


NEWS = [
    "They hope that Maria will tell us about the US and Japan.",
    "We met Will and Hope in Japan, and we hope they will call us.",
    "HOPE FADES IN JAPAN\nHope is all we have. Will you come? Maria will.",
]
CLINIC = [
    "Patients with breast cancer or AIDS had delirium, and all had a fever.",
    "Delirium is common in ALL and in AIDS, as is fever. Hearing aids help.",
]
CASE_CONVERSIONS = [str, str.upper, str.lower, str.title]


def test_profile_leaves_out_sentence_starts_and_headlines():
    profile = CaseProfile.from_tokens(TokenTable.from_docs(english.pipe(NEWS)))
    assert profile.get_fraction("HOPE", LetterCase.LOWER) == 2 / 3
    assert profile.get_fraction("us", LetterCase.UPPER) == 1 / 3
    assert profile.get_fraction("japan", LetterCase.TITLE) == 1
    assert profile.get_fraction("fades", LetterCase.LOWER) is None


@pytest.mark.parametrize("convert_case", CASE_CONVERSIONS)
def test_names_do_not_label_common_words(convert_case):
    names = {"PER": ["Will", "Hope", "Maria"], "LOC": ["US", "Japan"]}
    matcher = create_adapted_matcher(
        {label: map(convert_case, names[label]) for label in names}, NEWS
    )
    assert [find_texts(matcher, text) for text in NEWS] == [
        ["Maria", "US", "Japan"],
        ["Will", "Hope", "Japan"],
        ["JAPAN", "Maria"],
    ]


@pytest.mark.parametrize("convert_case", CASE_CONVERSIONS)
def test_a_vocabulary_matches_lower_case_but_its_acronyms_do_not(convert_case):
    terms = ["Breast Cancer", "Delirium", "fever", "AIDS", "ALL"]
    matcher = create_adapted_matcher({"DISEASE": map(convert_case, terms)}, CLINIC)
    assert [find_texts(matcher, text) for text in CLINIC] == [
        ["breast cancer", "AIDS", "delirium", "fever"],
        ["Delirium", "ALL", "AIDS", "fever"],
    ]


def test_a_capitalized_entry_follows_its_label_and_its_own_occurrences():
    corpus = ["She had aspirin, codeine, heparin, morphine and Calm, then Calm again, and is calm."]
    terms = ["aspirin", "codeine", "heparin", "Morphine", "Calm"]
    matcher = create_adapted_matcher({"DRUG": terms}, corpus)
    assert find_texts(matcher, corpus[0]) == [*terms[:3], "morphine", "Calm", "Calm"]


@pytest.mark.parametrize("convert_case", [str, str.lower])
def test_common_words_among_names_do_not_match_in_lower_case(convert_case):
    corpus = ["We saw Arsenal, Ajax, Porto and Lazio in the city, in a storm, and paid the bill."]
    names = ["Arsenal", "Ajax", "Porto", "Lazio"]
    terms = [*map(convert_case, names), "Storm", "City", "Bill"]
    assert find_texts(create_adapted_matcher({"ORG": terms}, corpus), corpus[0]) == names


def test_lower_case_entries_match_among_names():
    corpus = ["She took Advil, Tums and Aleve, then ibuprofen, with the tums of old."]
    matcher = create_adapted_matcher({"DRUG": ["Advil", "Tums", "Aleve", "ibuprofen"]}, corpus)
    assert find_texts(matcher, corpus[0]) == ["Advil", "Tums", "Aleve", "ibuprofen"]


@pytest.mark.parametrize("convert_case", [str.lower, str.upper])
def test_a_corpus_in_one_case(convert_case):
    text = convert_case("Maria will tell us about NATO and Japan.")
    matcher = create_adapted_matcher({"X": ["Maria", "Will", "US", "NATO", "Japan"]}, [text])
    assert find_texts(matcher, text) == convert_case("Maria NATO Japan").split()


def test_german_and_a_caseless_script():
    german, chinese = spacy.blank("de"), spacy.blank("zh")
    text = "Wir essen in Essen und fahren nach Köln. Köln ist nah."
    matcher = create_adapted_matcher({"LOC": ["essen", "köln"]}, [text], german)
    assert find_texts(matcher, text, german) == ["Essen", "Köln", "Köln"]
    text = "他从上海去了NBA。"
    matcher = create_adapted_matcher({"X": ["上海", "NBA"]}, [text], chinese)
    assert find_texts(matcher, text, chinese) == ["上海", "NBA"]


def test_an_adapted_matcher_is_a_copy_that_grows_and_pickles():
    original = TermMatcher({"PER": ["Maria"]})
    matcher = original.adapt_to_corpus(english.pipe(NEWS))
    assert find_texts(matcher, "I hope Hope sees Maria") == ["Maria"]
    matcher.add_terms({"PER": ["Hope", "Maria"]})
    assert matcher.terms == {"PER": ["Maria", "Hope"]}
    assert find_texts(pickle.loads(pickle.dumps(matcher)), "I hope Hope sees Maria") == [
        "Hope",
        "Maria",
    ]
    assert (original.terms, original.profile) == ({"PER": ["Maria"]}, None)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        (["Oslo"], "not a list"),
        ({"LOC": "Oslo"}, "list of strings"),
        ({"LOC": None}, "list of strings"),
        ({"A": ["Rome"], "LOC": ["Oslo", 7]}, "must be a string"),
        ({" ": ["Oslo"]}, "non-empty string"),
        ({"LOC": ["x" * 1_001]}, "1,001 characters"),
        ({f"L{n}": [] for n in range(200)}, "201 labels"),
        ({"LOC": ["a", "b", "c", "d"]}, "5 terms"),
    ],
)
def test_invalid_terms_change_nothing(terms, cause, monkeypatch):
    monkeypatch.setattr(matcher_module, "MAX_TERMS", 4)
    matcher = TermMatcher({"LOC": ["Bern"]})
    with pytest.raises(InputError, match=cause):
        matcher.add_terms(terms)
    assert matcher.terms == {"LOC": ["Bern"]}
    assert find_texts(matcher, "Bern Oslo Rome") == ["Bern"]


def test_unknown_case_mode():
    with pytest.raises(InputError, match="'lower'"):
        TermMatcher(case="lower")
