"""The transformer encoder and its cache."""

import os
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import spacy
import torch
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from spacy_pu_ner.errors import InputError
from spacy_pu_ner.models import embedding_cache
from spacy_pu_ner.models.embedding_cache import EmbeddingCache
from spacy_pu_ner.models.transformer import TransformerEncoder, build_transformer_encoder_v1
from spacy_pu_ner.models.windows import encode_tokens
from spacy_pu_ner.text.tokens import TokenTable

nlp = spacy.blank("en")
TEXTS = "Ada sailed to Oslo.", "It rained there today.", "Ada sailed to Oslo."
# Five tokens of 32 bfloat16 values, a nonce and an authentication tag.
PASSAGE_BYTES = 5 * 32 * 2 + 12 + 16


def tokenize_texts(*texts):
    return TokenTable.from_docs(map(nlp, texts))


def load_encoder(directory, depths=(1.0,), window_size=160):
    return build_transformer_encoder_v1(
        "en", str(directory), list(depths), window_size
    ).initialize()


@pytest.fixture(scope="module")
def encoder(tiny_encoder):
    return load_encoder(tiny_encoder)


@pytest.fixture
def encoded_counts(monkeypatch):
    """The number of tokens in each call of the encoder."""
    sizes, encode = [], TransformerEncoder.encode

    def record_call(self, tokens):
        sizes.append(len(tokens))
        return encode(self, tokens)

    monkeypatch.setattr(TransformerEncoder, "encode", record_call)
    return sizes


def test_a_token_vector_is_the_mean_of_its_pieces_in_its_window(tiny_encoder):
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(tiny_encoder)
    network = AutoModel.from_pretrained(tiny_encoder)
    sentences = ["Quilda went to the sea .", "Vexmouth was in the rain .", "So ."]
    expected = []
    for sentence in sentences:
        pieces = tokenizer(sentence.split(), is_split_into_words=True, return_tensors="pt")
        states = torch.cat(network(**pieces, output_hidden_states=True).hidden_states[1:], -1)[0]
        for index in range(len(sentence.split())):
            expected.append(states[slice(*pieces.word_to_tokens(index))].mean(0))
    tokens = tokenize_texts(" ".join(sentences[:2]), sentences[2])
    vectors = encode_tokens(tokens, tokenizer, network, layers=[1, 2], window_size=18)
    assert torch.allclose(vectors, torch.stack(expected), atol=1e-4)


def test_dropping_the_upper_layers_changes_nothing(tiny_encoder):
    tokens, lower = tokenize_texts(*TEXTS), load_encoder(tiny_encoder, [0.5])
    assert lower.wrapper.transformer.config.num_hidden_layers == 1
    assert torch.equal(
        lower.encode(tokens), load_encoder(tiny_encoder, [0.5, 1.0]).encode(tokens)[:, :32]
    )


def test_a_corrupt_encoder_is_refused(tiny_encoder, tmp_path):
    for file in tiny_encoder.iterdir():
        content = file.read_bytes()
        (tmp_path / file.name).write_bytes(content[:99] if "safetensors" in file.name else content)
    with pytest.raises(InputError, match="Cannot load the encoder"):
        load_encoder(tmp_path)


def test_each_passage_is_encoded_once(tiny_encoder, encoded_counts, tmp_path):
    encoder, tokens = load_encoder(tiny_encoder), tokenize_texts(*TEXTS)
    first = EmbeddingCache(tmp_path).encode(encoder, tokens)
    assert torch.equal(EmbeddingCache(tmp_path).encode(load_encoder(tiny_encoder), tokens), first)
    assert torch.equal(EmbeddingCache(tmp_path).encode(encoder, tokens), first)
    EmbeddingCache(tmp_path).encode(encoder, tokenize_texts("New text", TEXTS[1]))
    assert encoded_counts == [10, 2]
    assert torch.allclose(first, encoder.encode(tokens), atol=0.05)


def test_the_time_estimate_covers_only_uncached_text(encoder, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "spacy_pu_ner")
    cache, texts = EmbeddingCache(tmp_path), [f"It rained {day} times." for day in range(5)]
    cache.encode(encoder, tokenize_texts(texts[0]))
    monkeypatch.setattr(embedding_cache, "_BATCH_TOKENS", 5)
    monkeypatch.setattr(embedding_cache, "time", SimpleNamespace(monotonic=count(0, 60).__next__))
    for _ in range(2):
        cache.encode(encoder, tokenize_texts(*texts))
    [message] = caplog.messages
    assert "20 new tokens will take about 3 minutes" in message


def test_the_key_covers_the_text_and_its_tokens(encoder, encoded_counts, tmp_path):
    cache = EmbeddingCache(tmp_path)
    unsplit = spacy.tokens.Doc(nlp.vocab, ["to", "Oslo."], [True, False])
    for doc in *map(nlp, ["to Oslo.", "to oslo.", "to Oslo .", "to\nOslo."]), unsplit:
        cache.encode(encoder, TokenTable.from_docs([doc]))
    assert encoded_counts == [3, 3, 3, 3, 2]


def test_the_key_covers_weights_and_settings(tiny_encoder):
    changed, reconfigured = load_encoder(tiny_encoder), load_encoder(tiny_encoder)
    reconfigured.wrapper.transformer.config.hidden_act = "relu"
    changed.wrapper.transformer.embeddings.word_embeddings.weight.data[9, 0] += 1
    others = (
        reconfigured,
        load_encoder(tiny_encoder),
        load_encoder(tiny_encoder, [0.5]),
        load_encoder(tiny_encoder, window_size=20),
    )
    assert len({encoder.compute_fingerprint() for encoder in (changed, *others)}) == 5


def test_least_recently_used_entries_are_evicted_first(encoder, encoded_counts, tmp_path):
    cache = EmbeddingCache(tmp_path, max_bytes=2 * PASSAGE_BYTES)
    cache.encode(encoder, tokenize_texts(*TEXTS[:2]))
    (tmp_path / "notes.txt").write_text("not the cache's " * 100)
    for file in tmp_path.iterdir():
        os.utime(file, (1, 1))
    for text in TEXTS[0], "One more short text.", TEXTS[0], TEXTS[1]:
        cache.encode(encoder, tokenize_texts(text))
    assert encoded_counts == [10, 5, 5]
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".pu-cache"] * 2 + [".txt"]


def test_a_corpus_larger_than_the_cache_is_still_encoded(encoder, tmp_path):
    tokens = tokenize_texts(*TEXTS[:2])
    vectors = EmbeddingCache(tmp_path, max_bytes=PASSAGE_BYTES).encode(encoder, tokens)
    assert torch.equal(vectors, encoder.encode(tokens))
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= PASSAGE_BYTES


@pytest.mark.parametrize("size", [0, PASSAGE_BYTES - 2, PASSAGE_BYTES + 2])
def test_a_file_of_the_wrong_size_is_replaced(encoder, encoded_counts, tmp_path, size):
    cache, tokens = EmbeddingCache(tmp_path), tokenize_texts(TEXTS[0])
    vectors = cache.encode(encoder, tokens)
    next(tmp_path.iterdir()).write_bytes(b"\xff" * size)
    assert all(torch.equal(cache.encode(encoder, tokens), vectors) for _ in range(2))
    assert encoded_counts == [5, 5]


@pytest.mark.parametrize("offset", [0, 12, 200, -1])
def test_an_entry_with_a_flipped_bit_is_replaced(encoder, encoded_counts, tmp_path, offset):
    cache, tokens = EmbeddingCache(tmp_path), tokenize_texts(TEXTS[0])
    vectors = cache.encode(encoder, tokens)
    [path] = tmp_path.iterdir()
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
    assert all(torch.equal(cache.encode(encoder, tokens), vectors) for _ in range(2))
    assert encoded_counts == [5, 5]


def test_an_entry_is_invalid_under_the_name_of_another(encoder, encoded_counts, tmp_path):
    cache, tokens = EmbeddingCache(tmp_path), tokenize_texts(*TEXTS[:2])
    vectors = cache.encode(encoder, tokens)
    source, target = tmp_path.iterdir()
    target.write_bytes(source.read_bytes())
    torch.testing.assert_close(cache.encode(encoder, tokens), vectors)
    assert encoded_counts == [10, 5]


def test_an_entry_contains_neither_its_vectors_nor_its_key(encoder, tmp_path):
    tokens = tokenize_texts(TEXTS[0])
    plaintext = EmbeddingCache(tmp_path).encode(encoder, tokens).view(torch.uint8).numpy().tobytes()
    [path] = tmp_path.iterdir()
    fingerprint = embedding_cache._VERSION + encoder.compute_fingerprint()
    key, content = embedding_cache._derive_entry(fingerprint, tokens).key, path.read_bytes()
    assert AESGCM(key).decrypt(content[:12], content[12:], None) == plaintext
    visible, secret = bytes.fromhex(path.stem) + content, key + plaintext
    assert not any(secret[start : start + 8] in visible for start in range(len(secret) - 7))


@pytest.mark.parametrize("max_bytes", [0, 1_000])
def test_opening_deletes_unencrypted_entries(tmp_path, max_bytes):
    for name in "0a1b.pu-vectors", "tmpx3.pu-vectors", "0a1b.pu-cache", "notes.txt":
        (tmp_path / name).touch()
    EmbeddingCache(tmp_path, max_bytes)
    assert {path.name for path in tmp_path.iterdir()} == {"0a1b.pu-cache", "notes.txt"}


def test_an_unwritable_cache_still_returns_vectors(encoder, tmp_path):
    (tmp_path / "file").touch()
    tokens = tokenize_texts(TEXTS[0])
    vectors = EmbeddingCache(tmp_path / "file" / "cache").encode(encoder, tokens)
    assert torch.equal(vectors, encoder.encode(tokens))


def test_settings_come_from_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PU_NER_CACHE", "~/vectors")
    monkeypatch.setenv("PU_NER_CACHE_GB", "0.5")
    assert vars(EmbeddingCache()) == {
        "directory": Path.home() / "vectors",
        "max_bytes": 500_000_000,
    }
    for invalid in "5GB", "-1", "nan":
        monkeypatch.setenv("PU_NER_CACHE_GB", invalid)
        with pytest.raises(InputError, match="PU_NER_CACHE_GB"):
            EmbeddingCache()
