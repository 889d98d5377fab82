import pickle
import re

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc

from spacy_pu_ner.errors import InputError
from spacy_pu_ner.text.tokenization_check import TokenizationCheck, count_token_differences
from spacy_pu_ner.text.tokenizer import TOKENIZER_NAME, SegmenterTokenizer

CONFIG = {"@tokenizers": TOKENIZER_NAME}
LANGUAGES = ["en", "de", "fi", "tr", "ko", "zh", "xx"]


def create_pipeline(lang):
    return spacy.blank(lang, config={"nlp": {"tokenizer": CONFIG}})


@pytest.fixture(scope="module")
def pipelines():
    return {lang: create_pipeline(lang) for lang in LANGUAGES}


def list_tokens(doc):
    return [token.text for token in doc if not token.is_space]


@pytest.mark.parametrize(
    ("lang", "text", "expected"),
    [
        ("en", "heparin/6-MP+insulin", "heparin / 6 - MP + insulin"),
        ("en", "codeine(30 mg);then", "codeine ( 30 mg ) ; then"),
        ("en", "in Quito.[2][3] or Hanoi¹²", "in Quito . [ 2 ] [ 3 ] or Hanoi ¹²"),
        ("en", "<i>Dakar</i> |Porto| Lima\\Oslo", "< i > Dakar < / i > | Porto | Lima \\ Oslo"),
        ("en", "Quito,2 Hanoi—3 -Dakar Lima&Oslo", "Quito , 2 Hanoi — 3 - Dakar Lima & Oslo"),
        ("en", "type A. Patients lack vitamin K.", "type A . Patients lack vitamin K ."),
        ("en", "Henry V. The low pH.", "Henry V . The low pH ."),
        ("en", "vitamin K.[1] don't", "vitamin K . [ 1 ] do n't"),
        ("en", "(caspase 8) type:D (n=3) age <3", "( caspase 8 ) type : D ( n = 3 ) age < 3"),
        ("de", "(mit Windows 8), dann", "( mit Windows 8 ) , dann"),
        ("de", "Er nutzt Windows 10. Das geht", "Er nutzt Windows 10 . Das geht"),
        ("tr", "Sivas'ta İzmir’e", "Sivas ' ta İzmir ’ e"),
        ("ko", "서울에서 IBM은", "서 울 에 서 IBM 은"),
    ],
)
def test_glued_punctuation_is_split(pipelines, lang, text, expected):
    assert list_tokens(pipelines[lang](text)) == expected.split()


@pytest.mark.parametrize(
    ("lang", "text"),
    [
        ("en", "John F. Kennedy and J. R. Ewing saw E. coli in the U.S."),
        ("en", "AT&T uses C++ and/or Na+ at 10:30, 1/2 of 1,000.5 m² :) O'Neil @ana"),
        ("en", "See https://example.org/a?b=(1)&c=2 or ana+x@example.org"),
        ("de", "am 3. Mai in Berlin-Mitte, z.B. Ein- und Ausgang"),
        ("fi", "EU:n ja USA:ssa"),
        ("zh", "他在上海工作。"),
    ],
)
def test_other_tokens_are_those_of_spacy(pipelines, lang, text):
    assert list_tokens(pipelines[lang](text)) == list_tokens(spacy.blank(lang)(text))


fragments = [*"aB1./[+' \n\t\xa0서上", "B.", "  ", "!" * 40, "ab" * 300, "n't", "\ud83d"]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.sampled_from(LANGUAGES), st.lists(st.sampled_from(fragments), max_size=15).map("".join))
def test_text_is_preserved(pipelines, lang, text):
    assert pipelines[lang](text).text == text.replace("\ud83d", "\ufffd")


@pytest.mark.parametrize("unit", ["!", "(", "'s", "a:", "🙂"])
def test_affix_rules_only_see_strings_of_bounded_length(unit):
    nlp, lengths = create_pipeline("en"), []
    search = nlp.tokenizer.prefix_search
    nlp.tokenizer.prefix_search = lambda string: lengths.append(len(string)) or search(string)
    assert nlp(unit * 5_000).text == unit * 5_000
    assert max(lengths) <= 400


class LossySegmenter:
    """Collapses white space as MeCab does, and limits its input as Sudachi does."""

    vocab = spacy.blank("xx").vocab

    def __call__(self, text):
        assert len(text.encode()) < 49_149
        return Doc(self.vocab, text.split())


@pytest.mark.parametrize("text", ["가 나\n\n\n다  라 ", " \n", "東京。\n" * 9_000, "東" * 20_000])
def test_a_segmenter_gets_short_parts_and_cannot_change_the_text(text):
    assert SegmenterTokenizer(LossySegmenter())(text).text == text


def test_japanese_keeps_its_tags_in_long_documents():
    pytest.importorskip("sudachipy")
    doc = create_pipeline("ja")("東京に行く。\n" * 2_500)
    assert (doc[-5].text, doc[-5].pos_, len(doc)) == ("東京", "PROPN", 5 * 2_500)


@pytest.mark.parametrize("lang", ["en", "ko", "zh"])
def test_disk_bytes_and_pickle(pipelines, lang, tmp_path):
    nlp, text = pipelines[lang], "a/1 서울 上海 vitamin K."
    nlp.to_disk(tmp_path)
    restored = create_pipeline(lang).from_bytes(nlp.to_bytes())
    for copy in (spacy.load(tmp_path), restored, pickle.loads(pickle.dumps(nlp))):
        for _ in range(2):
            with copy.memory_zone():
                assert list_tokens(copy(text)) == list_tokens(nlp(text))


def test_special_cases_can_be_added():
    nlp = create_pipeline("en")
    assert len(nlp("OS/2")) == 3
    nlp.tokenizer.add_special_case("OS/2", [{"ORTH": "OS/2"}])
    assert len(nlp("OS/2")) == 1


def test_token_differences_equal_a_manual_count(pipelines):
    doc = Doc(pipelines["en"].vocab, ["Oslo,", "then", "Lima"])
    assert count_token_differences(doc, pipelines["en"].tokenizer) == (3, 7)


@pytest.mark.parametrize(
    ("lang", "text", "words"),
    [
        ("en", "Ana (a nurse) left Oslo, then Lima.", None),
        ("zh", "他在上海银行工作", ["他", "在", "上海", "银行", "工作"]),
    ],
)
def test_only_a_quite_different_tokenization_is_refused(lang, text, words):
    nlp, check = spacy.blank(lang), TokenizationCheck(lang, CONFIG)
    check.check_docs(nlp.pipe([text] * 500), "pu_ner")
    doc = Doc(nlp.vocab, words or text.split(), [not words] * len(words or text.split()))
    with pytest.raises(InputError, match=r"pu_ner was trained on .* tokens differ"):
        pickle.loads(pickle.dumps(check)).check_docs([doc] * 5, "pu_ner")


def test_the_cache_changes_no_token_and_serves_words_after_a_line_break(sample_texts):
    text = "\n".join([*sample_texts[:5], "Mr., (don't) U.S., cannot. 3.5% a/b :) " + "-" * 40])
    nlp, searched = create_pipeline("en"), []
    with nlp.memory_zone():  # in which nothing is cached
        expected = [(token.text, token.norm_, token.idx) for token in nlp(text)]
    for _ in range(2):
        assert [(token.text, token.norm_, token.idx) for token in nlp(text)] == expected
    nlp.tokenizer.find_suffix = lambda string: searched.append(string) or 0
    nlp(text)
    assert "-" * 32 in searched
    assert not any(map(str.isalpha, set(searched) - {"cannot"}))


@pytest.mark.parametrize("lang", ["en", "de", "el", "fi", "pl", "ru", "tr"])
def test_plain_words_and_lexemes_are_those_of_spacy(lang):
    nlp, reference = create_pipeline(lang), spacy.blank(lang)
    attributes = ["ORTH", "SPACY", *nlp.vocab.lex_attr_getters]
    letters = st.characters(categories=["L"], max_codepoint=0x2200)
    others = st.sampled_from([*"aZ5.-'@ ", "km", "http://", "™"])

    @settings(max_examples=100, deadline=None, derandomize=True)
    @given(st.lists(st.text(letters, min_size=1) | others, max_size=8).map("".join))
    def compare_tokens(text):
        docs = Tokenizer.__call__(nlp.tokenizer, text), reference(text)
        actual, expected = (doc.to_array(attributes).tolist() for doc in docs)
        assert actual == expected

    compare_tokens()


def test_custom_rules_split_plain_words():
    nlp = create_pipeline("en")
    nlp.tokenizer.suffix_search = re.compile("ing$").search
    nlp.tokenizer.infix_finditer = re.compile("(?<=[a-z])(?=[A-Z])").finditer
    assert list_tokens(nlp("singing camelCase")) == ["s", "ing", "ing", "camel", "Case"]
