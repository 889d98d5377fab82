"""Self-training: fit, select new terms and refit while the validation score improves."""

import logging
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from numpy.random import Generator

from ..corpus.supervision import Supervision
from ..corpus.training_corpus import TrainingCorpus
from ..errors import InputError
from ..models.randomness import derive_rng
from ..models.threads import limit_threads
from ..text.normalization import normalize_term
from ..text.spans import SpanTable
from .term_selection import LearnedTerm, SelectionCriteria, group_by_label, select_terms
from .trainer import Trainer, TrainerFactory
from .validation import (
    LabelMetrics,
    compute_validation_score,
    evaluate_held_out_terms,
    remove_terms,
    sample_held_out_terms,
)

logger = logging.getLogger(__name__)

# The scores of two fits to the same terms differ by a few per cent.
_MIN_SCORE_RATIO = 1.03


@dataclass(frozen=True)
class SelfTrainingConfig:
    """The settings of `run_self_training`.

    criteria (SelectionCriteria): The thresholds for a learned term.
    max_rounds (int): The maximum number of rounds.
    held_out_fraction (float): The fraction of terms that is held out for validation. With 0,
        every round is accepted, until there is no new term.
    min_growth (float): Rounds end when the mentions of a round's new terms are a smaller
        fraction of its predictions.
    """

    criteria: SelectionCriteria
    max_rounds: int
    held_out_fraction: float
    min_growth: float = 0.0

    def __post_init__(self) -> None:
        if self.max_rounds < 1:
            raise InputError(f"max_rounds must be at least 1, got {self.max_rounds}.")
        if not 0 <= self.held_out_fraction <= 0.5:
            raise InputError(f"hidden_share must be in [0, 0.5], got {self.held_out_fraction}.")
        if not 0 <= self.min_growth <= 1:
            raise InputError(f"min_growth must be in [0, 1], got {self.min_growth}.")


class Round(NamedTuple):
    """The validation result of one fit."""

    learned_term_count: int
    label_metrics: dict[str, LabelMetrics]
    score: float | None
    is_accepted: bool

    def format_summary(self) -> str:
        """One line for the log."""
        counts = ", ".join(
            f"{label} {count:,}" + ("" if recall is None else f" ({recall:.0%} of held-out terms)")
            for label, (count, _, _, recall) in self.label_metrics.items()
        )
        suffix = "" if self.is_accepted else " No improvement, so reverted."
        return f"with {self.learned_term_count:,} learned terms, predicted {counts}.{suffix}"


@dataclass(frozen=True)
class TrainingResult:
    """The output of training. It holds the training text, so it is never saved."""

    corpus: TrainingCorpus
    supervision: Supervision  # of the final fit
    state: Any  # for the component's `load_state`
    matches: SpanTable  # of the user's terms
    predictions: SpanTable  # of `state`
    learned_terms: list[LearnedTerm]  # selected from `predictions`
    history: list[Round]

    def with_learned_terms(self, criteria: SelectionCriteria) -> Self:
        """Select `learned_terms` again, after `predictions` have changed."""
        known = set(self.corpus.get_keys(self.matches))
        terms = select_terms(self.corpus, self.predictions, known, criteria)
        return replace(self, learned_terms=terms)


@limit_threads()
def run_training(
    factory: TrainerFactory,
    tagger: Any,
    corpus: TrainingCorpus,
    supervision: Supervision,
    config: SelfTrainingConfig,
    rng: Generator,
) -> TrainingResult:
    """Run self-training and then distillation. No argument is modified.

    tagger (Any): What the component's `get_training_config` returned.
    """
    matches = corpus.find_matches(supervision.terms)
    if missing := [label for label, rate in corpus.compute_rates(matches).items() if not rate]:
        condition = ", never-terms aside" if supervision.blocklist else ""
        raise InputError(
            f"No term of {', '.join(missing)} occurs in the text{condition}, so there is nothing "
            "to learn from. Add terms that do, add text, or omit the label."
        )
    trainer = factory.build_trainer(tagger, corpus)
    result = run_self_training(trainer, supervision, matches, config, rng)
    state, predictions = factory.distill_state(
        tagger, trainer, result.state, result.predictions, derive_rng(rng, "distillation")
    )
    if state is result.state:
        return result
    return replace(result, state=state, predictions=predictions).with_learned_terms(config.criteria)


def run_self_training(
    trainer: Trainer,
    supervision: Supervision,
    matches: SpanTable,
    config: SelfTrainingConfig,
    rng: Generator,
) -> TrainingResult:
    """Add learned terms round by round, and end with a fit that has seen all the user's terms.

    matches (SpanTable): The matches of `supervision.terms`.
    rng (Generator): Every fit gets the same stream of it, so rounds differ only in their terms.
    """
    corpus = trainer.corpus
    keys = corpus.get_keys(matches)
    split = sample_held_out_terms(
        corpus, supervision.terms, config.held_out_fraction, derive_rng(rng, "validation")
    )
    held_out = set(corpus.get_keys(split.matches))
    current = replace(supervision, terms=split.remaining_terms) if held_out else supervision
    history: list[Round] = []
    accepted: list[LearnedTerm] = []
    proposed: list[LearnedTerm] = []
    state = trainer.fit(current, derive_rng(rng, "fit"))
    while True:
        predictions = trainer.predict_spans(state)
        metrics = evaluate_held_out_terms(corpus, predictions, split)
        score = compute_validation_score(metrics)
        is_accepted = (
            not history or score is None or score > _MIN_SCORE_RATIO * (history[-1].score or 0)
        )
        history.append(Round(len(proposed), metrics, score, is_accepted))
        logger.info(f"Round {len(history)}: {history[-1].format_summary()}")
        if not is_accepted:
            break
        accepted, supervision = proposed, replace(supervision, previous_predictions=predictions)
        # If the lists are too short to hold out terms, drift would go undetected.
        if len(history) == config.max_rounds or (config.held_out_fraction and not held_out):
            break
        known = (set(keys) - held_out) | {normalize_term(entry.term) for entry in accepted}
        if not (new_terms := trainer.select_terms(matches, predictions, known, config.criteria)):
            break
        if sum(term.mention_count for term in new_terms) < config.min_growth * len(predictions):
            break
        proposed = accepted + new_terms
        current = replace(
            current, learned_terms=group_by_label(proposed), previous_predictions=predictions
        )
        state = trainer.continue_fit(state, current, derive_rng(rng, "fit"))
    if held_out:
        logger.info("Training on all the terms.")
        learned_terms = remove_terms(group_by_label(accepted), held_out)
        current = replace(supervision, learned_terms=learned_terms)
        state = trainer.fit(current, derive_rng(rng, "fit"))
        predictions = trainer.predict_spans(state)
    learned = trainer.select_terms(matches, predictions, set(keys), config.criteria)
    return TrainingResult(corpus, current, state, matches, predictions, learned, history)
