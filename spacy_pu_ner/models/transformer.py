"""A frozen pretrained transformer as a token encoder."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

import torch
from spacy.tokens import Doc
from spacy.util import registry
from spacy.vocab import Vocab
from thinc.api import Model, torch2xp, xp2torch
from thinc.types import Floats2d

from ..errors import InputError, summarize_error
from ..text.tokens import TokenTable
from .hardware import get_compute_dtype, has_int8_kernels
from .quantization import quantize_network
from .windows import encode_tokens

if TYPE_CHECKING:
    from spacy_transformers.layers import TransformerModel

DEFAULT_ENCODERS = {"en": "FacebookAI/roberta-base", "zh": "google-bert/bert-base-chinese"}
MULTILINGUAL_ENCODER = "FacebookAI/xlm-roberta-base"
_MAX_STATISTICS_ROWS = 20_000
_INT8_PAD_MULTIPLE = 4
_SETTINGS = "layers", "window_size", "can_pad"
_PREPARATION_LOCK = Lock()
_QUANTIZED_NETWORKS: WeakKeyDictionary[Any, torch.nn.Module | None] = WeakKeyDictionary()


@registry.architectures("spacy_pu_ner.TransformerEncoder.v1")
def build_transformer_encoder_v1(
    lang: str, name: str | None, depths: list[float], window_size: int
) -> Model:
    """Build an encoder on a transformer that spacy-transformers loads and saves.

    lang (str): The language, which selects the default transformer if `name` is None.
    name (str | None): A Hugging Face model or a local directory.
    depths (list[float]): The layers to read, as fractions of the transformer's depth. Layers
        above the highest are dropped.
    window_size (int): The maximum number of wordpieces in one input sequence.
    RETURNS (Model[TokenTable, Floats2d]): Outputs a standardised vector for each token.
    """
    # Resolved through the registry, because the import would slow down every `spacy.blank`.
    transformer = registry.architectures.get("spacy-transformers.TransformerModel.v3")(
        name=name or DEFAULT_ENCODERS.get(lang, MULTILINGUAL_ENCODER),
        get_spans=registry.get("span_getters", "spacy-transformers.doc_spans.v1")(),
        tokenizer_config={"use_fast": True},
        transformer_config={},
    )
    return TransformerEncoder(
        "transformer_encoder",
        _forward,
        init=_initialize,
        layers=[transformer],
        dims={"nO": None},
        params={"mean": None, "scale": None},
        attrs={"depths": depths, "layers": [], "window_size": window_size, "can_pad": True},
    )


class TransformerEncoder(Model[TokenTable, Floats2d]):
    """The Thinc layer, which exposes each step of its forward pass for the embedding cache."""

    @property
    def wrapper(self) -> TransformerModel:
        """The spacy-transformers layer that holds the Hugging Face model and its tokenizer."""
        return cast("TransformerModel", self.layers[0])

    def encode(self, tokens: TokenTable) -> torch.Tensor:
        """Compute each token's vector before standardisation, in bfloat16."""
        _prepare_inference(self.wrapper, get_compute_dtype())
        layers, window_size, can_pad = (self.attrs[name] for name in _SETTINGS)
        quantized = _get_quantized_network(self.wrapper, window_size)
        # Padding changes the float rounding in attention, and quantisation amplifies that.
        pad_multiple = _INT8_PAD_MULTIPLE if quantized else None
        return encode_tokens(
            tokens,
            self.wrapper.tokenizer,
            quantized or self.wrapper.transformer,
            layers=layers,
            window_size=window_size,
            pad_multiple=pad_multiple if can_pad else 1,
        ).bfloat16()

    def fit_scaler(self, vectors: torch.Tensor) -> None:
        """Estimate the mean and standard deviation of `vectors`, which are outputs of `encode`."""
        sample = vectors[:: len(vectors) // _MAX_STATISTICS_ROWS + 1].float()
        std, mean = torch.std_mean(sample, dim=0, correction=0)
        self.set_param("mean", self.ops.asarray1f(mean.tolist()))
        self.set_param("scale", self.ops.asarray1f((1 / std.clamp(min=1e-3)).tolist()))

    def standardize_vectors(self, vectors: torch.Tensor) -> torch.Tensor:
        """Scale outputs of `encode` to zero mean and unit variance, in float32."""
        mean, scale = (xp2torch(self.get_param(name)) for name in ("mean", "scale"))
        return vectors.to(torch.float32, copy=True).sub_(mean).mul_(scale)

    def compute_fingerprint(self) -> bytes:
        """Hash everything that the outputs of `encode` depend on, except the text.

        Int8 is left out, since a head that was trained on float32 vectors tags int8 vectors alike.
        """
        _prepare_inference(self.wrapper, get_compute_dtype())
        digest = hashlib.sha256(f"{[self.attrs[name] for name in _SETTINGS]}".encode())
        digest.update(f"{get_compute_dtype()} {self.wrapper.transformer.config}".encode())
        digest.update(self.wrapper.tokenizer.backend_tokenizer.to_str().encode())
        for name, weights in self.wrapper.transformer.named_parameters():
            digest.update(name.encode())
            digest.update(weights.data.bfloat16().cpu().flatten().view(torch.uint8).numpy().data)
        return digest.digest()

    def __reduce__(self) -> tuple:
        # A network that has run holds closures, which cannot be pickled for a worker process.
        return _deserialize_encoder, (self.to_bytes(),)


def _deserialize_encoder(data: bytes) -> Model:
    return build_transformer_encoder_v1("", None, [], 0).from_bytes(data)


def _forward(model: TransformerEncoder, tokens: TokenTable, is_train: bool) -> tuple[Any, Callable]:
    return torch2xp(model.standardize_vectors(model.encode(tokens))), lambda d_vectors: tokens


def _initialize(model: TransformerEncoder, X: TokenTable | None = None, Y: Any = None) -> None:
    if not model.attrs["layers"]:
        _load_transformer(model)
    if X is not None and len(X):
        model.fit_scaler(model.encode(X))


def _load_transformer(model: TransformerEncoder) -> None:
    from . import pretrained  # It imports transformers, which would slow down `spacy.blank`.

    wrapper, depths, size = model.wrapper, model.attrs["depths"], model.attrs["window_size"]
    if not depths or not all(0 <= depth <= 1 for depth in depths):
        raise InputError(f"depths must be one or more fractions in [0, 1], got {depths}")
    if size < 1:
        raise InputError(f"window_size must be at least 1, got {size}")
    name = wrapper.attrs["name"]
    try:
        with pretrained.silence_transformers():
            wrapper.attrs["set_transformer"](wrapper, pretrained.load_pretrained(name))
            network, config = wrapper.transformer, wrapper.transformer.config
            layers = sorted({max(1, round(depth * config.num_hidden_layers)) for depth in depths})
            size = min(size, pretrained.get_max_window_size(config))
            pretrained.drop_upper_layers(network, layers[-1])
            pretrained.check_reloadable(network)
            network.register_state_dict_post_hook(pretrained.narrow_weights)
            _prepare_inference(wrapper, torch.float32)
            can_pad = _probe_padding(wrapper, layers, size)
            if (dtype := get_compute_dtype()) != torch.float32:
                # Cast the weights before they are saved, and fail now if bfloat16 is unsupported.
                _prepare_inference(wrapper, dtype)
                _probe_padding(wrapper, layers, size=1)
    except Exception as error:  # Each architecture and file format raises its own types.
        raise InputError(
            f"Cannot load the encoder {name!r}: {summarize_error(error)}\n"
            "Give the Hugging Face name or the local directory of a model such as BERT or RoBERTa."
        ) from error
    if (directory := Path(name)).is_dir():
        # Both names are saved, and the user's directory layout is private.
        wrapper.attrs["name"] = config.name_or_path = directory.name
    model.attrs.update(layers=layers, window_size=size, can_pad=can_pad)
    width = len(layers) * config.hidden_size
    model.set_dim("nO", width)
    model.set_param("mean", model.ops.alloc1f(width))
    model.set_param("scale", model.ops.alloc1f(width) + 1)


def _probe_padding(wrapper: TransformerModel, layers: list[int], size: int) -> bool:
    """Encode a full window, and return whether padding leaves a shorter one's vectors unchanged.

    The attention mask does not hide padding from a convolution or a Fourier transform.
    """
    vocab, network = Vocab(), wrapper.transformer
    tokens = TokenTable.from_docs(Doc(vocab, words) for words in (["a", "b"], ["a"] * size))
    alone, padded = (
        encode_tokens(table, wrapper.tokenizer, network, layers=layers, window_size=size)[:2]
        for table in (tokens[:2], tokens)
    )
    return bool((alone - padded).norm() <= 1e-4 * alone.norm())


def _get_quantized_network(wrapper: TransformerModel, window_size: int) -> torch.nn.Module | None:
    """Return the network's int8 copy, built on first use, or None if int8 is not to be used."""
    network = wrapper.transformer
    if network.dtype != torch.float32 or network.device.type != "cpu" or not has_int8_kernels():
        return None
    with _PREPARATION_LOCK:
        if network not in _QUANTIZED_NETWORKS:
            _QUANTIZED_NETWORKS[network] = quantize_network(network, wrapper.tokenizer, window_size)
        return _QUANTIZED_NETWORKS[network]


def _prepare_inference(wrapper: TransformerModel, dtype: torch.dtype) -> None:
    """Set the state that `encode_tokens` requires. Only the first call after loading changes it."""
    network, tokenizer = wrapper.transformer, wrapper.tokenizer.backend_tokenizer
    with _PREPARATION_LOCK:
        if network.dtype != dtype:
            # In bfloat16, rotary frequencies would put the angles off by up to half a radian.
            frequencies = {n: b for n, b in network.named_buffers() if n.endswith("inv_freq")}
            network.to(dtype)
            for name, buffer in frequencies.items():
                network.get_buffer(name).data = buffer
        if network.training:
            network.eval()
            # spacy-transformers saves 1e-12 as 0, which turns all-zero padding rows into NaN.
            for module in network.modules():
                if isinstance(module, torch.nn.LayerNorm):
                    module.eps = module.eps or 1e-12
            if getattr(network.config, "layer_norm_eps", None) == 0:  # It is in the fingerprint.
                network.config.layer_norm_eps = 1e-12
        if tokenizer.padding or tokenizer.truncation or not tokenizer.encode_special_tokens:
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.encode_special_tokens = True  # "<s>" in a user's text is not a special token
