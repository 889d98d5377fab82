"""The state of a `pu_ner`: trainers return it, and the component loads it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from spacy.tokens import Doc
from thinc.api import Model, set_dropout_rate, to_numpy, torch2xp, xp2torch
from thinc.types import Floats2d

from ..corpus.supervision import filter_blocked_spans
from ..gazetteer.blocklist import Blocklist
from ..gazetteer.matcher import TermMatcher
from ..text.spans import SpanTable
from ..text.tokens import TokenTable
from .decoding import decode
from .head import make_gazetteer_features
from .losses import Targets, compute_class_weight, compute_tagger_loss
from .tagger import TaggerInput
from .threads import register_fork_hook

_BATCH_TOKENS = 10_000


@dataclass(frozen=True, eq=False)
class TaggerState:
    """A model and everything else that prediction needs. It holds no training text."""

    model: Model
    priors: dict[str, float]  # the fraction of tokens under each label, sorted by label
    blocklist: Blocklist = field(default_factory=Blocklist)
    matcher: TermMatcher = field(default_factory=TermMatcher)  # for the gazetteer features
    # See `decode` for these two.
    has_boundaries: bool = False
    edge_shapes: list[str] | None = None

    def __post_init__(self) -> None:
        register_fork_hook()

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        register_fork_hook()

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels, sorted."""
        return tuple(self.priors)

    def build_input(self, tokens: TokenTable, docs: Sequence[Doc] = ()) -> TaggerInput:
        """The model's input for `tokens`. Without their `docs`, the gazetteer features are 0."""
        matches = list(map(self.matcher, docs)) if self.matcher else []
        label_count = len(self.priors)
        if not any(matches):
            return TaggerInput(tokens, np.zeros((len(tokens), label_count + 1), np.float32))
        spans = tokens.align_matches(matches, self.labels)
        return TaggerInput(tokens, make_gazetteer_features(spans, len(tokens), label_count))

    def initialize_model(self, tokens: TokenTable) -> None:
        """Reset the weights. The encoder takes its statistics from the first batch of `tokens`."""
        batch = next(tokens.iter_batches(_BATCH_TOKENS), slice(0))
        self.model.initialize(X=self.build_input(tokens[batch]))

    def predict_spans(self, tokens: TokenTable, docs: Sequence[Doc], threshold: float) -> SpanTable:
        """The mentions among the `tokens` of `docs` whose confidence reaches `threshold`."""
        inputs = self.build_input(tokens, docs)
        if 0 < len(tokens) <= _BATCH_TOKENS:  # Batching would slow a short text down.
            return self.decode_logits(to_numpy(self.model.predict(inputs)), tokens, threshold)
        logits = np.empty((len(tokens), 2 + len(self.labels)), np.float32)
        for batch in tokens.iter_batches(_BATCH_TOKENS):
            features = inputs.gazetteer_features[batch]
            logits[batch] = to_numpy(self.model.predict(TaggerInput(tokens[batch], features)))
        return self.decode_logits(logits, tokens, threshold)

    def decode_logits(
        self, logits: torch.Tensor | NDArray, tokens: TokenTable, threshold: float
    ) -> SpanTable:
        """The mentions that `logits` encode, without the blocked ones."""
        spans = decode(
            logits,
            tokens,
            threshold=threshold,
            has_boundaries=self.has_boundaries,
            edge_shapes=self.edge_shapes,
        )
        return filter_blocked_spans(spans, tokens, self.labels, self.blocklist)

    def backpropagate_loss(
        self, tokens: TokenTable, targets: Targets, loss: str, dropout: float
    ) -> float:
        """Accumulate the gradient of the PU loss in the model, and return the loss."""
        if not len(tokens):
            return 0.0
        set_dropout_rate(self.model, dropout)
        # With gazetteer features that equal the targets, the model would learn only to copy them.
        scores, backprop = self.model.begin_update(self.build_input(tokens))
        value, gradient = self.compute_loss(scores, targets, loss)
        backprop(gradient)
        return value

    def compute_loss(self, scores: Floats2d, targets: Targets, loss: str) -> tuple[float, Any]:
        """The PU loss of the model's output `scores`, and its gradient."""
        # After initialisation without examples the priors are 0, so the batch supplies one.
        prior = sum(self.priors.values()) or float(np.mean(targets.is_entity == 1))
        logits, gamma = xp2torch(scores).detach().requires_grad_(), compute_class_weight(prior)
        value = compute_tagger_loss(logits, targets, prior=prior, gamma=gamma, kind=loss)
        return value.item(), torch2xp(torch.autograd.grad(value, logits)[0])
