"""Token patterns, in the format of spaCy's entity ruler, as seeds beside literal terms."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from spacy.matcher import Matcher
from spacy.tokens import Doc
from spacy.vocab import Vocab

from ..errors import InputError

type TokenPattern = list[dict[str, Any]]

# Training matches freshly tokenised text, in which no component has set these.
_ANNOTATIONS = re.compile("POS|TAG|LEMMA|MORPH|DEP|ENT_.*|(IS_)?SENT_START|_")


def validate_pattern(label: str, pattern: Sequence[Mapping[str, Any]]) -> TokenPattern:
    """A copy of `pattern` that can be saved, or an InputError that names the fault."""
    try:
        copy = json.loads(json.dumps(pattern))
        if names := [key for token in copy for key in token if _ANNOTATIONS.fullmatch(key.upper())]:
            raise ValueError(
                f"{names[0]} needs a tagger or another component, and terms are matched before "
                "any runs. Use attributes of the text, such as TEXT, LOWER, SHAPE or IS_DIGIT."
            )
        Matcher(Vocab(), validate=True).add(label, [copy])
    except (ValueError, TypeError, AttributeError, re.PatternError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"Invalid pattern of {label}, {pattern!r:.80}: {reason}") from None
    return copy


def remove_patterns(terms: Iterable[str | TokenPattern]) -> list[str]:
    """The literal terms of one label's list."""
    return [term for term in terms if isinstance(term, str)]


class PatternIndex:
    """Finds the matches of each label's patterns. Overlaps are left to the caller."""

    def __init__(self, patterns: Mapping[str, list[TokenPattern]]) -> None:
        # Attributes are compared by hash, so the matcher works on Docs of any vocabulary.
        self._matcher, self._labels = Matcher(Vocab()), list(patterns)
        for index, label in enumerate(self._labels):
            self._matcher.add(index + 1, patterns[label])

    def find_spans(self, doc: Doc) -> Iterator[tuple[int, int, str]]:
        """The start, end and label of each match that has no white space at its edges."""
        for key, start, end in self._matcher(doc):
            if start < end and not (doc[start].is_space or doc[end - 1].is_space):
                yield start, end, self._labels[key - 1]


class PatternIds:
    """Finds the id of the token pattern that causes a match."""

    def __init__(self, rows: Iterable[Sequence[Any]] = ()) -> None:
        """rows (Iterable[Sequence[Any]]): The label, id and tokens of each pattern."""
        self.rows = list(rows)
        patterns = {str(index): [pattern] for index, (_, _, pattern) in enumerate(self.rows)}
        self._index = PatternIndex(patterns) if patterns else None

    def find_ids(self, doc: Doc) -> dict[tuple[int, int, str], str]:
        """The id of each start, end and label that matches. Of several, the first pattern's."""
        spans = self._index.find_spans(doc) if self._index else ()
        matches = sorted(((int(key), start, end) for start, end, key in spans), reverse=True)
        return {(start, end, self.rows[row][0]): self.rows[row][1] for row, start, end in matches}
