"""Distillation from a trained accurate pipeline, which replaces the teacher's self-training."""

from dataclasses import dataclass, replace
from typing import Any, cast

from numpy.random import Generator

from ..corpus.supervision import Supervision
from ..corpus.training_corpus import TrainingCorpus
from ..gazetteer.blocklist import Blocklist
from ..models.encoded_corpus import EncodedCorpus
from ..models.tagger_state import TaggerState
from ..models.transformer import TransformerEncoder
from .distillation import DistillationTrainerFactory
from .pseudo_label_trainer import PseudoLabelTrainer
from .trainer import TaggerConfig


@dataclass(frozen=True, kw_only=True)
class SavedTeacherFactory(DistillationTrainerFactory):
    """Distils `state`, which is that of an accurate pipeline's `pu_ner`."""

    state: TaggerState

    def build_teacher_trainer(
        self, settings: dict[str, Any], teacher: TaggerConfig, corpus: TrainingCorpus
    ) -> PseudoLabelTrainer:
        encoder = cast(TransformerEncoder, self.state.model.get_ref("encoder"))
        encoded = EncodedCorpus(corpus, encoder, is_trained=True)
        return _SavedTeacherTrainer(self.state, teacher, encoded)


class _SavedTeacherTrainer(PseudoLabelTrainer):
    def __init__(self, state: TaggerState, tagger: TaggerConfig, encoded: EncodedCorpus) -> None:
        self.state, self.tagger, self.encoded = state, tagger, encoded
        self.corpus = encoded.corpus

    def fit(self, supervision: Supervision, rng: Generator) -> TaggerState:
        """Return the saved state, with the never-terms of `supervision` added to its own."""
        saved, new = self.state.blocklist.terms, supervision.blocklist.terms
        terms = {key: sorted({*saved.get(key, ()), *new.get(key, ())}) for key in saved | new}
        return replace(self.state, blocklist=Blocklist(terms))
