"""Int8 inference, against float32."""

import pickle

import pytest
import spacy
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from spacy_pu_ner.errors import InputError
from spacy_pu_ner.models import quantization, transformer
from spacy_pu_ner.models.hardware import has_int8_kernels
from spacy_pu_ner.models.quantization import Int8Linear
from spacy_pu_ner.text.tokens import TokenTable

pytestmark = pytest.mark.skipif(not has_int8_kernels(), reason="needs an x86 CPU with AVX2")
nlp = spacy.blank("en")
# The short texts have 3 to 10 wordpieces, so they are batched with and without padding.
TEXTS = *("a " * count for count in range(1, 9)), "It rained in Oslo today. " * 3


def encode_texts(encoder, *texts):
    return encoder.encode(TokenTable.from_docs(map(nlp, texts))).float()


def compute_relative_error(actual, expected):
    return (actual - expected).norm() / (expected - expected.mean(0)).norm()


@pytest.fixture
def encoder(tiny_encoder, tmp_path, monkeypatch):
    """A random float32 BERT that is wide enough to be quantised."""
    monkeypatch.setattr(transformer, "get_compute_dtype", lambda: torch.float32)
    AutoTokenizer.from_pretrained(tiny_encoder).save_pretrained(tmp_path)
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(tiny_encoder, hidden_size=256, intermediate_size=256)
    AutoModel.from_config(config).save_pretrained(tmp_path)
    return transformer.build_transformer_encoder_v1("en", str(tmp_path), [1.0], 60).initialize()


@torch.no_grad()
def test_an_outlier_channel_does_not_take_the_range_of_the_others():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 64), torch.randn(100, 256)
    inputs[:, 0] = 30 * inputs[:, 0] + 500
    layer.weight[:, 0] /= 30
    actual = Int8Linear(layer, inputs[:50])(inputs[50:])
    assert compute_relative_error(actual, layer(inputs[50:])) < 0.03


@torch.no_grad()
def test_the_largest_products_do_not_saturate():
    layer, inputs = torch.nn.Linear(256, 16), torch.ones(8, 256)
    layer.weight.fill_(1)
    inputs[:, 0] = 0
    quantized = Int8Linear(layer, torch.tensor([[1.0], [-1.0]]).expand(2, 256))
    torch.testing.assert_close(quantized(inputs), layer(inputs), rtol=1e-4, atol=0)


def test_vectors_are_near_float32_and_independent_of_batches_and_saving(encoder, monkeypatch):
    fingerprint, vectors = encoder.compute_fingerprint(), encode_texts(encoder, *TEXTS)
    assert encoder.compute_fingerprint() == fingerprint
    loaded = pickle.loads(pickle.dumps(encoder))
    assert torch.equal(torch.cat([encode_texts(loaded, text) for text in TEXTS]), vectors)
    monkeypatch.setattr(transformer, "has_int8_kernels", lambda: False)
    assert 0 < compute_relative_error(vectors, encode_texts(encoder, *TEXTS)) < 0.02


def test_an_inaccurate_quantisation_is_not_used(encoder, monkeypatch):
    monkeypatch.setattr(quantization, "_MAX_WEIGHT", 0.1)
    encoder.wrapper.transformer.encoder.layer[0].output.dense.weight.data *= 100
    vectors = encode_texts(encoder, *TEXTS)
    monkeypatch.setattr(transformer, "has_int8_kernels", lambda: False)
    assert torch.equal(vectors, encode_texts(encoder, *TEXTS))


def test_non_finite_vectors_are_refused(encoder):
    index = encoder.wrapper.tokenizer.convert_tokens_to_ids("#")
    encoder.wrapper.transformer.embeddings.word_embeddings.weight.data[index] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        encode_texts(encoder, "a # b")
