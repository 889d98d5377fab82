"""The interfaces of pseudo-labelling. Each implementation is a config block."""

from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from numpy.random import Generator
from numpy.typing import NDArray

from ..corpus.supervision import Supervision
from ..corpus.training_corpus import TrainingCorpus
from ..models.encoded_corpus import EncodedCorpus
from ..text.spans import SpanTable


@dataclass(frozen=True)
class StepInput:
    """The input of every step."""

    encoded: EncodedCorpus
    supervision: Supervision
    # Of the user's terms, with a row per label, scored by the probability of being a whole mention.
    # After the match refiners, it includes the answered mentions.
    matches: SpanTable
    token_features: NDArray
    token_logits: NDArray  # how much each token resembles those of the matches
    unseen_terms: tuple[NDArray, SpanTable]  # see `encode_unseen_terms`
    # Spans that answers or the blocklist contradict. They may overlap each other and `matches`.
    # The score is 1 if the span is no mention at all, and 0.5 if only its label is ruled out.
    rejected: SpanTable = field(default_factory=lambda: SpanTable.from_rows([]))

    @property
    def corpus(self) -> TrainingCorpus:
        return self.encoded.corpus


class SpanProposer(Protocol):
    def propose_spans(self, inputs: StepInput, rng: Generator) -> SpanTable:
        """Non-overlapping candidates, with out-of-fold logits as scores. Labels are ignored."""


class SpanClassifier(Protocol):
    def classify_spans(self, inputs: StepInput, candidates: SpanTable, rng: Generator) -> SpanTable:
        """`candidates` with labels, and as scores the probability that each is a mention."""


class SpanRefiner(Protocol):
    def refine_spans(self, inputs: StepInput, spans: SpanTable, rng: Generator) -> SpanTable:
        """`spans` with corrected boundaries or labels."""


@runtime_checkable
class Labeler(Protocol):
    def __call__(
        self, encoded: EncodedCorpus, supervision: Supervision, rng: Generator
    ) -> SpanTable:
        """Non-overlapping labelled spans, each scored by the probability that it is a mention."""
