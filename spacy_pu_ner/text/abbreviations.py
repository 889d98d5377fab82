"""Abbreviation resolution: given "long form (LF)", "LF" gets the label of the long form."""

from itertools import compress, count

from numpy.typing import NDArray

from .spans import SpanTable
from .tokens import TokenTable

_MAX_LENGTH, _MAX_TOKENS = 8, 3


def resolve_in_documents(tokens: TokenTable, mentions: SpanTable) -> SpanTable:
    """Tag each abbreviation as its document's long form is tagged, if that is no proper name."""
    text = tokens.text.tolist()
    if "(" not in text or not (defined := _find_definitions(tokens, text)):
        return mentions
    uses, last = _find_uses(tokens, text, defined)
    if not len(uses):
        return mentions
    # After a proper name, parentheses as often contain an affiliation or a country.
    long_form = mentions.get_span_indices(len(tokens))[last]
    is_known = (long_form >= 0) & [word.islower() for word in tokens.text[last]]
    is_known &= _can_replace(uses, mentions)
    uses, long_forms = uses[is_known], mentions[long_form[is_known]]
    resolved = SpanTable(uses.start, uses.end, long_forms.label, long_forms.score)
    return mentions[~mentions.has_overlap(resolved)] | resolved


def _can_replace(uses: SpanTable, mentions: SpanTable) -> NDArray:
    """A mention that extends beyond an abbreviation, such as "LF deficiency", is kept."""
    return ~uses.has_overlap(mentions[uses.find_containing(mentions) < 0])


def _find_definitions(tokens: TokenTable, text: list[str]) -> dict[tuple, int]:
    """By document and abbreviation tokens, the last token of the document's first long form."""
    defined: dict[tuple, int] = {}
    for bracket in compress(count(), map("(".__eq__, text)):
        after = text[bracket + 1 : bracket + _MAX_TOKENS + 2]
        if ")" not in after or tokens.is_line_start[bracket]:
            continue
        short = after[: after.index(")")]
        letters, doc = "".join(short), int(tokens.doc[bracket])
        is_acronym = len(letters) <= _MAX_LENGTH and sum(map(str.isupper, letters)) > 1
        if is_acronym and tokens.doc[bracket + len(short) + 1] == doc:
            doc_start = int(tokens.doc.searchsorted(doc))
            before = text[max(doc_start, bracket - len(letters) - 2) : bracket]
            if any(word[0].lower() == letters[0].lower() for word in before):
                defined.setdefault((doc, *short), bracket - 1)
    return defined


def _find_uses(
    tokens: TokenTable, text: list[str], defined: dict[tuple, int]
) -> tuple[SpanTable, list[int]]:
    """Each use of a defined abbreviation, and the last token of its long form."""
    rows, definitions, first_tokens, previous_end = [], [], {key[1] for key in defined}, 0
    for start in compress(count(), map(first_tokens.__contains__, text)):
        doc = int(tokens.doc[start])
        for end in range(min(start + _MAX_TOKENS, len(text)), start, -1):
            key = doc, *text[start:end]
            if (
                key in defined
                and start >= previous_end
                and not any(tokens.is_line_start[start + 1 : end])
            ):
                rows.append((start, previous_end := end, 0))
                definitions.append(defined[key])
    return SpanTable.from_rows(rows), definitions
