"""Give an abbreviation the pseudo-label of its long form, throughout the corpus."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from spacy.util import registry

from ..text.abbreviations import resolve_in_documents
from ..text.spans import SpanTable
from .protocols import StepInput


@registry.misc("spacy_pu_ner.AbbreviationRefiner.v1")
@dataclass(frozen=True)
class AbbreviationRefiner:
    """An abbreviation's vectors say little, so its definition decides, unless it is listed."""

    def refine_spans(self, inputs: StepInput, spans: SpanTable, rng: Generator) -> SpanTable:
        tokens, listed = inputs.corpus.tokens, spans[spans.has_same_bounds(inputs.matches)]
        resolved = resolve_in_documents(replace(tokens, doc=np.zeros_like(tokens.doc)), spans)
        return listed | resolved[~resolved.has_overlap(listed)]
