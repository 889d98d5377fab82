"""Transformer architectures that work as encoders, and checkpoints that are refused."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import spacy
import srsly
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoTokenizer, CanineTokenizer

from spacy_pu_ner.errors import InputError
from spacy_pu_ner.models import pretrained, transformer
from spacy_pu_ner.models.windows import encode_tokens
from spacy_pu_ner.text.tokens import TokenTable

nlp = spacy.blank("en")
TEXTS = "Ada left.", "It rained in [SEP] Oslo today. " * 12, "So"
SPECIAL_TOKEN_IDS = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
ARCHITECTURES = {
    "convbert": {"embedding_size": 16},
    "longformer": {"attention_window": [8] * 4},
    "modernbert": SPECIAL_TOKEN_IDS,
    "mpnet": {},
    "roberta": {"max_position_embeddings": 34},
}


def tokenize_texts(*texts):
    return TokenTable.from_docs(map(nlp, texts))


def load_encoder(directory, depths=(0.5, 0.75), window_size=160):
    builder = transformer.build_transformer_encoder_v1
    return builder("en", str(directory), list(depths), window_size).initialize()


def save_network(architecture, tokenizer_directory, directory):
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_directory)
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(1)  # MPNet hard-codes this id.
    tokenizer.backend_tokenizer.enable_truncation(8)
    tokenizer.save_pretrained(directory)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer),
        num_hidden_layers=4,
        **sizes | ARCHITECTURES[architecture],
    )
    torch.manual_seed(0)
    network = AutoModel.from_config(config).eval()
    network.save_pretrained(directory)
    return network


@pytest.fixture
def checkpoint(tiny_encoder, tmp_path):
    return shutil.copytree(tiny_encoder, tmp_path / "checkpoint")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_vectors_are_independent_of_dropped_layers_batches_saving_and_threads(
    architecture, tiny_encoder, tmp_path, monkeypatch
):
    monkeypatch.setattr(transformer, "get_compute_dtype", lambda: torch.float32)
    network = save_network(architecture, tiny_encoder, tmp_path)
    encoder, tokens = load_encoder(tmp_path), tokenize_texts(*TEXTS)
    assert encoder.wrapper.transformer.config.num_hidden_layers == 3
    vectors, tokenizer = encoder.encode(tokens), encoder.wrapper.tokenizer
    settings = {"layers": [2, 3], "window_size": encoder.attrs["window_size"], "pad_multiple": 1}
    expected = [encode_tokens(tokenize_texts(t), tokenizer, network, **settings) for t in TEXTS]
    torch.testing.assert_close(vectors, torch.cat(expected).bfloat16())
    assert vectors.any(dim=1).all()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(pickle.loads(pickle.dumps(encoder)).encode, [tokens] * 8):
            torch.testing.assert_close(result, vectors)


def test_rotary_frequencies_stay_in_float32(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(transformer, "get_compute_dtype", lambda: torch.bfloat16)
    expected = dict(save_network("modernbert", tiny_encoder, tmp_path).named_buffers())
    network = load_encoder(tmp_path).wrapper.transformer
    assert expected and network.dtype == torch.bfloat16
    torch.testing.assert_close(dict(network.named_buffers()), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("architecture", "cause"),
    [("xlnet", "max_position_embeddings=-1"), ("t5", "encoder-decoder")],
)
def test_an_unusable_architecture_is_refused_by_its_config(architecture, cause, tmp_path):
    AutoConfig.for_model(architecture).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=cause):
        load_encoder(tmp_path)


def test_only_the_pooler_may_be_missing(checkpoint):
    path, expected = checkpoint / "model.safetensors", load_encoder(checkpoint)
    weights = {key: value for key, value in load_file(path).items() if "pooler" not in key}
    save_file(weights, path)
    assert load_encoder(checkpoint).compute_fingerprint() == expected.compute_fingerprint()
    save_file({key: value for key, value in weights.items() if "word_" not in key}, path)
    with pytest.raises(InputError, match=r"word_embeddings\.weight, are missing"):
        load_encoder(checkpoint)


def test_weights_are_saved_in_float16_only_without_loss(checkpoint, monkeypatch):
    monkeypatch.setattr(transformer, "get_compute_dtype", lambda: torch.float32)
    full_size = len(pickle.dumps(load_encoder(checkpoint, [1.0])))
    weights = load_file(path := checkpoint / "model.safetensors")
    name = "embeddings.word_embeddings.weight"
    weights[name] = weights[name].half().float()
    save_file(weights, path)
    data = pickle.dumps(load_encoder(checkpoint, [1.0]))
    assert full_size - len(data) == pytest.approx(2 * weights[name].numel(), abs=100)
    for key, actual in pickle.loads(data).wrapper.transformer.state_dict().items():
        if "pooler" not in key:
            torch.testing.assert_close(actual, weights[key], rtol=0, atol=0)


def test_weights_of_another_shape_are_refused(checkpoint):
    path = checkpoint / "config.json"
    AutoConfig.from_pretrained(path, intermediate_size=8).to_json_file(path)
    with pytest.raises(InputError, match="another shape"):
        load_encoder(checkpoint)


def test_non_finite_vectors_are_refused(checkpoint):
    weights = load_file(path := checkpoint / "model.safetensors")
    weights["encoder.layer.0.output.dense.bias"][0] = torch.inf
    save_file(weights, path)
    with pytest.raises(InputError, match=r"Cannot load .* NaN or infinite"):
        load_encoder(checkpoint)


def test_a_missing_or_slow_tokenizer_is_refused(checkpoint):
    for path in checkpoint.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(InputError, match="no vocabulary"):
        load_encoder(checkpoint)
    CanineTokenizer().save_pretrained(checkpoint)
    with pytest.raises(InputError, match="not a fast tokenizer"):
        load_encoder(checkpoint)


def test_a_tokenizer_larger_than_the_embedding_table_is_refused(checkpoint):
    content = srsly.read_json(path := checkpoint / "tokenizer.json")
    content["model"]["vocab"]["zqx"] = len(content["model"]["vocab"])
    srsly.write_json(path, content)
    with pytest.raises(InputError, match="embedding table"):
        load_encoder(checkpoint)


def test_a_network_that_its_config_cannot_rebuild_is_refused(tiny_encoder):
    network = AutoModel.from_pretrained(tiny_encoder)
    del network.encoder.layer[1]
    with pytest.raises(ValueError, match=r"loaded again.*encoder\.layer\.1"):
        pretrained.check_reloadable(network)


@pytest.mark.parametrize("settings", [{"depths": []}, {"depths": [1.5]}, {"window_size": 0}])
def test_an_invalid_setting_is_named(tiny_encoder, settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} must be"):
        load_encoder(tiny_encoder, **settings)
