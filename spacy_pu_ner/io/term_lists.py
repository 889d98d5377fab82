"""Read term lists, concepts and blocklists. docs/input.md describes the formats."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from spacy.schemas import validate_token_pattern

from ..errors import InputError
from ..gazetteer.blocklist import ANY_LABEL, Blocklist
from ..gazetteer.matcher import MAX_TERM_LENGTH, TermMatcher
from .files import LONE_SURROGATE, Location, make_input_error
from .tables import Source, is_source
from .term_formats import read_entries
from .term_tables import TermColumns

# Token attributes of an entity-ruler pattern that spell out a word.
_TEXT_ATTRIBUTES = {"ORTH", "TEXT", "LOWER", "NORM"}
# What copying and exporting leave around a term, besides white space.
_INVISIBLE = "\0\u200b\u200e\u200f\u2060\ufeff"


class Concept(NamedTuple):
    """An entry of a vocabulary that has an id."""

    id: str
    label: str
    name: str
    synonyms: tuple[str, ...] = ()


class Vocabulary(NamedTuple):
    """The result of one reading pass. `concepts` is empty if no term has an id."""

    terms: dict[str, list[Any]]
    concepts: list[Concept]
    # The label, id and tokens of each token pattern that has an id.
    pattern_ids: tuple[tuple[str, str, list[Any]], ...] = ()


def read_terms(
    *sources: Source,
    encoding: str | None = None,
    term_column: str | None = None,
    label_column: str | None = None,
) -> dict[str, list[Any]]:
    """Read and merge term lists.

    *sources (Source): Files, directories or DataFrames.
    encoding (str | None): The encoding of files that are not Unicode.
    term_column (str | None): The column or JSON key that holds the terms.
    label_column (str | None): The column or JSON key that holds the labels.
    RETURNS (dict[str, list[Any]]): Each label's strings and token patterns in file order, without
        duplicates. A label whose list is empty is kept, so that it can be reported.
    """
    columns = TermColumns(term_column, label_column)
    return _collect_entries(sources, encoding, columns, has_concepts=False).terms


def read_concepts(
    *sources: Source,
    encoding: str | None = None,
    term_column: str | None = None,
    label_column: str | None = None,
    id_column: str | None = None,
) -> list[Concept]:
    """Read the entries that have an id. The other arguments are those of `read_terms`.

    id_column (str | None): The column or JSON key that holds the ids.
    RETURNS (list[Concept]): One for each id and label, whose first term is its name.
    """
    columns = TermColumns(term_column, label_column, id_column)
    if concepts := _collect_entries(sources, encoding, columns, has_concepts=True).concepts:
        return concepts
    raise InputError(
        f"{_describe_sources(sources)} has no ids. Add an 'id' column, or give id_column."
    )


def read_vocabulary(
    *sources: Source,
    encoding: str | None = None,
    term_column: str | None = None,
    label_column: str | None = None,
    id_column: str | None = None,
) -> Vocabulary:
    """Do `read_terms` and `read_concepts` in one pass, whether or not the terms have ids."""
    columns = TermColumns(term_column, label_column, id_column)
    return _collect_entries(sources, encoding, columns, has_concepts=True)


def read_blocklist(
    source: Source | Mapping[str, Iterable[str]] | Iterable[str],
    labels: Iterable[str],
    *,
    encoding: str | None = None,
) -> Blocklist:
    """Read terms that must not be tagged. docs/input.md describes the formats.

    source (Source | Mapping[str, Iterable[str]] | Iterable[str]): A file, a directory or a
        DataFrame, the terms of each label with "*" for all, or terms for all labels.
    labels (Iterable[str]): The labels of the term lists.
    encoding (str | None): The encoding of files that are not Unicode.
    RETURNS (Blocklist): The terms.
    """
    known = {normalize_label(label): label for label in (*labels, ANY_LABEL)}
    lists: Any = _read_blocked_terms(source, known, encoding) if is_source(source) else source
    # A matcher refuses invalid terms, and drops blanks and duplicates.
    given = TermMatcher(lists if isinstance(lists, Mapping) else {ANY_LABEL: lists}).terms
    terms: dict[str, list[str]] = {}
    for label, label_terms in given.items():
        if normalize_label(label) not in known:
            raise InputError(
                f"Never-terms are given for {label!r}, which has no term list. "
                f"Use one of {', '.join(known.values())} (all labels)."
            )
        terms.setdefault(known[normalize_label(label)], []).extend(label_terms)
    return Blocklist(terms)


def normalize_label(label: str) -> str:
    """What the spellings of a label ("ORG", "org ", "Org.") have in common."""
    return unicodedata.normalize("NFKC", _strip_term(label)).casefold().rstrip(".")


def get_literal(term: str | list[dict[str, Any]]) -> str:
    """A term's text. For a token pattern, its words joined by spaces, or "" if it is a rule."""
    if isinstance(term, str):
        return term
    words = [
        value
        for token in term
        for attribute, value in token.items()
        if len(token) == 1 and attribute.upper() in _TEXT_ATTRIBUTES and isinstance(value, str)
    ]
    return " ".join(words) if len(words) == len(term) else ""


def _collect_entries(
    sources: tuple[Source, ...], encoding: str | None, columns: TermColumns, *, has_concepts: bool
) -> Vocabulary:
    # The spellings of a label share one dict, which maps each term's hashable form to the term.
    lists: defaultdict[str, dict[Any, Any]] = defaultdict(dict)
    keys: dict[str, str] = {}
    counts: Counter[str] = Counter()
    concepts: dict[tuple[str, str], list[str]] = {}
    pattern_ids: list[tuple[str, str, list[Any]]] = []
    for origin, entries in read_entries(sources, encoding, columns):
        for location, label, id_, names in entries:
            if label not in keys:
                keys[label] = normalize_label(_validate_label(label, origin, location))
            counts[label] += 1
            label_terms = lists[keys[label]]
            terms = [term for name in names if (term := _validate_term(name, origin, location))]
            for term in terms:
                label_terms[term if isinstance(term, str) else (json.dumps(term),)] = term
            if id_ and has_concepts:
                concepts.setdefault((id_, keys[label]), []).extend(map(get_literal, terms))
                if terms and not isinstance(terms[0], str):
                    pattern_ids.append((keys[label], id_, terms[0]))
    if not any(lists.values()):
        raise InputError(f"{_describe_sources(sources)} holds no terms. List one under a label.")
    spellings: dict[str, str] = {}
    # The most frequent spelling is used. In a tie, the plainest: ORG before org, ORG. or ＯＲＧ.
    for label in sorted(counts, key=lambda x: (-counts[x], len(x), x)):
        spellings.setdefault(keys[label], unicodedata.normalize("NFC", _strip_term(label)))
    return Vocabulary(
        {spellings[key]: list(label_terms.values()) for key, label_terms in lists.items()},
        [
            Concept(id_, spellings[key], unique[0], unique[1:])
            for (id_, key), names in concepts.items()
            if names
            # A concept that has only rules is named by its id.
            for unique in [tuple(dict.fromkeys(filter(None, names))) or (id_,)]
        ],
        tuple((spellings[key], id_, pattern) for key, id_, pattern in pattern_ids),
    )


def _read_blocked_terms(
    source: Source, known: Mapping[str, str], encoding: str | None
) -> dict[str, list[str]]:
    def map_label(get_label: Callable[[], str]) -> str:
        try:
            return known.get(normalize_label(get_label()), ANY_LABEL)
        except InputError:
            return ANY_LABEL

    lists = defaultdict(list)
    columns = TermColumns("term", is_required=False)
    for origin, entries in read_entries([source], encoding, columns, map_label):
        for location, label, _, names in entries:
            for term in filter(None, (_validate_term(name, origin, location) for name in names)):
                if not (literal := get_literal(term)):
                    problem = "the pattern is not a fixed term. Give a never-term as a string."
                    raise make_input_error(origin, location, problem)
                lists[_strip_term(label) or ANY_LABEL].append(literal)
    return lists


def _describe_sources(sources: tuple[Source, ...]) -> str:
    names = (str(s) if isinstance(s, str | Path) else "The DataFrame" for s in sources)
    return ", ".join(names) or "The empty list of sources"


def _strip_term(text: str) -> str:
    return text.strip().strip(_INVISIBLE).strip()


def _validate_label(label: str, origin: Path | str, location: Location) -> str:
    if not _strip_term(label):
        problem = "the label is missing. Give one, or remove the entry."
    elif not {"Cc", "Cs"}.isdisjoint(map(unicodedata.category, _strip_term(label))):
        problem = f"the label {label!r:.60} holds a control character or a surrogate. Retype it."
    else:
        return label
    raise make_input_error(origin, location, problem)


def _validate_term(term: Any, origin: Path | str, location: Location) -> Any:
    """Return a stripped string, or an unchanged token pattern."""
    if isinstance(term, str):
        if term.isascii() and len(term) <= MAX_TERM_LENGTH and "\0" not in term:
            return term.strip()
        text = term = _strip_term(term)
        problem = None
        if len(term) > MAX_TERM_LENGTH:
            problem = f"the term is longer than {MAX_TERM_LENGTH:,} characters. Split or remove it."
    else:
        text, problem = (
            json.dumps(term, ensure_ascii=False),
            next(_find_pattern_problems(term), None),
        )
    if not text.isascii() and LONE_SURROGATE.search(text):
        problem = f"the term {text!r:.60} holds a lone surrogate (half of an emoji). Retype it."
    if problem:
        raise make_input_error(origin, location, problem)
    return term


def _find_pattern_problems(pattern: list[Any]) -> Iterator[str]:
    if not pattern or not all(isinstance(token, dict) for token in pattern):
        yield "the pattern must be a string or a list of token objects."
    for error in validate_token_pattern(pattern):
        yield f"invalid token pattern: {error}"
    for value in (value for token in pattern for value in token.values()):
        if isinstance(value, dict):
            try:
                if isinstance(regex := value.get("REGEX", value.get("regex")), str):
                    re.compile(regex)
            except (re.PatternError, OverflowError, RecursionError) as error:
                yield f"invalid regular expression {regex!r:.60}: {error}."
