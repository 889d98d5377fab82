"""The trainer of the accurate preset: a head on a frozen encoder, fitted to pseudo-labels."""

from copy import deepcopy
from dataclasses import dataclass, replace

import torch
from numpy.random import Generator
from spacy.util import registry

from ..corpus.supervision import Supervision, filter_blocked_spans
from ..corpus.training_corpus import TrainingCorpus
from ..errors import InputError
from ..gazetteer.matcher import TermMatcher
from ..models.encoded_corpus import EncodedCorpus
from ..models.head import Head
from ..models.head_training import predict_logits, train_head
from ..models.losses import LABELS
from ..models.randomness import derive_rng, seed_frameworks
from ..models.soft_targets import compute_soft_targets
from ..models.tagger import TaggerInput, build_tagger_v1, get_head, set_head
from ..models.tagger_state import TaggerState
from ..models.transformer import TransformerEncoder
from ..pseudo_labeling.answers import apply_answers, find_answered_tokens
from ..pseudo_labeling.labeler import build_default_labeler
from ..pseudo_labeling.protocols import Labeler
from ..text.spans import SpanTable
from ..text.tokens import TokenTable
from .trainer import SupervisionCache, TaggerConfig, Trainer, TrainerFactory, check_tagger

# The vectors of this many tokens take about 1 GB.
_MAX_ENCODED_TOKENS = 200_000


@registry.misc("spacy_pu_ner.StagedLearner.v1")
@dataclass(frozen=True)
class PseudoLabelTrainerFactory(TrainerFactory):
    """The settings of a `PseudoLabelTrainer`.

    steps (int): The maximum number of updates of the head. A small corpus gets fewer.
    votes (int): The number of labeler runs, whose probabilities are averaged. In self-training,
        as many again learn from the previous predictions.
    labeler (Labeler | None): By default, that of accurate.cfg.
    gazetteer_features (bool): Whether the head sees which tokens the terms match.
    pu_weight, cross_entropy_weight (float): The weights of the head's two losses.
    """

    steps: int
    votes: int = 1
    labeler: Labeler | None = None
    gazetteer_features: bool = True
    pu_weight: float = 1.0
    cross_entropy_weight: float = 1.0

    def check_supervision(self, supervision: Supervision) -> None:
        """Accept every field."""

    def build_trainer(self, tagger: TaggerConfig, corpus: TrainingCorpus) -> Trainer:
        check_tagger(tagger)
        if not isinstance(encoder := tagger.model.maybe_get_ref("encoder"), TransformerEncoder):
            raise InputError("StagedLearner needs a TransformerEncoder. Use UpdateLearner instead.")
        return PseudoLabelTrainer(self, tagger, EncodedCorpus(corpus, deepcopy(encoder)))


class PseudoLabelTrainer(Trainer[TaggerState]):
    """Each fit pseudo-labels the encoded corpus and trains a new head. States share the encoder."""

    def __init__(
        self, settings: PseudoLabelTrainerFactory, tagger: TaggerConfig, encoded: EncodedCorpus
    ) -> None:
        self.settings, self.tagger, self.encoded = settings, tagger, encoded
        self.corpus = encoded.corpus
        self._list_votes: SupervisionCache[list[SpanTable]] = SupervisionCache()

    def fit(self, supervision: Supervision, rng: Generator) -> TaggerState:
        # At least half of the votes ignore earlier rounds, which limits drift.
        votes = self._list_votes.get_value(
            self._label_corpus, supervision, derive_rng(rng, "lists")
        )
        if (previous := supervision.previous_predictions) is not None:
            # Untagged occurrences of the learned terms become positives too.
            learned = self.corpus.find_matches(supervision.learned_terms or {})
            previous |= learned[~learned.has_overlap(previous)]
            supervision = replace(supervision, previous_predictions=previous)
            votes = votes + self._label_corpus(supervision, derive_rng(rng, "predictions"))
        return self.fit_head(votes, supervision, derive_rng(rng, "head"))

    def _label_corpus(self, supervision: Supervision, rng: Generator) -> list[SpanTable]:
        labeler = self.settings.labeler or build_default_labeler()
        rngs = (derive_rng(rng, f"vote {index}") for index in range(self.settings.votes))
        return [labeler(self.encoded, supervision, vote_rng) for vote_rng in rngs]

    def fit_head(
        self, votes: list[SpanTable], supervision: Supervision, rng: Generator
    ) -> TaggerState:
        """Train a new head on the pseudo-labels in `votes`, as any gold corrects them."""
        settings, encoded, corpus = self.settings, self.encoded, self.corpus
        tokens, labels = corpus.tokens, corpus.labels
        votes = [apply_answers(encoded, supervision.gold, spans) for spans in votes]
        votes = [filter_blocked_spans(v, tokens, labels, supervision.blocklist) for v in votes]
        targets = compute_soft_targets(votes, len(tokens), len(labels))
        priors = dict(zip(labels, targets[:, LABELS].mean(0).tolist(), strict=True))
        terms = supervision.terms if settings.gazetteer_features else {}
        matcher = TermMatcher(terms, match_inflections=corpus.match_inflections)
        hidden_width = self.tagger.model.attrs["hidden_width"]
        model = build_tagger_v1(encoded.encoder, hidden_width)
        state = TaggerState(model, priors, supervision.blocklist, matcher, has_boundaries=True)
        components = torch.as_tensor(encoded.components, device=encoded.vectors.device)
        seed_frameworks(rng)
        head = Head(components.shape[1], hidden_width, len(labels)).to(components.device)
        train_head(
            head,
            components,
            state.build_input(tokens, corpus.docs),
            targets,
            rng,
            steps=settings.steps,
            loss=self.tagger.loss,
            pu_weight=settings.pu_weight,
            cross_entropy_weight=settings.cross_entropy_weight,
            is_answered=find_answered_tokens(corpus, supervision),
        )
        head.absorb_projection(encoded.projection)
        set_head(model, head)
        return state

    def predict_logits(self, state: TaggerState) -> torch.Tensor:
        """The logits of `state` for the tokens of the corpus."""
        corpus = self.corpus
        inputs = state.build_input(corpus.tokens, corpus.docs)
        return predict_logits(get_head(state.model), self.encoded.vectors, inputs)

    def predict_extra_logits(self, state: TaggerState) -> torch.Tensor:
        """The logits of `state` for the tokens of the corpus's `extra_docs`."""
        docs, head, logits = self.corpus.extra_docs, get_head(state.model), []
        tokens, features = state.build_input(TokenTable.from_docs(docs), docs)
        for batch in tokens.iter_batches(_MAX_ENCODED_TOKENS):
            inputs = TaggerInput(tokens[batch], features[batch])
            logits.append(predict_logits(head, self.encoded.encode_tokens(inputs.tokens), inputs))
        return torch.cat(logits)

    def predict_spans(self, state: TaggerState) -> SpanTable:
        tokens = self.corpus.tokens
        return state.decode_logits(self.predict_logits(state), tokens, self.tagger.threshold)
