import html
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import spacy
from playwright.sync_api import expect

from spacy_pu_ner.corpus.supervision import Supervision
from spacy_pu_ner.corpus.training_corpus import TrainingCorpus
from spacy_pu_ner.evaluation.metrics import compute_metrics
from spacy_pu_ner.gazetteer.matcher import TermMatcher
from spacy_pu_ner.io.gold_formats import read_annotations
from spacy_pu_ner.review.report import build_report_data, render_page
from spacy_pu_ner.training.self_training import Round, TrainingResult
from spacy_pu_ner.training.term_selection import LearnedTerm
from spacy_pu_ner.training.validation import LabelMetrics

FILLER = " It was a quiet day, and nothing else was known to have happened there."
TEXTS = [f"Then Ana met Bo Li in Oslo.{FILLER}", f"🙂 Ana and\r\n  Cy left Oslo for Lima.{FILLER}"]
LISTED = {"LOC": ["Oslo"], "PER": ["Ana", "Bo"]}
PREDICTED = {"LOC": ["Oslo", "Lima"], "PER": ["Ana", "Bo Li", "Cy"]}
MARKUP = """</script><img src=x>'"&amp;{{7*7}}"""


def make_result(predicted=PREDICTED, texts=TEXTS, listed=LISTED, lang="en"):
    """As if a tagger had predicted these strings, with rising confidence."""
    sample = TrainingCorpus(list(spacy.blank(lang).pipe(texts)), TermMatcher(listed, case="exact"))
    mentions = sample.find_matches(predicted)
    mentions.score[:] = np.linspace(0.51, 1, len(mentions))
    matches, history = sample.find_matches(listed), [make_round(labels=listed)]
    return TrainingResult(sample, Supervision(listed), None, matches, mentions, [], history)


def make_round(mentions=4, hidden=0, recall=None, kept=True, labels=LISTED):
    evidence = dict.fromkeys(labels, LabelMetrics(mentions, 0.1, hidden, recall))
    return Round(0, evidence, recall, kept)


def render_result(result, **changes):
    result = replace(result, **changes)
    return render_page(compute_metrics(result), result)


def get_span_text(data, question):
    return data["excerpts"][question["excerpt"]]["text"][question["start"] : question["end"]]


@pytest.fixture
def open_report(page, tmp_path):
    """A function that opens a view of the report on a result in the browser."""

    def open_view(result, view="overview"):
        (path := tmp_path / "report.html").write_text(render_result(result), "utf-8")
        page.goto(f"{path.as_uri()}#{view}")
        expect(page.locator("body")).to_have_attribute("data-view", view.partition("?")[0])

    return open_view


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def save_verdicts(page):
    """Download verdicts.jsonl, and return its rows by text."""
    with page.expect_download() as download:
        page.locator("#save").click()
    assert download.value.suggested_filename == "verdicts.jsonl"
    lines = download.value.path().read_text("utf-8").splitlines()
    return {row["text"]: row for row in map(json.loads, lines)}


def get_verdicts(row):
    return [(row["text"][s["start"] : s["end"]], s["label"], s["answer"]) for s in row["spans"]]


def test_figures_are_what_a_reader_counts():
    history = [make_round(hidden=8, recall=0.75), make_round(hidden=8, recall=0.5, kept=False)]
    metrics = compute_metrics(
        replace(make_result(), history=history, learned_terms=[LearnedTerm("Cy", "PER", 1, 0.9)])
    )
    assert (metrics["documents"], metrics["words"], len(metrics["rounds"])) == (2, 49, 2)
    evidence = {"mentions": 4, "rate": 0.1, "hidden_terms": 8, "hidden_recall": 0.5}
    expected = {"learned_terms": 0, "score": 0.5, "kept": False}
    assert metrics["rounds"][1] == expected | {"evidence": dict.fromkeys(LISTED, evidence)}
    assert metrics["labels"]["PER"] == {
        "mentions": 4,
        "listed_mentions": 2,
        "new_mentions": 2,
        "new_strings": 2,
        "learned_terms": 1,
        "hidden_terms": 8,
        "hidden_recall": 0.75,
        "rate": 5 / 49,
        "list_rate": 3 / 49,
        "list_agreement": 1.0,
        "stop_word_share": 0.0,
        "mean_confidence": pytest.approx(0.51 + 0.49 * (0 + 1 + 3 + 4) / 4 / 6),
        "confidence": [0, 0, 0, 0, 0, 2, 0, 1, 1, 0],
        "warnings": [],
    }


@pytest.mark.parametrize(
    ("predicted", "first_round", "warning"),
    [
        ({}, make_round(), "Collapsed: nothing"),
        ({"LOC": ["Ana", "Bo"], "PER": ["Cy"]}, make_round(), "Collapsed: only 0%"),
        (LISTED, make_round(), "Collapsed to the list"),
        (PREDICTED, make_round(hidden=10, recall=0.1), "Weak: only 10%"),
        ({"PER": ["Ana", "Bo", "It was a quiet day"]}, make_round(), "Run away: 27% of all"),
        ({"PER": ["Ana", "Bo", "Then"]}, make_round(), "Run away: 25% of the mentions"),
        ({"PER": ["Ana", "Bo", "Cy", "day"]}, make_round(mentions=1), "May have run away"),
    ],
)
def test_a_label_that_went_wrong_gets_a_warning(predicted, first_round, warning):
    result = replace(make_result(predicted), history=[first_round])
    [given] = compute_metrics(result)["labels"]["PER"]["warnings"]
    assert given.startswith(warning)
    assert given in html.unescape(render_result(result))


def test_excerpts_are_whole_sentences_as_written():
    data = build_report_data(make_result())
    assert [get_span_text(data, question) for question in data["doubtful"][:2]] == ["Ana", "Bo Li"]
    excerpts = {row["text"]: row for row in data["excerpts"]}
    assert {"Then Ana met Bo Li in Oslo.", "🙂 Ana and", FILLER.strip()} < excerpts.keys()
    assert excerpts["🙂 Ana and"] == {
        "text": "🙂 Ana and",
        "tokens": [(0, 1), (2, 5), (6, 9)],
        "spans": [{"start": 2, "end": 5, "label": "PER"}],
    }


@pytest.mark.parametrize("term", ["Bo Li Wu", "Bo ! Li"])
def test_excerpts_are_short_and_split_no_mention(term):
    data = build_report_data(make_result({"PER": [term]}, texts=[f"{term} " * 500]))
    assert max(len(row["tokens"]) for row in data["excerpts"]) <= 80
    assert {get_span_text(data, question) for question in data["sample"]} == {term}


def test_the_sample_takes_labels_in_turn_from_all_over_the_text():
    data = build_report_data(make_result(texts=[f"{number} Ana Oslo" for number in range(300)]))
    sample = data["sample"]
    assert Counter(question["label"] for question in sample[:10]) == {"LOC": 5, "PER": 5}
    assert len({(question["excerpt"], question["start"]) for question in sample}) == 60
    numbers = [int(data["excerpts"][question["excerpt"]]["text"].split()[0]) for question in sample]
    assert {number // 100 for number in numbers} == {0, 1, 2}


def test_hidden_terms_are_plotted_only_if_there_were_some():
    without, with_hidden = (
        render_result(make_result(), history=[make_round(hidden=hidden, recall=recall)] * 25)
        for hidden, recall in [(0, None), (8, 0.75)]
    )
    assert (without.count("<svg"), with_hidden.count("<svg")) == (4, 6)
    assert "No terms were hidden" in without
    assert "75%" in with_hidden


def test_the_sample_gives_precision_and_survives_a_reload(page, open_report):
    texts = [f"🙂 {number} Ana saw Oslo" for number in range(10)]
    open_report(make_result(texts=texts))
    expect(page.locator(".summary")).to_have_text("No label is checked yet.")
    page.get_by_text("Mark the sample", exact=True).click()
    page.get_by_label("Label").select_option("PER")
    expect(page.locator(".status")).to_have_text("0 of 10 marked")
    press_keys(page, "a " * 7 + "x z Enter x 1")
    page.reload()
    # Wilson's interval for 8 of 10 is 0.490 to 0.943.
    expect(page.locator(".scores .precision")).to_have_text(["–", "80% 49% to 94%"])
    rows = save_verdicts(page)
    assert sorted(rows) == texts
    assert Counter(verdict for row in rows.values() for verdict in get_verdicts(row)) == {
        ("Ana", "PER", "accept"): 8,
        ("Ana", "PER", "reject"): 2,
        ("Ana", "LOC", "accept"): 1,
    }
    gold = list(read_annotations(rows.values()))
    assert [span[:2] for row in gold for span in row.rejected] == [(4, 7)] * 2
    assert all(row.unknown for row in gold)

    page.get_by_label("Label").select_option("LOC")
    expect(page.locator(".status")).to_have_text("0 of 10 marked")
    press_keys(page, "x x x x")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".summary")).to_have_text("LOC is poor. PER is good.")


def test_boundaries_and_missed_mentions_are_saved_in_code_points(page, open_report):
    text = "🙂 𝒜 Ana Maria Lee saw 🙂 New York"
    open_report(make_result({"PER": ["Maria"]}, texts=[text]), "doubtful")
    tokens = page.locator(".editor .token")
    tokens.get_by_text("New").drag_to(tokens.get_by_text("York"), steps=4)
    press_keys(page, "1 Shift+ArrowLeft ArrowRight ArrowRight ArrowLeft a")
    assert get_verdicts(save_verdicts(page)[text]) == [
        ("Ana Maria Lee", "PER", "accept"),
        ("Maria", "PER", "reject"),
        ("New York", "LOC", "accept"),
    ]


@pytest.mark.parametrize(
    ("lang", "text", "prediction", "key", "expected"),
    [
        ("ar", "سافر محمد علي إلى بيروت", "محمد", "ArrowLeft", "محمد علي"),
        ("zh", "𠮷野去了北京市开会", "北京", "ArrowRight", "北京市"),
    ],
)
def test_arrows_follow_the_script(page, open_report, lang, text, prediction, key, expected):
    terms = {"LOC": [prediction]}
    open_report(make_result(terms, [text], terms, lang), "doubtful")
    press_keys(page, f"{key} a")
    assert (expected, "LOC", "accept") in get_verdicts(save_verdicts(page)[text])


def test_a_mention_has_one_answer_in_every_view(page, open_report):
    text = "Cy left Oslo for Lima."
    result = make_result({"PER": ["Cy", "Lima"]}, texts=[text, text])
    open_report(replace(result, learned_terms=[LearnedTerm("CY", "PER", 2, 0.9)]), "doubtful")
    press_keys(page, "x")
    expect(page.locator("#view .status")).to_have_text("2 of 4 marked")
    page.get_by_role("link", name="Strings").click()
    strings = page.locator(".string bdi")
    expect(strings).to_have_count(2)
    page.get_by_label("Search").fill("cý")
    strings.get_by_text("Cy").click()
    expect(strings).to_have_text(["Cy"])
    expect(page.locator(".verdicts [aria-pressed=true]")).to_have_text(["Not an entity"] * 2)
    page.get_by_role("button", name="Edit").first.click()
    press_keys(page, "1")
    expect(page.locator(".verdicts [aria-pressed=true]")).to_have_text(["Corrected"] * 2)
    page.get_by_role("button", name="Right").first.click()
    expect(page.locator(".verdicts [aria-pressed=true]")).to_have_text(["Right"] * 2)
    assert get_verdicts(save_verdicts(page)[text]) == [("Cy", "PER", "accept")]

    page.get_by_label("Search").clear()
    page.get_by_text("New terms").first.click()
    expect(strings).to_have_text(["Cy"])
    page.get_by_text("Listed but untagged").click()
    expect(strings).to_have_text(["Oslo"])
    page.get_by_label("Label").select_option("PER")
    expect(strings).to_have_count(0)

    page.get_by_role("link", name="Passages").click()
    page.locator(".editor").get_by_text("Oslo").click()
    press_keys(page, "1 ArrowDown x a")
    [row] = save_verdicts(page).values()
    assert get_verdicts(row) == [("Cy", "PER", "accept"), ("Oslo", "LOC", "accept")]
    assert not row["partial"]


def test_twenty_labels_have_keys_and_fit_a_phone_and_markup_stays_text(page, open_report):
    labels = [MARKUP, *(f"LABEL_WITH_A_LONG_NAME_{number:02}" for number in range(19))]
    terms = {label: [f"Name{index}"] for index, label in enumerate(labels)}
    text = f"Name0 {MARKUP} " + "x" * 200
    page.set_viewport_size({"width": 390, "height": 800})
    open_report(make_result(terms, [text], terms), "sample")
    expect(page.locator(".editor .text")).to_have_text(text)
    expect(page.locator(".palette bdi")).to_have_text(labels)
    press_keys(page, "p")
    assert ("Name0", labels[19], "accept") in get_verdicts(save_verdicts(page)[text])
    for view in "Overview", "Sample", "Passages", "Strings", "Training":
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator("nav [aria-current]")).to_have_text(view)
        assert page.evaluate("[document.body.scrollWidth, document.images.length]") == [390, 0]
