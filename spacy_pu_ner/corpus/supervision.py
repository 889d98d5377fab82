"""Everything that one fit may learn from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..errors import InputError
from ..gazetteer.blocklist import Blocklist
from ..gazetteer.patterns import TokenPattern
from ..io.annotations import Gold
from ..text.spans import SpanTable
from ..text.tokens import TokenTable

type Terms = Mapping[str, Sequence[str | TokenPattern]]


@dataclass(frozen=True, eq=False)
class Supervision:
    """Derive a variant with `dataclasses.replace`, and never mutate a field: caches rely on it."""

    terms: Terms  # the user's terms and token patterns, except the blocked and held-out ones
    blocklist: Blocklist = field(default_factory=Blocklist)
    priors: Mapping[str, float] = field(default_factory=dict)  # only those that the user stated
    gold: Gold | None = None  # for a fit, over the tokens of its corpus
    # Self-training sets these two from its earlier rounds.
    learned_terms: Terms | None = None
    previous_predictions: SpanTable | None = None

    def merge_terms(self) -> Terms:
        """The user's terms and the learned terms of each label."""
        learned = self.learned_terms or {}
        return {label: [*terms, *learned.get(label, ())] for label, terms in self.terms.items()}


def check_priors(priors: Mapping[str, float], labels: Collection[str]) -> None:
    """Raise InputError unless `priors` are fractions of all tokens for some of `labels`."""
    for label, prior in priors.items():
        if label not in labels:
            raise InputError(f"A prior is given for {label!r}. The labels are {', '.join(labels)}.")
        if not 0 < prior < 1:
            raise InputError(f"The prior of {label} must be between 0 and 1, got {prior}.")
    if (total := sum(priors.values())) >= 1:
        raise InputError(f"The priors sum to {total:g}. Give each as a fraction of all tokens.")


def filter_blocked_spans(
    spans: SpanTable, tokens: TokenTable, labels: Sequence[str], blocklist: Blocklist
) -> SpanTable:
    """The spans whose text `blocklist` allows under their label."""
    if not blocklist:
        return spans
    pairs = zip(tokens.get_texts(spans), spans.label.tolist(), strict=True)
    return spans[np.array([not blocklist.is_blocked(text, labels[i]) for text, i in pairs], bool)]
