"""The `pu_gazetteer` component: a dictionary matcher."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.scorer import get_ner_prf
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import registry
from spacy.vocab import Vocab

from ..gazetteer.inflection import resolve_inflections
from ..gazetteer.matcher import TermLists, TermMatcher
from ..gazetteer.patterns import PatternIds, TokenPattern
from ..gazetteer.term_keys import TermKeys
from ..io.term_lists import Concept, Vocabulary, read_vocabulary
from .entities import add_entities, intern_labels
from .linker import append_linker
from .serialization import SerializationMixin

SPANS_KEY = "pu_gazetteer"


@Language.factory(
    "pu_gazetteer",
    assigns=["doc.spans"],
    default_config={
        "case": "smart",
        "match_inflections": False,
        "annotate_ents": False,
        "spans_key": SPANS_KEY,
    },
)
def make_gazetteer(
    nlp: Language,
    name: str,
    case: str,
    match_inflections: bool | str,
    annotate_ents: bool,
    spans_key: str,
) -> "Gazetteer":
    return Gazetteer(
        nlp.vocab,
        name,
        case=case,
        match_inflections=match_inflections,
        annotate_ents=annotate_ents,
        spans_key=spans_key,
    )


class Gazetteer(SerializationMixin, Pipe):
    """Marks the terms of its lists in each document."""

    _FORMAT_1_DEFAULTS: ClassVar[dict[str, Any]] = {"ids": {}, "pattern_ids": []}

    def __init__(
        self,
        vocab: Vocab,
        name: str = "pu_gazetteer",
        *,
        case: str = "smart",
        match_inflections: bool | str = False,
        annotate_ents: bool = False,
        spans_key: str = SPANS_KEY,
    ) -> None:
        """Create a gazetteer with no terms.

        vocab (Vocab): The shared vocabulary.
        name (str): The component's name in the pipeline.
        case (str): "smart", "exact" or "ignore", as in `TermMatcher`.
        match_inflections (bool | str): Whether a term also matches its inflected forms. "auto" is
            true if the language inflects names for case.
        annotate_ents (bool): Whether to add the matches to `doc.ents` too. Entities already there
            are kept, and a term under several labels takes the alphabetically first.
        spans_key (str): The key of the matches in `doc.spans`.
        """
        self.vocab = vocab
        self.name = name
        self.annotate_ents = annotate_ents
        self.spans_key = spans_key
        match_inflections = resolve_inflections(match_inflections, vocab.lang or "xx")
        self.matcher = TermMatcher(case=case, match_inflections=match_inflections)
        self._ids: dict[str, dict[str, str]] = {}  # by label, then by term
        self._pattern_ids = PatternIds()
        self.scorer = get_ner_prf if annotate_ents else None

    @property
    def terms(self) -> dict[str, list[str]]:
        """A copy of each label's terms."""
        return self.matcher.terms

    @property
    def patterns(self) -> dict[str, list[TokenPattern]]:
        """A copy of the token patterns of each label that has any."""
        return self.matcher.patterns

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels, sorted."""
        return self.matcher.labels

    def add_terms(self, terms: TermLists) -> None:
        """Add terms to the existing ones.

        terms (TermLists): The terms and token patterns of each label.
        """
        self.matcher.add_terms(terms)
        self.matcher.build_index()
        intern_labels(self.vocab, self.labels)

    def add_concepts(self, concepts: Iterable[Concept]) -> None:
        """Add the names of concepts as terms. Their matches have the concept's id as `id_`.

        concepts (Iterable[Concept]): A name that several share has the id of the first.
        """
        concepts = list(concepts)
        terms: defaultdict[str, list[str]] = defaultdict(list)
        for concept in concepts:
            terms[concept.label] += concept.name, *concept.synonyms
        self.add_terms(terms)
        self._add_ids(concepts)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]] | None = None,
        *,
        nlp: Language | None = None,
        terms: Any = None,
    ) -> None:
        """Load the terms named under `[initialize.components]`.

        get_examples (Callable[[], Iterable[Example]] | None): Not used.
        nlp (Language | None): The pipeline. It gets a `pu_linker` if `terms` has concepts.
        terms (TermLists | Vocabulary | Callable | None): Terms to replace the existing ones, or a
            function that reads them. With None they are kept.
        """
        if terms is None:
            return
        terms = terms() if callable(terms) else terms
        vocabulary = terms if isinstance(terms, Vocabulary) else Vocabulary(terms, [])
        self._replace_terms(vocabulary.terms)
        self._ids, self._pattern_ids = {}, PatternIds(vocabulary.pattern_ids)
        self._add_ids(vocabulary.concepts)
        if nlp is not None:
            append_linker(nlp, vocabulary.concepts)

    def __call__(self, doc: Doc) -> Doc:
        """Write the matches to `doc.spans`, and to `doc.ents` if `annotate_ents` is set."""
        spans, pattern_ids = [], self._pattern_ids.find_ids(doc)
        for start, end, terms in self.matcher.find_terms(doc):
            for label, term in terms.items():
                spans.append(span := Span(doc, start, end, label))
                if self._ids or pattern_ids:
                    term_id = self._ids.get(label, {}).get(term or "")
                    span.id_ = term_id or pattern_ids.get((start, end, label), "")
        doc.spans[self.spans_key] = spans
        if self.annotate_ents:
            add_entities(doc, spans)
        return doc

    def _add_ids(self, concepts: Iterable[Concept]) -> None:
        for concept in concepts:
            ids = self._ids.setdefault(concept.label, {})
            for name in (concept.name, *concept.synonyms):
                ids.setdefault(name, concept.id)

    def _get_state(self) -> dict[str, Any]:
        return {
            "terms": self.matcher.term_lists,
            "keys": self.matcher.build_index().keys.to_state(),
            "ids": self._ids,
            "pattern_ids": self._pattern_ids.rows,
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        self._replace_terms(state["terms"], TermKeys.from_state(state.get("keys")))
        self._ids, self._pattern_ids = state["ids"], PatternIds(state["pattern_ids"])

    def _replace_terms(self, terms: TermLists, keys: TermKeys | None = None) -> None:
        self.matcher = self.matcher.with_terms(terms)
        self.matcher.build_index(keys)
        intern_labels(self.vocab, self.labels)


@registry.misc("spacy_pu_ner.Vocabulary.v1")
def create_vocabulary_reader_v1(
    path: Path | None, encoding: str | None = None
) -> Callable[[], Vocabulary] | None:
    """Make a reader of the term lists at `path` with their ids, if it is set."""
    # spaCy would convert the Vocabulary itself to plain tuples.
    return None if path is None else partial(read_vocabulary, path, encoding=encoding)


def find_gazetteer(nlp: Language) -> Gazetteer | None:
    """The pipeline's first gazetteer, enabled or not."""
    return next((pipe for _, pipe in nlp.components if isinstance(pipe, Gazetteer)), None)
