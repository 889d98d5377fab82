"""The default trainer: gradient steps on the matches, for any `pu_ner` model."""

from copy import deepcopy
from dataclasses import dataclass

from numpy.random import Generator
from spacy.util import registry
from thinc.api import Adam

from ..corpus.supervision import Supervision
from ..corpus.training_corpus import TrainingCorpus
from ..models.losses import Targets
from ..models.optimization import ThincOptimizer, minimize_loss
from ..models.randomness import seed_frameworks
from ..models.tagger_state import TaggerState
from ..text.spans import SpanTable
from .trainer import TaggerConfig, Trainer, TrainerFactory, check_tagger

_BATCH_TOKENS = 1_000
_LEARN_RATE, _DROPOUT = 1e-3, 0.2


@registry.misc("spacy_pu_ner.UpdateLearner.v1")
@dataclass(frozen=True)
class UpdateTrainerFactory(TrainerFactory):
    """Trains the whole model, including its encoder, for `steps` updates in each fit."""

    steps: int

    def build_trainer(self, tagger: TaggerConfig, corpus: TrainingCorpus) -> Trainer:
        check_tagger(tagger)
        return UpdateTrainer(tagger, corpus, self.steps)


@dataclass(frozen=True)
class UpdateTrainer(Trainer[TaggerState]):
    """Minimises the PU loss, with the matches as positives."""

    tagger: TaggerConfig
    corpus: TrainingCorpus
    steps: int

    def fit(self, supervision: Supervision, rng: Generator) -> TaggerState:
        tokens, matches = self.corpus.tokens, self.corpus.find_matches(supervision.merge_terms())
        priors = {**self.corpus.compute_rates(matches), **supervision.priors}
        state = TaggerState(deepcopy(self.tagger.model), priors, supervision.blocklist)
        seed_frameworks(rng)
        state.initialize_model(tokens)
        targets = Targets.from_spans(matches, len(tokens))
        batches = list(tokens.iter_batches(_BATCH_TOKENS))

        def backpropagate_loss(step: int) -> None:
            batch = batches[rng.integers(len(batches))]
            state.backpropagate_loss(tokens[batch], targets[batch], self.tagger.loss, _DROPOUT)

        optimizer = ThincOptimizer(state.model, Adam(_LEARN_RATE))
        minimize_loss(backpropagate_loss, optimizer, self.steps)
        return state

    def predict_spans(self, state: TaggerState) -> SpanTable:
        return state.predict_spans(self.corpus.tokens, self.corpus.docs, self.tagger.threshold)
