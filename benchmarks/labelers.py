"""Labelers that replace pseudo-labelling, for the ablation and the supervised upper bound."""

from pathlib import Path
from typing import Any

from spacy.tokens import Doc
from spacy.util import filter_spans, registry

from spacy_pu_ner.pseudo_labeling.protocols import Labeler
from spacy_pu_ner.text.spans import Match

from .datasets import read_gold

LEARNER = "components.pu_self_trainer.learner"
ONE_FIT: dict[str, Any] = {
    "components.pu_self_trainer.max_rounds": 1,
    "components.pu_self_trainer.hidden_share": 0,
}


@registry.misc("benchmarks.MatchLabeler.v1")
def build_match_labeler() -> Labeler:
    """Label the matches of the terms."""
    return lambda encoded, supervision, rng: encoded.corpus.find_matches(supervision.terms)


@registry.misc("benchmarks.GoldLabeler.v1")
def build_gold_labeler(path: str, joiner: str) -> Labeler:
    """Label each document with its entities in the CoNLL file at `path`."""
    entities = dict(read_gold(Path(path), joiner))

    def find_entities(doc: Doc) -> list[Match]:
        spans = (doc.char_span(*entity, alignment_mode="expand") for entity in entities[doc.text])
        return [Match(s.start, s.end, s.label_) for s in filter_spans(filter(None, spans))]

    return lambda encoded, supervision, rng: encoded.corpus.tokens.align_matches(
        map(find_entities, encoded.corpus.docs), encoded.corpus.labels
    )


def get_gold_overrides(path: Path, joiner: str) -> dict[str, Any]:
    """The config overrides for one fit to the entities at `path`."""
    labeler = {"@misc": "benchmarks.GoldLabeler.v1", "path": str(path), "joiner": joiner}
    return ONE_FIT | {f"{LEARNER}.labeler": labeler}
