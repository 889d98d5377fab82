"""The fast preset: self-train a transformer teacher, then distil it into a student."""

import logging
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from spacy.util import registry
from torch import Tensor

from ..corpus.mention_replacement import replace_mentions
from ..corpus.supervision import Supervision
from ..corpus.training_corpus import TrainingCorpus
from ..errors import InputError
from ..models.decoding import DEFAULT_THRESHOLD
from ..models.hardware import enable_mixed_precision
from ..models.losses import BEGIN, ENTITY, LABELS
from ..models.optimization import minimize_loss
from ..models.randomness import seed_frameworks
from ..models.soft_targets import compute_cross_entropies
from ..models.student import NAME, Student, get_student
from ..models.student_layers import TokenFeatures, compute_passage_mean
from ..models.tagger import TaggerInput, build_tagger_v1
from ..models.tagger_state import TaggerState
from ..models.transformer import build_transformer_encoder_v1
from ..text.arrays import factorize_values
from ..text.spans import SpanTable
from ..text.tokens import TokenTable
from .pseudo_label_trainer import PseudoLabelTrainer, PseudoLabelTrainerFactory
from .trainer import TaggerConfig, Trainer, TrainerFactory

logger = logging.getLogger(__name__)

_TEACHER = {"steps": 300, "hidden_width": 128, "depths": [0.5, 0.67, 0.83], "window_size": 160}
_CHUNK_COUNT, _CHUNK_TOKENS = 15, 100
# On a small corpus, further epochs only overfit.
_MAX_EPOCHS, _MIN_STEPS = 100, 500
_LEARN_RATE, _WEIGHT_DECAY = 6e-3, 0.05
_FEATURE_DROPOUT = 0.15
_REPLACED_FRACTION, _MIN_REPLACEMENT_SCORE = 0.25, 0.8


@registry.misc("spacy_pu_ner.TaughtLearner.v1")
@dataclass(frozen=True)
class DistillationTrainerFactory(TrainerFactory):
    """Builds the teacher's trainer, and distils its final state.

    encoder (str | None): The teacher's Hugging Face model or directory. By default the language's.
    steps (int): The maximum number of updates of the student. A small corpus gets fewer.
    teacher (dict[str, Any] | None): `hidden_width`, `depths`, `window_size` and the arguments of
        StagedLearner. They are plain values, so that `spacy.load` builds no transformer.
    teacher_tokens (int): The size of the sample that the teacher trains on. It only tags the rest.
    """

    encoder: str | None
    steps: int
    teacher: dict[str, Any] | None = None
    teacher_tokens: int = 120_000

    def check_supervision(self, supervision: Supervision) -> None:
        """Accept every field."""

    def get_max_tokens(self) -> int:
        return self.teacher_tokens

    def build_trainer(self, tagger: TaggerConfig, corpus: TrainingCorpus) -> Trainer:
        if not isinstance(tagger, TaggerConfig) or tagger.model.name != NAME:
            raise InputError("TaughtLearner needs a pu_ner whose model is a StudentTagger.")
        if extra_count := sum(map(len, corpus.extra_docs)):
            logger.info(
                f"The teacher trains on {len(corpus.tokens):,} tokens, and then encodes and tags "
                f"{extra_count:,} more for the student."
            )
        settings: dict[str, Any] = _TEACHER | (self.teacher or {})
        encoder = build_transformer_encoder_v1(
            corpus.lang, self.encoder, settings.pop("depths"), settings.pop("window_size")
        )
        model = build_tagger_v1(encoder, settings.pop("hidden_width"))
        teacher = TaggerConfig(model, tagger.loss, DEFAULT_THRESHOLD)
        return self.build_teacher_trainer(settings, teacher, corpus)

    def build_teacher_trainer(
        self, settings: dict[str, Any], teacher: TaggerConfig, corpus: TrainingCorpus
    ) -> PseudoLabelTrainer:
        """Build the trainer of `teacher`. `settings` are the arguments of StagedLearner."""
        trainer = PseudoLabelTrainerFactory(**settings).build_trainer(teacher, corpus)
        return cast(PseudoLabelTrainer, trainer)

    def distill_state(
        self, tagger: Any, trainer: Any, state: Any, spans: SpanTable, rng: Generator
    ) -> tuple[TaggerState, SpanTable]:
        logger.info("Distilling the teacher into the student.")
        corpus, logits = trainer.corpus, trainer.predict_logits(state)
        docs, tokens = corpus.docs, corpus.tokens
        if corpus.extra_docs:
            logits = torch.cat([logits, trainer.predict_extra_logits(state)])
            tokens = TokenTable.from_docs(docs := [*docs, *corpus.extra_docs])
            spans = state.decode_logits(logits, tokens, DEFAULT_THRESHOLD)
        student: TaggerState = replace(state, model=deepcopy(tagger.model))
        seed_frameworks(rng)
        student.initialize_model(corpus.tokens)
        inputs = student.build_input(tokens, docs)
        epoch_steps = len(tokens) / (_CHUNK_COUNT * _CHUNK_TOKENS)
        steps = min(self.steps, max(_MIN_STEPS, round(_MAX_EPOCHS * epoch_steps)))
        train_student(get_student(student.model), inputs, spans, logits, steps, rng)
        return student, student.predict_spans(corpus.tokens, corpus.docs, tagger.threshold)


def train_student(
    student: Student,
    inputs: TaggerInput,
    mentions: SpanTable,
    teacher_logits: Tensor,
    steps: int,
    rng: Generator,
) -> None:
    """Train `student` in place for `steps` updates, on the teacher's probabilities for `inputs`.

    mentions (SpanTable): The teacher's predictions, which replace each other as augmentation.
    """
    keys, targets = student.compute_keys(inputs.tokens), _compute_probabilities(teacher_logits)
    distinct = student.extract_features(list(dict.fromkeys(keys)))
    key_ids, layers = factorize_values(keys), student.begin_training(has_dropout=True)
    passages = inputs.tokens.get_passages()
    passage_ids = inputs.tokens.is_passage_start.cumsum() - 1
    means = np.array([compute_passage_mean(distinct.vectors[key_ids[p]]) for p in passages])
    batches = _generate_batches(inputs, mentions, rng)

    def backpropagate_loss(step: int) -> None:
        rows, chunks = next(batches)
        with enable_mixed_precision():
            features = TokenFeatures(*(table.take(key_ids[rows], 0) for table in distinct))
            embedded = layers.embed_features(features)
            embedded = embedded + layers.embed_passages(means, passage_ids[rows])
            logits = layers.compute_logits(embedded, chunks).float()
        expected = targets[torch.from_numpy(rows)].to(logits.device)
        torch.add(*compute_cross_entropies(logits, expected)).backward()

    optimizer = torch.optim.AdamW(
        student.parameters(), _LEARN_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    minimize_loss(backpropagate_loss, optimizer, steps, warmup_fraction=0.1)
    student.fold_projections()


def sample_replacements(
    mentions: SpanTable, pool: SpanTable, fraction: float, rng: Generator
) -> tuple[SpanTable, SpanTable]:
    """Sample `fraction` of `mentions`, and for each a span of `pool` with the same label."""
    sample = mentions[(rng.random(len(mentions)) < fraction) & np.isin(mentions.label, pool.label)]
    indices = np.zeros_like(sample.label)
    for label in np.unique(sample.label):
        mask = sample.label == label
        indices[mask] = rng.choice(np.flatnonzero(pool.label == label), mask.sum())
    return sample, pool[indices]


def _generate_batches(
    inputs: TaggerInput, mentions: SpanTable, rng: Generator
) -> Iterator[tuple[NDArray, TaggerInput]]:
    """Yield random chunks of augmented text without end, with each token's index in `inputs`."""
    # One span for each distinct text, which favours the rare ones.
    pool = mentions[mentions.score > _MIN_REPLACEMENT_SCORE]
    pool = pool[np.unique(factorize_values(inputs.tokens.get_texts(pool)), return_index=True)[1]]
    offset = np.tile(np.arange(_CHUNK_TOKENS), _CHUNK_COUNT)
    while True:
        old, new = sample_replacements(mentions, pool, _REPLACED_FRACTION, rng)
        tokens, replaced, source = replace_mentions(inputs.tokens, old, inputs.tokens, new)
        # A replacement simulates a mention that the term lists lack.
        features = (
            inputs.gazetteer_features[source] * ~replaced.get_token_mask(len(source))[:, None]
        )
        batch_count = len(source) // len(offset) + 1
        all_starts = rng.permutation(batch_count * _CHUNK_COUNT) * _CHUNK_TOKENS
        for starts in np.split(all_starts + rng.integers(_CHUNK_TOKENS), batch_count):
            rows = (starts.repeat(_CHUNK_TOKENS) + offset) % len(source)
            chunks = tokens[rows]
            chunks.is_passage_start[offset == 0] = True
            mask = (rng.random((_CHUNK_COUNT, 1)) > _FEATURE_DROPOUT).repeat(_CHUNK_TOKENS, 0)
            yield source[rows], TaggerInput(chunks, features[rows] * mask)


def _compute_probabilities(logits: Tensor) -> Tensor:
    """The targets of `compute_cross_entropies`, in which begin and label are joint with entity."""
    entity, begin = logits[:, [ENTITY]].sigmoid(), logits[:, [BEGIN]].sigmoid()
    return torch.cat([entity, entity * begin, entity * logits[:, LABELS].softmax(1)], 1)
