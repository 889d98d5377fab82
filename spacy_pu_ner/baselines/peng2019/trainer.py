"""The trainer of the paper preset: a PU classifier for each label, as in Peng et al. (2019)."""

import logging
import math
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from spacy.util import registry

from ...corpus.supervision import Supervision
from ...corpus.training_corpus import TrainingCorpus
from ...errors import InputError
from ...models.losses import compute_pu_risk
from ...models.optimization import minimize_loss
from ...models.randomness import derive_rng, seed_frameworks
from ...models.tagger_state import TaggerState
from ...text.spans import SpanTable
from ...training.term_selection import LearnedTerm, SelectionCriteria, select_terms
from ...training.trainer import SupervisionCache, TaggerConfig, Trainer, TrainerFactory
from .classifier import TokenClassifier
from .names import NameCompleter
from .tagger import NAME, get_classifiers

logger = logging.getLogger(__name__)

# γ divides by the prior, which would be 0 for a complete list.
_MIN_PRIOR = 1e-3
# A saturated sigmoid has no gradient, so a confident error would survive every later round.
_REFIT_LOGIT_SCALE = 0.3


@registry.misc("spacy_pu_ner.PaperLearner.v1")
@dataclass(frozen=True)
class PaperTrainerFactory(TrainerFactory):
    """The settings of a `PaperTrainer`.

    initial_priors (dict[str, float]): The priors that estimation starts from, by label.
    default_prior (float): The same, for any other label.
    positive_weight (float): γ·π, the weight of a label's positives in its loss.
    steps (int): The number of updates in a fit from new weights.
    batch_words (int): The approximate number of tokens in each update.
    learn_rate (float): Adam's learning rate.
    vector_learn_rate (float): Its learning rate for the word vectors.
    warmup_fraction (float | None): The fraction of the steps over which the learning rate of a
        one-cycle schedule rises, and γ·π falls from 1. With None, both are constant.
    refit_steps (int): The number of updates with which a later round continues the previous one.
        With 0, every round starts from new weights.
    refit_gamma (float): In those updates, the weight of a label's positives over its prior.
    min_name_share (float | None): For a label of capitalised names, the minimum fraction of a
        whole name's occurrences that have the label. With None, terms are selected as predicted.
    """

    initial_priors: dict[str, float]
    default_prior: float
    positive_weight: float
    steps: int
    batch_words: int
    learn_rate: float
    vector_learn_rate: float
    warmup_fraction: float | None = None
    refit_steps: int = 0
    refit_gamma: float = 4.0
    min_name_share: float | None = None

    def build_trainer(self, tagger: TaggerConfig, corpus: TrainingCorpus) -> Trainer:
        if not isinstance(tagger, TaggerConfig) or tagger.model.name != NAME:
            raise InputError("PaperLearner needs a BiLSTMTagger. Use UpdateLearner for others.")
        return PaperTrainer(self, tagger, corpus)


class PaperTrainer(Trainer[TaggerState]):
    """Trains the classifiers of a BiLSTMTagger on eq. 13, and estimates their priors."""

    def __init__(
        self, settings: PaperTrainerFactory, tagger: TaggerConfig, corpus: TrainingCorpus
    ) -> None:
        self.settings, self.tagger, self.corpus = settings, tagger, corpus
        # Initialisation loads the pretrained vectors, which the copies of this model then reuse.
        self._template = TaggerState(deepcopy(tagger.model), dict.fromkeys(corpus.labels, 0.0))
        self._template.initialize_model(corpus.tokens)
        self._cache = SupervisionCache[dict[str, float]]()
        self._completer = NameCompleter(corpus)
        if get_classifiers(self._template.model).vectors.tokenizer:
            logger.info(
                "The word vectors are derived from wordpieces. For better accuracy, install a "
                "spaCy pipeline with vectors and name it, as in --encoder en_core_web_lg."
            )

    def fit(self, supervision: Supervision, rng: Generator) -> TaggerState:
        priors = self._cache.get_value(
            self._estimate_priors, supervision, derive_rng(rng, "priors")
        )
        matches = self.corpus.find_matches(supervision.merge_terms())
        state = self._fit_classifiers(
            self._compute_unlabelled_priors(priors, matches), matches, rng
        )
        return replace(state, priors=priors, blocklist=supervision.blocklist)

    def continue_fit(
        self, state: TaggerState, supervision: Supervision, rng: Generator
    ) -> TaggerState:
        """Continue training a copy of `state` on the grown lists."""
        settings = self.settings
        if not settings.refit_steps:
            return self.fit(supervision, rng)
        matches = self.corpus.find_matches(supervision.merge_terms())
        priors = self._compute_unlabelled_priors(state.priors, matches)
        # `positive_weight` favours recall, to make up for short lists. Applied to grown ones, it
        # would make the rarest label absorb every uncertain token.
        weights = {label: settings.refit_gamma * prior for label, prior in state.priors.items()}
        state = replace(state, model=deepcopy(state.model))
        for classifier in get_classifiers(state.model).by_label:
            cast(TokenClassifier, classifier).scale_logits(_REFIT_LOGIT_SCALE)
        # Every round receives the same stream, and would otherwise repeat the same batches.
        rng = derive_rng(rng, f"{len(matches)} matches")
        seed_frameworks(rng)
        self._train_classifiers(state, matches, priors, [weights] * settings.refit_steps, rng)
        return state

    def select_terms(
        self,
        matches: SpanTable,
        predictions: SpanTable,
        known: Collection[str],
        criteria: SelectionCriteria,
    ) -> list[LearnedTerm]:
        """Select whole names for the capitalised labels, and follow `criteria` for the others."""
        corpus, min_fraction = self.corpus, self.settings.min_name_share
        terms = select_terms(corpus, predictions, known, criteria)
        if min_fraction is None:
            return terms
        indices = self._completer.find_name_labels(matches)
        names = self._completer.complete_names(predictions, matches)
        name_criteria = replace(criteria, min_count=1, min_fraction=min_fraction)
        terms = [new for new in terms if corpus.labels.index(new.label) not in indices]
        terms += select_terms(corpus, names, known, name_criteria)
        return sorted(terms, key=lambda new: -new.mention_count)

    def predict_spans(self, state: TaggerState) -> SpanTable:
        return state.predict_spans(self.corpus.tokens, self.corpus.docs, self.tagger.threshold)

    def _estimate_priors(self, supervision: Supervision, rng: Generator) -> dict[str, float]:
        """Section 4.4: train once with the initial priors, and count the tagged tokens."""
        corpus, stated = self.corpus, supervision.priors
        defaults = dict.fromkeys(corpus.labels, self.settings.default_prior)
        initial = {**defaults, **self.settings.initial_priors, **stated}
        if stated.keys() == defaults.keys():
            return {**defaults, **stated}
        matches = corpus.find_matches(supervision.terms)
        state = replace(
            self._fit_classifiers(initial, matches, rng), blocklist=supervision.blocklist
        )
        tagged, matched = map(corpus.compute_rates, (self.predict_spans(state), matches))
        priors = {label: stated.get(label, max(tagged[label], matched[label])) for label in tagged}
        logger.info(f"Priors: {', '.join(f'{label} {p:.3f}' for label, p in priors.items())}.")
        return priors

    def _compute_unlabelled_priors(
        self, priors: dict[str, float], matches: SpanTable
    ) -> dict[str, float]:
        rates = self.corpus.compute_rates(matches)
        return {label: _compute_unlabelled_prior(priors[label], rates[label]) for label in rates}

    def _fit_classifiers(
        self, priors: dict[str, float], matches: SpanTable, rng: Generator
    ) -> TaggerState:
        """Train new classifiers, given each label's fraction of the unlabelled tokens."""
        settings = self.settings
        state = replace(self._template, model=deepcopy(self._template.model))
        seed_frameworks(rng)
        # The model needs every token whose vector is to be fine-tuned, not only the first batch.
        state.model.initialize(X=state.build_input(self.corpus.tokens))
        # With a weight far below 1, a new network can saturate at predicting nothing.
        weights = np.full(settings.steps, settings.positive_weight)
        warmup_steps = int((settings.warmup_fraction or 0) * settings.steps)
        weights[:warmup_steps] = np.linspace(1, settings.positive_weight, warmup_steps, False)
        schedule = [dict.fromkeys(self.corpus.labels, weight) for weight in weights.tolist()]
        self._train_classifiers(state, matches, priors, schedule, rng)
        return state

    def _train_classifiers(
        self,
        state: TaggerState,
        matches: SpanTable,
        priors: dict[str, float],
        weights: list[dict[str, float]],
        rng: Generator,
    ) -> None:
        """Minimise eq. 13 in place. `weights` has each label's γ·π for each step."""
        settings, tokens, labels = self.settings, self.corpus.tokens, self.corpus.labels
        classifiers = get_classifiers(state.model)
        features, is_sentence_start = classifiers.extract_features(tokens), tokens.is_sentence_start
        # A match whose case makes its label unreliable stays unlabelled.
        matches = matches[matches.score > 0]
        masks = [
            matches[matches.label == i].get_token_mask(len(tokens)) for i in range(len(labels))
        ]

        def backpropagate_loss(step: int) -> None:
            batch = _sample_sentences(is_sentence_start, settings.batch_words, rng)
            logits = classifiers.compute_logits(
                features.select_tokens(batch), is_sentence_start[batch]
            )
            risks = [
                compute_pu_risk(
                    column[mask[batch]],
                    column[~mask[batch]],
                    prior=priors[label],
                    gamma=weights[step][label] / priors[label],
                    kind=self.tagger.loss,
                )
                for label, column, mask in zip(labels, logits.T, masks, strict=True)
            ]
            torch.stack(risks).sum().backward()

        named = list(classifiers.named_parameters())
        vectors = [parameter for name, parameter in named if "tuning" in name]
        others = [parameter for name, parameter in named if "tuning" not in name]
        optimizer = torch.optim.Adam(others, settings.learn_rate, fused=True)
        optimizer.add_param_group({"params": vectors, "lr": settings.vector_learn_rate})
        minimize_loss(
            backpropagate_loss, optimizer, len(weights), warmup_fraction=settings.warmup_fraction
        )


def _compute_unlabelled_prior(prior: float, match_rate: float) -> float:
    """The π of eq. 12, from the fractions of all tokens that have a label and that its list covers.

    It falls as the list grows. A fixed value would demand as many new tokens in every round.
    """
    difference = prior - match_rate
    return difference / (1 - match_rate) if difference > _MIN_PRIOR else _MIN_PRIOR


def _sample_sentences(is_sentence_start: NDArray, token_count: int, rng: Generator) -> NDArray:
    """The indices of about `token_count` tokens, in whole random sentences."""
    sentence = is_sentence_start.cumsum() - 1
    sample_size = math.ceil((sentence[-1] + 1) * token_count / len(sentence))
    return np.flatnonzero((rng.permutation(sentence[-1] + 1) < sample_size)[sentence])
