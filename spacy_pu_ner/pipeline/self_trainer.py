"""The `pu_self_trainer` component, which trains a tagger when the pipeline is initialised."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

from numpy.random import default_rng
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from ..corpus.sampling import split_sample
from ..corpus.supervision import check_priors, filter_blocked_spans
from ..corpus.training_corpus import TrainingCorpus, build_corpus
from ..errors import InputError
from ..training.distillation import DistillationTrainerFactory
from ..training.pseudo_label_trainer import PseudoLabelTrainerFactory
from ..training.self_training import Round, SelfTrainingConfig, TrainingResult, run_training
from ..training.term_selection import LearnedTerm, SelectionCriteria
from ..training.trainer import TrainerFactory
from .corrections import Corrections
from .gazetteer import find_gazetteer
from .ner import SPANS_KEY, Recognizer
from .readers import copy_tokenizer, get_matcher, read_supervision
from .serialization import SerializationMixin, deserialize_round, serialize_round
from .teacher import load_teacher

logger = logging.getLogger(__name__)


@runtime_checkable
class TrainableTagger(Protocol):
    """A component that `pu_self_trainer` can train."""

    def get_training_config(self) -> Any:
        """The settings that `TrainerFactory.build_trainer` receives."""

    def load_state(self, state: Any) -> None:
        """Predict with `TrainingResult.state` from now on."""


@Language.factory(
    "pu_self_trainer",
    default_config={
        "tagger": "pu_ner",
        "learner": {"@misc": "spacy_pu_ner.UpdateLearner.v1", "steps": 300},
        "max_rounds": 5,
        "hidden_share": 0.15,
        "min_count": 2,
        "min_share": 0.7,
        "min_score": 0.7,
        "min_word_score": 0.7,
        "min_growth": 0.0,
    },
)
def make_self_trainer(
    nlp: Language,
    name: str,
    tagger: str,
    learner: TrainerFactory,
    max_rounds: int,
    hidden_share: float,
    min_count: int,
    min_share: float,
    min_score: float,
    min_word_score: float,
    min_growth: float,
) -> "SelfTrainer":
    criteria = SelectionCriteria(min_count, min_share, min_score, min_word_score)
    config = SelfTrainingConfig(criteria, max_rounds, hidden_share, min_growth)
    spans_key = getattr(dict(nlp.components).get(tagger), "spans_key", SPANS_KEY)
    return SelfTrainer(name, tagger=tagger, factory=learner, config=config, spans_key=spans_key)


class SelfTrainer(SerializationMixin):
    """Trains a tagger from the gazetteer's terms, and keeps the history and the learned terms."""

    def __init__(
        self,
        name: str,
        *,
        tagger: str,
        factory: TrainerFactory,
        config: SelfTrainingConfig,
        spans_key: str,
    ) -> None:
        """
        name (str): The component's name in the pipeline.
        tagger (str): The name of the component to train, which precedes this one.
        factory (TrainerFactory): Builds that tagger's trainer.
        config (SelfTrainingConfig): The criteria for learned terms and for stopping.
        spans_key (str): The key of the tagger's mentions in `doc.spans`.
        """
        self.name = name
        self.tagger = tagger
        self.factory = factory
        self.config = config
        self.spans_key = spans_key
        self.history: list[Round] = []
        # They are often people's names, and inference does not use them, so they are not saved.
        self.learned_terms: list[LearnedTerm] = []
        self._has_stored_terms = False
        self.corrections = Corrections()

    @property
    def can_learn_from_gold(self) -> bool:
        """Whether the trainer pseudo-labels, which is where gold and answers enter."""
        return isinstance(self.factory, PseudoLabelTrainerFactory | DistillationTrainerFactory)

    def __call__(self, doc: Doc) -> Doc:
        """Correct the tagger's mentions, if `doc` was annotated for training."""
        self.corrections.correct_doc(doc, self.spans_key)
        return doc

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language,
        priors: dict[str, float] | None = None,
        guidance: Callable | None = None,
        teacher: str | None = None,
    ) -> TrainingResult:
        """Train, and load the resulting state into the tagger.

        get_examples (Callable[[], Iterable[Example]]): The corpus. Only its text is read, after
            the other arguments have been validated.
        nlp (Language): The pipeline. Its config supplies `training.seed`.
        priors (dict[str, float] | None): For any labels, the fraction of tokens that they cover.
        guidance (Callable[[Language], Supervision] | None): Reads the blocklist and the gold.
        teacher (str | None): For the fast preset, the directory of an accurate pipeline to distil.
        RETURNS (TrainingResult): It holds the training text, so the component does not keep it.
        """
        earlier = dict(nlp.components[: nlp.component_names.index(self.name)])
        gazetteer, tagger = find_gazetteer(nlp), earlier.get(self.tagger)
        if not (gazetteer and gazetteer.name in earlier and isinstance(tagger, TrainableTagger)):
            raise InputError(f"Add a pu_gazetteer and a tagger {self.tagger!r} before {self.name}.")
        if not len(gazetteer.matcher):
            raise InputError("There are no terms. Give term lists, as paths.terms in a config.")
        config = nlp.config.interpolate()
        for name in ("never", "gold"):
            if config["paths"].get(name) and not guidance:
                raise InputError(
                    f"This config does not read paths.{name}. Omit it, or use the accurate preset."
                )
        supervision = replace((guidance or read_supervision)(nlp), priors=priors or {})
        check_priors(supervision.priors, gazetteer.labels)
        self.factory.check_supervision(supervision)
        factory, settings = self.factory, self.config
        if teacher:
            factory, history = load_teacher(teacher, factory, nlp.lang, gazetteer.labels)
            settings = replace(settings, max_rounds=1, held_out_fraction=0)
        matcher, seed = gazetteer.matcher, config["training"].get("seed")
        docs, extra_docs = [example.predicted for example in get_examples()], []
        if max_tokens := factory.get_max_tokens():
            docs, extra_docs = split_sample(docs, copy_tokenizer(nlp), matcher, max_tokens, seed)
        corpus, supervision = build_corpus(docs, matcher, supervision, extra_docs)
        tagger_config, rng = tagger.get_training_config(), default_rng(seed)
        result = run_training(factory, tagger_config, corpus, supervision, settings, rng)
        if teacher:
            result = replace(result, history=history)
        return self.load_result(nlp, result, len(docs))

    def load_result(self, nlp: Language, result: TrainingResult, doc_count: int) -> TrainingResult:
        """Make `nlp` predict as `result` does, and tag the gold documents as annotated.

        doc_count (int): The number of sampled documents, which the gold documents follow.
        RETURNS (TrainingResult): `result` on the sampled documents, so no report quotes the gold.
        """
        tagger: Any = nlp.get_pipe(self.tagger)
        tagger.load_state(result.state)
        if isinstance(tagger, Recognizer):
            tagger.record_tokenization(nlp, result.corpus.docs[:doc_count])
        self.corrections = Corrections()
        if gold := result.supervision.gold:
            blocklist, corpus = result.supervision.blocklist, result.corpus
            if len(corpus.docs) > doc_count:
                docs = corpus.docs[:doc_count]
                corpus = TrainingCorpus(docs, get_matcher(nlp), corpus.extra_docs)
            self.corrections = Corrections.from_annotations(gold.annotations.values(), blocklist)
            matches, predictions = (
                spans[spans.start < len(corpus.tokens)]
                for spans in (result.matches, gold.correct_spans(result.predictions))
            )
            predictions = filter_blocked_spans(predictions, corpus.tokens, corpus.labels, blocklist)
            result = replace(result, corpus=corpus, matches=matches, predictions=predictions)
            result = result.with_learned_terms(self.config.criteria)
        self.history, self.learned_terms = result.history, result.learned_terms
        self._has_stored_terms = False
        return result

    def _get_state(self) -> dict[str, Any]:
        if self._has_stored_terms:
            logger.warning(
                f"The {len(self.learned_terms):,} learned terms that {self.name} was loaded with "
                "are not saved again. To keep them, write its learned_terms attribute to a file."
            )
        history = list(map(serialize_round, self.history))
        return {"history": history, "corrections": self.corrections.entries}

    def _set_state(self, state: dict[str, Any]) -> None:
        self.corrections = Corrections(state.get("corrections"))
        self.history = list(map(deserialize_round, state["history"]))
        self.learned_terms = [
            LearnedTerm(term=term, label=label, mention_count=count, score=score)
            for term, label, count, score in state.get("learned_terms", ())  # only in format 1
        ]
        self._has_stored_terms = bool(self.learned_terms)
