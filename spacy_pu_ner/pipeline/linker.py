"""The `pu_linker` component: sets the id of each entity's concept."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.tokens import Doc, Span, SpanGroup
from spacy.training import Example
from spacy.vocab import Vocab

from ..errors import InputError
from ..io.term_lists import Concept
from ..linking.catalog import ConceptCatalog
from ..linking.resolution import Candidate, DocumentResolver, Mention
from .serialization import SerializationMixin

SPANS_KEY = "pu_linker"
DEFAULT_THRESHOLD = 0.6
# The names of a Candidate's fields in output files.
LINK_FIELDS = ("kb_id", "kb_name", "kb_score")


@Language.factory(
    "pu_linker",
    requires=["doc.ents"],
    assigns=["token.ent_kb_id", "doc.spans"],
    default_config={"threshold": DEFAULT_THRESHOLD, "spans_key": SPANS_KEY},
)
def make_linker(nlp: Language, name: str, threshold: float, spans_key: str) -> "Linker":
    return Linker(nlp.vocab, name, lang=nlp.lang or "xx", threshold=threshold, spans_key=spans_key)


class Linker(SerializationMixin, Pipe):
    """Links each of `doc.ents` to the nearest concept that has its label."""

    def __init__(
        self,
        vocab: Vocab,
        name: str = "pu_linker",
        *,
        lang: str = "xx",
        threshold: float = DEFAULT_THRESHOLD,
        spans_key: str = SPANS_KEY,
    ) -> None:
        """Create a linker with no concepts.

        vocab (Vocab): The shared vocabulary.
        name (str): The component's name in the pipeline.
        lang (str): The language, which selects the stemmer.
        threshold (float): The lowest score that is linked. With 1, only listed names are.
        spans_key (str): The key of the linked entities in `doc.spans`.
        """
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold must be in [0, 1], got {threshold}.")
        self.vocab = vocab
        self.name = name
        self.threshold = threshold
        self.spans_key = spans_key
        self._catalog = ConceptCatalog(lang)

    @property
    def concepts(self) -> list[Concept]:
        """The concepts, label by label."""
        return list(self._catalog)

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that have concepts, sorted."""
        return self._catalog.labels

    def add_concepts(self, concepts: Iterable[Concept]) -> None:
        """Add concepts. One with the id and label of an earlier one adds its names to that.

        concepts (Iterable[Concept]): Such as the result of `read_concepts`.
        """
        self._catalog.add_concepts(concepts)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]] | None = None,
        *,
        nlp: Language | None = None,
        concepts: list[Any] | None = None,
    ) -> None:
        """Load the concepts named under `[initialize.components]`.

        get_examples (Callable[[], Iterable[Example]] | None): Not used.
        nlp (Language | None): Not used.
        concepts (list[Any] | None): Concepts to replace the existing ones, unless None.
        """
        if concepts is not None:
            self._catalog = ConceptCatalog(self._catalog.lang, concepts)

    def __call__(self, doc: Doc) -> Doc:
        """Set `kb_id_` on `doc.ents`, and write the linked ones to `doc.spans`.

        The group's `attrs` has their preferred "kb_names" and their "kb_scores". An entity whose
        label has no concepts keeps the id that it has.
        """
        links = list(self._link_entities(doc))
        attrs = {
            "kb_names": [best.name for _, best in links],
            "kb_scores": [best.score for _, best in links],
        }
        spans = [span for span, _ in links]
        doc.spans[self.spans_key] = SpanGroup(doc, name=self.spans_key, attrs=attrs, spans=spans)
        return doc

    def get_candidates(self, span: Span, limit: int = 5) -> list[Candidate]:
        """The nearest concepts of a span in its document, whatever the threshold.

        span (Span): An entity, or any span with a label.
        limit (int): The maximum number of candidates.
        RETURNS (list[Candidate]): Each one's id, preferred name and score, best first.
        """
        if self._catalog.get_index(span.label_) is None:
            return []
        mentions = [mention for _, mention in self._list_mentions([*span.doc.ents, span])]
        return DocumentResolver(span.doc.text, mentions).rank_candidates(mentions[-1])[:limit]

    def _link_entities(self, doc: Doc) -> Iterator[tuple[Span, Candidate]]:
        if not self.labels:
            raise InputError(f"{self.name} has no concepts. Call its add_concepts first.")
        if not (pairs := self._list_mentions(doc.ents)):
            return
        resolver = DocumentResolver(doc.text, [mention for _, mention in pairs])
        for span, mention in pairs:
            span.kb_id = 0
            if (best := resolver.select_best(mention)) and best.score >= self.threshold:
                span.kb_id = doc.vocab.strings.add(best.id)
                yield span, best
            # Assigning `doc.ents` would turn missing annotation into "outside".
            for token in span:
                token.ent_kb_id = span.kb_id

    def _list_mentions(self, spans: Sequence[Span]) -> list[tuple[Span, Mention]]:
        # A gazetteer or a span ruler may have the id of an entity that a recogniser has set.
        groups = spans[0].doc.spans.values() if spans else ()
        rule_ids = {(s.start, s.end, s.label): s.id_ for group in groups for s in group if s.id}
        return [
            (span, Mention(span.start_char, span.end_char, index, rule_id))
            for span in spans
            if (index := self._catalog.get_index(span.label_)) is not None
            for rule_id in [span.id_ or rule_ids.get((span.start, span.end, span.label), "")]
        ]

    def _get_state(self) -> dict[str, Any]:
        return {"concepts": self.concepts}

    def _set_state(self, state: dict[str, Any]) -> None:
        self.initialize(concepts=state["concepts"])
        # Forked workers then share the indices.
        for label in self.labels:
            self._catalog.get_index(label)


def find_linker(nlp: Language) -> Linker | None:
    """The pipeline's first enabled linker."""
    return next((pipe for _, pipe in nlp.pipeline if isinstance(pipe, Linker)), None)


def append_linker(nlp: Language, concepts: list[Concept]) -> None:
    """Add a linker of `concepts` at the end of the pipeline, unless it has one."""
    if concepts and not any(isinstance(pipe, Linker) for _, pipe in nlp.components):
        cast(Linker, nlp.add_pipe("pu_linker")).add_concepts(concepts)


def get_links(doc: Doc) -> dict[int, Candidate] | None:
    """The concept of each linked entity by its first token, or None if no linker has run."""
    groups = [group for group in doc.spans.values() if "kb_names" in group.attrs]
    links = {
        span.start: Candidate(span.kb_id_, name, score)
        for group in groups
        for span, name, score in zip(
            group, group.attrs["kb_names"], group.attrs["kb_scores"], strict=True
        )
    }
    return links if groups else None
