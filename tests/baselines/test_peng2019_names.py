"""The candidates for new terms that the paper preset derives from its predictions."""

import pytest
import spacy

from spacy_pu_ner.baselines.peng2019.names import NameCompleter
from spacy_pu_ner.corpus.training_corpus import TrainingCorpus
from spacy_pu_ner.gazetteer.matcher import TermMatcher
from spacy_pu_ner.text.spans import SpanTable

CITY, PERSON, DISEASE = range(3)
# The list of persons has first names only.
MATCHED_TEXT = "so Bob Lund got flu in Rome"
MATCHES = SpanTable.from_rows([(1, 2, PERSON), (4, 5, DISEASE), (6, 7, CITY)])


def build_completer(*texts):
    docs = list(spacy.blank("en").pipe([MATCHED_TEXT, *texts]))
    return NameCompleter(TrainingCorpus(docs, TermMatcher()))


def test_a_label_with_lowercase_matches_is_no_name_label():
    assert build_completer().find_name_labels(MATCHES).tolist() == [CITY, PERSON]


@pytest.mark.parametrize(
    ("texts", "predictions", "expected"),
    [
        (["we met Ada Byron there"], [(2, 3, PERSON)], [("Ada Byron", PERSON)]),
        (["we met Ada King Byron there"], [(2, 3, PERSON)], []),
        (["we met Ada King Byron"], [(2, 3, CITY), (3, 5, PERSON)], [("Ada King Byron", PERSON)]),
        (["at Oslo Bank today"], [(1, 2, CITY)], []),
        (["in northern Iraq today"], [(1, 3, CITY)], [("Iraq", CITY)]),
        (["The Nile flooded the town"], [(0, 2, CITY)], [("Nile", CITY)]),
        (["a war and a war memorial", "on War"], [(1, 2, CITY), (7, 8, CITY)], []),
        (
            ["so Ada Byron met Byron", "and Byron"],
            [(1, 2, PERSON)],
            [("Ada Byron", PERSON), ("Byron", PERSON)],
        ),
        (["to Oslo", "Paris too"], [(1, 2, CITY)], [("Oslo", CITY)]),
        (["she has Crohn"], [(2, 3, DISEASE)], []),
        (["we met Ada"], [], []),
    ],
)
def test_predictions_are_mapped_to_whole_names(texts, predictions, expected):
    completer, offset = build_completer(*texts), len(MATCHED_TEXT.split())
    rows = [(start + offset, end + offset, label) for start, end, label in predictions]
    names = completer.complete_names(SpanTable.from_rows(rows), MATCHES)
    assert list(zip(completer.tokens.get_texts(names), names.label, strict=True)) == expected
