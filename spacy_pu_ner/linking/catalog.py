"""A linker's concepts, validated and grouped by label."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import InputError
from ..io.term_lists import Concept, normalize_label
from .index import ConceptIndex


class ConceptCatalog:
    """Holds each label's concepts, and builds their index on first use."""

    def __init__(self, lang: str, concepts: Iterable[Any] = ()) -> None:
        self.lang = lang
        self.labels: tuple[str, ...] = ()
        self._concepts: dict[str, dict[str, Concept]] = {}
        self._indices: dict[str, ConceptIndex] = {}
        self._keys: dict[str, str] = {}
        self.add_concepts(concepts)

    def __iter__(self) -> Iterator[Concept]:
        return (concept for group in self._concepts.values() for concept in group.values())

    def __getstate__(self) -> dict[str, Any]:
        """A stemmer cannot be pickled, so a spawned worker builds its own indices."""
        return self.__dict__ | {"_indices": {}}

    def add_concepts(self, concepts: Iterable[Any]) -> None:
        """Add concepts, or sequences of their fields. If one is invalid, none is added."""
        by_label = defaultdict(list)
        for concept in map(_validate_concept, concepts):
            by_label[concept.label].append(concept)
        for label, added in by_label.items():
            group = self._concepts.setdefault(key := normalize_label(label), {})
            self._indices.pop(key, None)
            for concept in added:
                if (known := group.setdefault(concept.id, concept)) is not concept:
                    names = dict.fromkeys([known.name, *known.synonyms, concept.name])
                    _, *synonyms = names | dict.fromkeys(concept.synonyms)
                    group[concept.id] = known._replace(synonyms=tuple(synonyms))
        firsts = (next(iter(group.values())) for group in self._concepts.values())
        self.labels = tuple(sorted(concept.label for concept in firsts))

    def get_index(self, label: str) -> ConceptIndex | None:
        """The index of the concepts of `label`, in any letter case, or None if it has none."""
        if label not in self._keys:
            self._keys[label] = normalize_label(label)
        key = self._keys[label]
        if key not in self._indices and key in self._concepts:
            self._indices[key] = ConceptIndex(list(self._concepts[key].values()), self.lang)
        return self._indices.get(key)


def _validate_concept(concept: Any) -> Concept:
    try:
        if type(concept) is not Concept or type(concept.synonyms) is not tuple:
            id_, label, name, synonyms = Concept(*concept)
            if isinstance(concept, str | dict) or isinstance(synonyms, str):
                raise TypeError
            concept = Concept(id_, label, name, tuple(synonyms))
        # This fails for a field that is not a string, or that cannot be saved as UTF-8.
        "".join((*concept[:3], *concept.synonyms)).encode()
        if concept.id and concept.label and concept.name:
            return concept
    except TypeError, UnicodeEncodeError:
        pass
    raise InputError(
        "A concept must have a non-empty id, label and name and a sequence of synonyms, all "
        f"strings, got {concept!r:.100}. read_concepts reads them from a file."
    )
