"""An output directory's model and training sample, loaded for a review."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import spacy
from numpy.random import default_rng
from spacy.language import Language
from spacy.util import load_model_from_config

from ..corpus.supervision import Supervision
from ..corpus.training_corpus import TrainingCorpus, build_corpus
from ..errors import InputError, summarize_error
from ..io.annotations import DocAnnotation, Gold, merge_annotations
from ..models.randomness import derive_rng
from ..models.threads import limit_threads, map_in_threads
from ..pipeline.readers import copy_tokenizer, get_matcher
from ..pipeline.self_trainer import SelfTrainer
from ..pseudo_labeling.labeler import build_default_labeler
from ..text.spans import SpanTable
from ..training.pseudo_label_trainer import PseudoLabelTrainer
from ..training.self_training import TrainingResult
from .answer_store import NEVER_FILE, Answers
from .estimation import reserve_passages
from .output import write_output
from .questions import Mention, align_mentions
from .selection import CandidatePool
from .snapshot import SNAPSHOT_FILE, Snapshot, format_hint

type ProgressCallback = Callable[[float, str], None]


class Workspace:
    """One version of the model. The caller holds `lock_model` to create one or to retrain it."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.snapshot = directory, Snapshot.from_disk(directory / SNAPSHOT_FILE)
        try:
            self.nlp = spacy.load(directory / "model")
        except (OSError, ValueError) as error:
            problem = f"Cannot load {directory / 'model'}: {summarize_error(error)}"
            raise InputError(f"{problem} {format_hint(directory)}") from error
        self.tokenize = copy_tokenizer(self.nlp)
        self._supervision = self.snapshot.build_supervision(self.nlp, Answers())
        matcher = get_matcher(self.nlp).with_terms(self._supervision.terms)
        docs, extra_docs = (
            list(map(self.tokenize, texts))
            for texts in (self.snapshot.texts, self.snapshot.extra_texts)
        )
        self.corpus = TrainingCorpus(docs, matcher, extra_docs)
        self.passages, self.is_reserved = reserve_passages(self.corpus)
        self.can_retrain = _get_self_trainer(self.nlp).can_learn_from_gold
        self._trainer: PseudoLabelTrainer | None = None
        self._pool: CandidatePool | None = None

    @cached_property
    def predictions(self) -> SpanTable:
        """The model's mentions in the corpus, with their confidence."""
        spans = align_mentions(self.corpus, self.snapshot.predictions)
        return replace(spans, score=np.array(self.snapshot.scores))

    def merge_answers(self, answers: Answers) -> dict[str, DocAnnotation]:
        """What the run's gold and `answers` say about each text."""
        annotations = gold.annotations if (gold := self._supervision.gold) else {}
        return merge_annotations(annotations, answers.rows, self.tokenize)

    def align_answers(self, answers: Answers) -> Gold:
        """What the run's gold and `answers` say about the corpus."""
        corpus = self.corpus
        return Gold.from_annotations(self.merge_answers(answers), corpus.labels, corpus.docs)

    def get_pool(self, answers: Answers) -> CandidatePool:
        """The spans that may be asked about, which are computed on the first call."""
        if self._pool is None:
            corpus, pseudo_labels = self.corpus, self.predictions
            components = np.zeros((len(corpus.tokens), 1), dtype=np.float32)
            if self.can_retrain:
                with limit_threads():
                    trainer, supervision = self._prepare_fit(Answers(answers.rows))
                    labeler = trainer.settings.labeler or build_default_labeler()
                    pseudo_labels = labeler(trainer.encoded, supervision, default_rng(0))
                pseudo_labels = pseudo_labels[pseudo_labels.start < len(corpus.tokens)]
                components = trainer.encoded.components
            matches = corpus.find_matches(self._supervision.terms)
            self._pool = CandidatePool.from_spans(
                corpus, components, self.predictions, pseudo_labels, matches
            )
        return self._pool

    def predict_mentions(self, texts: list[str]) -> dict[str, list[Mention]]:
        """The model's mentions in each of `texts`, which need not be in the corpus."""
        mentions = dict(zip(self.snapshot.texts, self.snapshot.predictions, strict=True))
        for doc in self.nlp.pipe(set(texts) - mentions.keys()):
            mentions[doc.text] = [Mention(s.start_char, s.end_char, s.label_) for s in doc.ents]
        return mentions

    @limit_threads()
    def retrain(self, answers: Answers, on_progress: ProgressCallback) -> Workspace:
        """Fit once more from the current predictions, save the result and return its workspace."""
        on_progress(0.0, "Encoding the text")
        trainer, supervision = self._prepare_fit(answers)
        nlp, corpus = self._create_pipeline(), trainer.corpus
        component, matches = _get_self_trainer(nlp), corpus.find_matches(supervision.terms)
        if missing := [label for label, rate in corpus.compute_rates(matches).items() if not rate]:
            raise InputError(
                f"Every term of {', '.join(missing)} that occurs in the text is a never-term, so "
                f"there is nothing to learn from. Undo one, or delete it from {NEVER_FILE}."
            )
        nlp.from_disk(self.directory / "model", exclude=[component.tagger])
        rng = default_rng(nlp.config.interpolate()["training"].get("seed"))
        on_progress(0.1, "Training")
        state = trainer.fit(supervision, derive_rng(rng, "fit"))
        on_progress(0.7, "Tagging the text")
        state, spans = component.factory.distill_state(
            _get_tagger_config(nlp), trainer, state, trainer.predict_spans(state), rng
        )
        result = TrainingResult(corpus, supervision, state, matches, spans, [], component.history)
        result = result.with_learned_terms(component.config.criteria)
        result = component.load_result(nlp, result, len(self.corpus.docs))
        on_progress(0.8, "Saving")
        self.snapshot.remove_private_paths(nlp)
        snapshot = self.snapshot.with_result(result, answers)
        inputs = filter(Path.exists, map(Path, snapshot.input_signatures))
        successor = copy(self)
        successor.nlp, successor.snapshot, successor._pool = nlp, snapshot, None
        successor.predictions = result.predictions
        options: dict[str, Any] = {"export": snapshot.export, "snapshot": snapshot}
        # A second core prepares the next questions while the first one saves.
        tasks: list[Callable[[], Any]] = [
            lambda: write_output(nlp, result, self.directory, inputs, **options),
            lambda: successor.get_pool(answers),
        ]
        map_in_threads(lambda task: task(), tasks)
        return successor

    def _prepare_fit(self, answers: Answers) -> tuple[PseudoLabelTrainer, Supervision]:
        """The trainer is kept, unless `answers` add a document to its corpus."""
        supervision = self.snapshot.build_supervision(self.nlp, answers)
        docs, extra_docs = self.corpus.docs, self.corpus.extra_docs
        corpus, supervision = build_corpus(docs, get_matcher(self.nlp), supervision, extra_docs)
        trainer = self._trainer
        if not trainer or not np.array_equal(trainer.corpus.tokens.text, corpus.tokens.text):
            factory = _get_self_trainer(self._create_pipeline()).factory
            built = factory.build_trainer(_get_tagger_config(self.nlp), corpus)
            trainer = self._trainer = cast(PseudoLabelTrainer, built)
        return trainer, replace(supervision, previous_predictions=self.predictions)

    def _create_pipeline(self) -> Language:
        """An untrained copy to save, since `self.nlp.vocab` holds the texts that it has tagged."""
        config = self.nlp.config.copy()
        if self.snapshot.encoder_directory:
            config["paths"]["encoder"] = self.snapshot.encoder_directory
        return load_model_from_config(config, auto_fill=True)


def _get_self_trainer(nlp: Language) -> SelfTrainer:
    return cast(SelfTrainer, nlp.get_pipe("pu_self_trainer"))


def _get_tagger_config(nlp: Language) -> Any:
    return cast(Any, nlp.get_pipe(_get_self_trainer(nlp).tagger)).get_training_config()
