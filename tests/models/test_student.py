"""The network of the fast preset, and its pretrained input."""

import numpy as np
import pytest
import spacy
import torch
from spacy.vectors import Vectors
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from spacy_pu_ner.models.student import Student, build_student_tagger_v1, get_student
from spacy_pu_ner.models.student_layers import pool_passages
from spacy_pu_ner.models.student_vectors import embed_words, find_enclosing_pieces
from spacy_pu_ner.models.tagger import TaggerInput
from spacy_pu_ner.models.vectors import WordVectors
from spacy_pu_ner.text.tokens import TokenTable

TEXTS = {
    "en": ["Margaret Ellwood flew from Oslo to Athens.", "Oslo", "They left \u200b Norway"],
    "zh": ["他在上海工作。", "上", "海 IBM\u200b"],
}


def build_input(lang, texts):
    tokens = TokenTable.from_docs(spacy.blank(lang).pipe(texts))
    return TaggerInput(tokens, np.zeros((len(tokens), 4), np.float32))


@pytest.fixture
def vectors():
    pieces = ["<unk>", "▁", *"他在上海工作", "上海", "工作", "▁他在"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    tokenizer.normalizer = normalizers.Replace("\u200b", "")
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return WordVectors(Vectors(data=np.arange(len(pieces), dtype=np.int8)[:, None]), tokenizer)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["他在上海工作"], "|他|在 他|在| |上|海 上|海| |工|作 工|作|"),
        (["上 海"], "|上| |海|"),
        (["上", "海"], "|上| |海|"),
        (["\u200b上海\u200b", "\u200b"], "|\u200b| |上|海 上|海| |\u200b| |\u200b|"),
    ],
)
def test_a_character_is_enclosed_by_its_wordpiece(vectors, texts, expected):
    parts = find_enclosing_pieces(build_input("zh", texts).tokens, vectors)
    assert list(map("|".join, parts)) == expected.split()


def test_a_run_of_unknown_characters_gives_short_keys(vectors):
    parts = find_enclosing_pieces(build_input("zh", ["龘" * 500]).tokens, vectors)
    assert max(map(len, map("".join, parts))) == 16 + 1 + 16


def test_pieces_are_summed_and_divided_by_the_root_of_their_number(vectors):
    rows = embed_words(vectors, ["他在", "上海工作"])
    assert rows[:, 0].tolist() == pytest.approx([10 / 32, (1 + 8 + 9) / 3**0.5 / 32])
    vectors.tokenizer.normalizer = normalizers.Strip()
    assert embed_words(vectors, [""]).tolist() == [[0]]


def test_a_passage_mean_is_shrunk_and_stays_inside_its_passage():
    tokens = build_input("en", ["a b", "c"]).tokens
    means = pool_passages(np.array([[1.0], [3.0], [7.0]]), tokens)
    assert means[:, 0].tolist() == pytest.approx([3 * 4 / 22, 3 * 4 / 22, 3 * 7 / 21])


@pytest.mark.parametrize("lang", TEXTS)
def test_torch_and_numpy_agree_and_folding_keeps_the_logits(lang, tiny_encoder):
    torch.manual_seed(0)
    inputs = build_input(lang, TEXTS[lang])
    model = build_student_tagger_v1(lang, str(tiny_encoder), 8, [1, 2]).initialize(X=inputs)
    student = get_student(model)
    assert student.has_characters == (lang == "zh")
    student.pools_labels = False
    expected = student(inputs).numpy(force=True)
    assert student.predict_logits(inputs) == pytest.approx(expected, abs=1e-5)

    student.fold_projections()
    loaded = Student.from_bytes(student.to_bytes())
    loaded.pools_labels = False
    assert (loaded.vectors.width, loaded.vectors.table.data.dtype) == (16, np.int8)
    assert loaded.predict_logits(inputs) == pytest.approx(expected, abs=0.03)
    alone = [loaded.predict_logits(build_input(lang, [text])) for text in TEXTS[lang]]
    assert np.concatenate(alone) == pytest.approx(loaded.predict_logits(inputs), abs=1e-5)
