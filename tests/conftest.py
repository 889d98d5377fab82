"""Fixtures for all the tests. None of them uses the network."""

import gc
import os
import re
import shutil
import string
from collections import Counter
from pathlib import Path

import pytest
import srsly
import torch

from spacy_pu_ner import train

# Hugging Face reads this once, on import, which happens while the tests are collected.
os.environ["HF_HUB_OFFLINE"] = "1"
# The default threshold spends a tenth of the time on collections of the libraries' objects.
gc.set_threshold(100_000)

ONE_ROUND = "max_rounds = 1\nhidden_share = 0"


def pytest_collection_modifyitems(items):
    """Run the slow end-to-end modules first, so that both processes finish at about one time."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)


@pytest.fixture(scope="session", autouse=True)
def _temporary_cache(tmp_path_factory):
    """Keep the tests, and the commands that they start, out of the user's encoding cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PU_NER_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("PU_NER_CACHE_GB", raising=False)
        yield


@pytest.fixture(scope="session")
def assets():
    """The directory of the sample data."""
    return Path(__file__).parents[1] / "assets"


@pytest.fixture(scope="session")
def sample_texts(assets):
    """The texts of the sample data."""
    return tuple(row["text"] for row in srsly.read_jsonl(assets / "texts.jsonl"))


@pytest.fixture(scope="session")
def shorten_presets(assets, tmp_path_factory):
    """A function that copies the presets to a new directory, to train once and briefly."""

    def copy_presets(steps):
        directory = tmp_path_factory.mktemp("presets")
        for preset in assets.parent.glob("configs/*.cfg"):
            text = re.sub(r"(?m)^steps = \d+", f"steps = {steps}", preset.read_text("utf-8"))
            text = re.sub(r"(?m)^votes = \d+", "votes = 1", text)
            text = re.sub(r"(?m)^max_rounds = .*(\nhidden_share = .*)?", ONE_ROUND, text)
            (directory / preset.name).write_text(text, "utf-8")
        return directory

    return copy_presets


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory, sample_texts):
    """A directory with a random two-layer BERT that reads 64 pieces at most, and its tokenizer."""
    from transformers import BertConfig, BertModel, BertTokenizer

    counts = Counter(word for text in sample_texts for word in text.split() if word.isalpha())
    pieces = [
        *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
        *(string.ascii_letters + string.digits + string.punctuation),
        *(f"##{character}" for character in string.ascii_letters + string.digits),
        *(word for word, _ in counts.most_common(1_000) if len(word) > 1),
    ]
    config = BertConfig(
        vocab_size=len(pieces),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=64,
    )
    directory = tmp_path_factory.mktemp("tiny-encoder")
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    BertTokenizer(vocabulary, do_lower_case=False, model_max_length=64).save_pretrained(directory)
    torch.manual_seed(0)
    network = BertModel(config)
    # In place of pretraining, pieces with a capital are moved together. A head can learn from that.
    is_capital = torch.tensor([piece[0].isupper() for piece in pieces])
    network.embeddings.word_embeddings.weight.data[is_capital] += 0.1 * torch.randn(32)
    network.save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def trained(assets, tiny_encoder):
    """The accurate preset, briefly trained on the sample data. Tests must not change it.

    Its encoder is random, so it finds names by their capitals and its labels are close to random.
    """
    overrides = {
        "components.pu_self_trainer.learner.steps": 300,
        "components.pu_self_trainer.learner.votes": 1,
        "components.pu_self_trainer.max_rounds": 1,
        "components.pu_self_trainer.hidden_share": 0,
    }
    return train(
        assets / "texts.jsonl", assets / "terms", encoder=tiny_encoder, overrides=overrides
    )


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. Playwright's event loop would break other modules' use of asyncio."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    # Without either, Playwright launches the browser that it downloaded for `make test`.
    executable = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=executable, args=flags)


@pytest.fixture
def page(browser):
    """A tab with empty storage. A CSP violation or an error in a script fails the test."""
    errors = []
    with browser.new_context() as context:
        context.on("weberror", lambda event: errors.append(event.error.message))
        context.on("console", lambda event: "Policy" in event.text and errors.append(event.text))
        yield context.new_page()
    assert not errors
