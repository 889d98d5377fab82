"""Load a Hugging Face model, check that it can serve as an encoder, and drop its upper layers."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from spacy_transformers.data_classes import HFObjects
from thinc.api import get_torch_default_device
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedConfig, PreTrainedModel
from transformers.utils import logging

# RoBERTa reserves two positions for padding, and every model two for special tokens.
_RESERVED_POSITIONS = 4
_MIN_WINDOW_SIZE = 8


def load_pretrained(name: str) -> HFObjects:
    """Load a model in float32 with its tokenizer. A ValueError names why it is unusable."""
    config = AutoConfig.from_pretrained(name, return_dict=True)
    if config.is_encoder_decoder:
        raise ValueError(f"{config.model_type} is an encoder-decoder architecture.")
    if (size := get_max_window_size(config)) < _MIN_WINDOW_SIZE:
        raise ValueError(
            f"max_position_embeddings={size + _RESERVED_POSITIONS} gives a window of {size} "
            f"wordpieces, and at least {_MIN_WINDOW_SIZE} are required."
        )
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    if not tokenizer.is_fast:
        raise ValueError(f"{type(tokenizer).__name__} is not a fast tokenizer, so has no offsets.")
    # Without tokenizer files, transformers builds a tokenizer that maps all text to one id.
    if not any(map(str.isalpha, tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys())):
        raise ValueError("its tokenizer has no vocabulary. Its files may be missing.")
    network, report = AutoModel.from_pretrained(
        name, config=config, output_loading_info=True, ignore_mismatched_sizes=True
    )
    unloaded = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if missing := sorted(key for key in unloaded if not key.startswith("pooler.")):
        raise ValueError(
            f"{len(missing)} weights, such as {missing[0]}, are missing from the checkpoint or "
            "have another shape than config.json gives."
        )
    if tokenizer.vocab_size > (row_count := len(network.get_input_embeddings().weight)):
        raise ValueError(
            f"its tokenizer has {tokenizer.vocab_size} wordpieces, but its embedding table has "
            f"{row_count} rows."
        )
    # A checkpoint often lacks the pooler, whose random weights would change the fingerprint.
    if pooler := getattr(network, "pooler", None):
        for weights in pooler.parameters():
            torch.nn.init.zeros_(weights)
    # spacy-transformers saves this file even if the tokenizer was built from tokenizer.json alone.
    vocab_file = getattr(tokenizer, "vocab_file", None)
    vocab_bytes = Path(vocab_file).read_bytes() if vocab_file else b""
    return HFObjects(tokenizer, network.to(get_torch_default_device(), torch.float32), vocab_bytes)


def get_max_window_size(config: PreTrainedConfig) -> int:
    """Return the number of wordpieces that fit in one input sequence."""
    return getattr(config, "max_position_embeddings", 512) - _RESERVED_POSITIONS


def drop_upper_layers(network: PreTrainedModel, depth: int) -> None:
    """Remove the layers above `depth`, unless they share weights with lower ones, as in ALBERT."""
    config, layer_count = network.config, network.config.num_hidden_layers
    # Lists such as ModernBERT's layer_types and Longformer's attention_window have one per layer.
    changes = {
        key: value[:depth]
        for key, value in config.to_dict().items()
        if isinstance(value, list) and len(value) == layer_count
    } | {"num_hidden_layers": depth}
    has_dropped = False
    for name, module in _build_skeleton(config, changes).named_modules():
        if isinstance(module, torch.nn.ModuleList):
            stack: Any = network.get_submodule(name)
            has_dropped |= len(stack) > len(module)
            del stack[len(module) :]
    if has_dropped:
        # The final norm of ModernBERT or GPT-2 belongs to a layer that is now removed.
        config.update(changes | {"tie_last_hidden_states": False})


def check_reloadable(network: PreTrainedModel) -> None:
    """Raise a ValueError unless `spacy.load` can rebuild `network` from its config and weights."""
    weights = network.state_dict()
    for name, expected in _build_skeleton(network.config, {}).state_dict().items():
        if name not in weights or weights[name].shape != expected.shape:
            raise ValueError(f"it could not be loaded again, as its config does not match {name}.")
    if len({tensor.data_ptr() for tensor in weights.values()}) < len(weights):
        raise ValueError("it could not be saved, as safetensors refuses its tied weights.")


def narrow_weights(module: torch.nn.Module, weights: dict[str, torch.Tensor], *_: Any) -> None:
    """A `state_dict` hook that casts float32 weights to float16 wherever that is lossless.

    RoBERTa was trained in float16, so this halves its saved size and the time to save it.
    """
    for name, tensor in weights.items():
        if tensor.dtype == torch.float32 and torch.equal(narrowed := tensor.half(), tensor):
            weights[name] = narrowed


def _build_skeleton(config: PreTrainedConfig, changes: dict[str, Any]) -> PreTrainedModel:
    """Build the modules that a saved config describes, without allocating their weights."""
    with torch.device("meta"):
        return AutoModel.from_config(config.from_dict(config.to_dict() | changes))


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Suppress the load report on the language-model head, which an encoder does not use."""
    verbosity, has_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_progress_bar:
            logging.enable_progress_bar()
