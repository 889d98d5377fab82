"""The interface between self-training and the algorithms that fit a tagger."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from operator import is_
from typing import Any

from numpy.random import Generator, default_rng
from thinc.api import Model

from ..corpus.supervision import Supervision
from ..corpus.training_corpus import TrainingCorpus
from ..errors import InputError
from ..models.randomness import draw_seed
from ..text.spans import SpanTable
from .term_selection import LearnedTerm, SelectionCriteria, select_terms


@dataclass(frozen=True)
class TaggerConfig:
    """The settings of a `pu_ner`. `model` belongs to the component, so trainers copy it."""

    model: Model
    loss: str
    threshold: float


class Trainer[State](ABC):
    """Fits a tagger to one corpus. It caches only pure functions of its arguments."""

    corpus: TrainingCorpus

    @abstractmethod
    def fit(self, supervision: Supervision, rng: Generator) -> State:
        """Train from scratch. States that were returned earlier stay valid."""

    @abstractmethod
    def predict_spans(self, state: State) -> SpanTable:
        """The mentions that `state` predicts in the corpus."""

    def continue_fit(self, state: State, supervision: Supervision, rng: Generator) -> State:
        """Fit in the round after that of `state`, with the same `rng`. By default from scratch."""
        return self.fit(supervision, rng)

    def select_terms(
        self,
        matches: SpanTable,
        predictions: SpanTable,
        known: Collection[str],
        criteria: SelectionCriteria,
    ) -> list[LearnedTerm]:
        """Select the learned terms among `predictions`. `matches` are those of the user's terms."""
        return select_terms(self.corpus, predictions, known, criteria)


class TrainerFactory(ABC):
    """The `learner` block of a config. Building one loads no model, as `spacy.load` does it too."""

    def check_supervision(self, supervision: Supervision) -> None:
        """Raise InputError if the trainer cannot use a field. Runs before the corpus is read."""
        if supervision.gold:
            raise InputError("This learner cannot use gold. Omit it, or use the accurate preset.")

    def get_max_tokens(self) -> int | None:
        """The limit on the trainer's corpus, if any. The other documents are its `extra_docs`."""
        return None

    @abstractmethod
    def build_trainer(self, tagger: Any, corpus: TrainingCorpus) -> Trainer:
        """Build a trainer. `tagger` is what the component's `get_training_config` returned."""

    def distill_state(
        self, tagger: Any, trainer: Trainer, state: Any, spans: SpanTable, rng: Generator
    ) -> tuple[Any, SpanTable]:
        """Map the state and predictions of `trainer` to the component's. By default, equal."""
        return state, spans


class SupervisionCache[Value]:
    """The last value of a function that ignores what self-training adds to the supervision."""

    _entry: tuple[int, Supervision, Value] | None = None

    def get_value(
        self,
        compute_value: Callable[[Supervision, Generator], Value],
        supervision: Supervision,
        rng: Generator,
    ) -> Value:
        """Call `compute_value`, unless the seed and every field of its input are unchanged."""
        seed = draw_seed(rng)
        supervision = replace(supervision, learned_terms=None, previous_predictions=None)
        if not (
            self._entry
            and self._entry[0] == seed
            and all(
                map(is_, vars(self._entry[1]).values(), vars(supervision).values(), strict=True)
            )
        ):
            self._entry = seed, supervision, compute_value(supervision, default_rng(seed))
        return self._entry[2]


def check_tagger(tagger: object) -> None:
    """Raise InputError unless `tagger` describes a `pu_ner`."""
    if not isinstance(tagger, TaggerConfig):
        raise InputError("This learner trains a pu_ner. Set tagger to one.")
