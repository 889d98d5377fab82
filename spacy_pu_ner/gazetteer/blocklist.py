"""Terms that must not be tagged, under one label or under any."""

from collections.abc import Iterable, Mapping

from ..text.normalization import normalize_term

ANY_LABEL = "*"


class Blocklist:
    """Blocks whole mentions, in any case. A longer mention may contain a blocked term."""

    def __init__(self, terms: Mapping[str, Iterable[str]] | None = None) -> None:
        """terms (Mapping[str, Iterable[str]] | None): By label, or under "*" for all labels."""
        lists = {label: list(entries) for label, entries in (terms or {}).items()}
        self.terms = {label: entries for label, entries in lists.items() if entries}
        self._blocked = {
            (normalize_term(term), label)
            for label, entries in self.terms.items()
            for term in entries
        }

    def __bool__(self) -> bool:
        return bool(self._blocked)

    def is_blocked(self, text: str, label: str) -> bool:
        """Whether a text must not have this label."""
        key = normalize_term(text)
        return (key, label) in self._blocked or (key, ANY_LABEL) in self._blocked

    def filter_terms[T](self, terms: Mapping[str, Iterable[T]]) -> dict[str, list[T]]:
        """The term lists without their blocked terms. Token patterns are kept."""
        return {
            label: [t for t in entries if not (isinstance(t, str) and self.is_blocked(t, label))]
            for label, entries in terms.items()
        }
