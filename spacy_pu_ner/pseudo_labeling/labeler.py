"""Pseudo-labelling: from the matches of term lists to whole, labelled mentions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from spacy.util import registry

from ..corpus.supervision import Supervision
from ..models.encoded_corpus import EncodedCorpus
from ..models.randomness import derive_rng
from ..text.spans import SpanTable
from .abbreviations import AbbreviationRefiner
from .answers import add_answers
from .classification import PuClassifier
from .detection import compute_token_logits
from .features import compute_token_features
from .fragments import FragmentRefiner
from .name_joining import NameJoiner
from .proposal import LinearProposer
from .protocols import SpanClassifier, SpanProposer, StepInput
from .unseen_terms import encode_unseen_terms


@registry.misc("spacy_pu_ner.PseudoLabeler.v1")
@dataclass(frozen=True)
class PseudoLabeler:
    """Refines the matches, proposes spans that resemble them, classifies and refines those.

    match_refiners, candidate_refiners, refiners (dict[str, SpanRefiner | None]): Applied in order
        to the matches, the candidates and the result. None disables one.
    """

    # The config is validated while the values are still unresolved blocks, which are dicts.
    match_refiners: dict[str, Any]
    proposer: SpanProposer
    candidate_refiners: dict[str, Any]
    classifier: SpanClassifier
    refiners: dict[str, Any]

    def __call__(
        self, encoded: EncodedCorpus, supervision: Supervision, rng: Generator
    ) -> SpanTable:
        inputs = build_step_input(encoded, supervision, derive_rng(rng, "detection"))
        matches = _apply_refiners(self.match_refiners, inputs, inputs.matches, rng)
        inputs = add_answers(replace(inputs, matches=matches))
        candidates = self.proposer.propose_spans(inputs, derive_rng(rng, "proposer"))
        candidates = _apply_refiners(self.candidate_refiners, inputs, candidates, rng)
        spans = self.classifier.classify_spans(inputs, candidates, derive_rng(rng, "classifier"))
        return _apply_refiners(self.refiners, inputs, spans, rng)


def build_step_input(encoded: EncodedCorpus, supervision: Supervision, rng: Generator) -> StepInput:
    """Match the terms, score the tokens by the matches, and encode the terms that have none."""
    matches = encoded.corpus.find_matches(supervision.terms)
    unseen_terms = encode_unseen_terms(encoded, supervision.terms, matches)
    # A match whose case is unreliable counts only if its label has no other.
    has_reliable_match = np.isin(matches.label, matches.label[matches.score > 0])
    matches = matches[(matches.score > 0) | ~has_reliable_match]
    matches = replace(matches, score=np.ones(len(matches)))
    features = compute_token_features(encoded)
    logits = compute_token_logits(encoded.corpus, features, matches, rng)
    return StepInput(encoded, supervision, matches, features, logits, unseen_terms)


def build_default_labeler() -> PseudoLabeler:
    """The labeler of accurate.cfg."""
    return PseudoLabeler(
        {"fragments": FragmentRefiner()},
        LinearProposer(),
        {"names": NameJoiner()},
        PuClassifier(),
        {"abbreviations": AbbreviationRefiner()},
    )


def _apply_refiners(
    refiners: dict[str, Any], inputs: StepInput, spans: SpanTable, rng: Generator
) -> SpanTable:
    for name, refiner in refiners.items():
        if refiner:
            spans = refiner.refine_spans(inputs, spans, derive_rng(rng, name))
    return spans
