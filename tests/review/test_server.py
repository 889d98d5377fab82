"""`pu-ner review`: its server, and its page in a browser."""

import re
import shutil
from contextlib import ExitStack
from queue import SimpleQueue
from threading import Event, Thread

import pytest
import spacy
from playwright.sync_api import expect
from typer.testing import CliRunner
from werkzeug.serving import BaseWSGIServer

from spacy_pu_ner import InputError, open_review, train
from spacy_pu_ner.cli.app import app
from spacy_pu_ner.io.gold_formats import read_annotations
from spacy_pu_ner.review.server import ReviewServer

MARKUP = "<img src=x></script>"
# The excerpt starts far into its document, after characters that take two UTF-16 code units.
LONG_TEXT = "🙂 it rained. " * 80 + f"then 🙂 we met zed quux junior {MARKUP} by lake wob ."
TERMS = {
    "PERSON": ["Ingrid Solbakken", "Marcus Oyelaran", "Margaret Ellwood", "Arthur", "Judith"],
    "PLACE": ["Athens", "Oslo", "Norway"],
}


@pytest.fixture(scope="module")
def trained_directory(sample_texts, tiny_encoder, tmp_path_factory):
    overrides = {
        "components.pu_self_trainer.learner.steps": 60,
        "components.pu_self_trainer.learner.votes": 1,
        "components.pu_self_trainer.max_rounds": 1,
        "components.pu_self_trainer.hidden_share": 0,
    }
    directory, texts = tmp_path_factory.mktemp("output"), [*sample_texts[:20], LONG_TEXT]
    options = {"encoder": tiny_encoder, "overrides": overrides, "output_directory": directory}
    train(texts, TERMS, lang="en", **options)
    return directory


@pytest.fixture
def review(trained_directory, tmp_path):
    return open_review(shutil.copytree(trained_directory, tmp_path / "my output"))


@pytest.fixture
def start_server():
    """A function that serves a review until the test ends."""
    with ExitStack() as stack:

        def serve_review(review):
            server = ReviewServer(review)
            Thread(target=server.http_server.serve_forever, args=[0.05], daemon=True).start()
            stack.callback(server.http_server.shutdown)
            return server

        yield serve_review


def read_answers(review):
    """The accepted mentions in answers.jsonl, as `--gold` reads them."""
    rows = read_annotations(review.directory / "answers.jsonl")
    return {(row.text[s.start : s.end], s.label) for row in rows for s in row.accepted}


def press_and_wait(page, key, status):
    """Press a key, and wait for the question after it."""
    page.keyboard.press(key)
    expect(page.locator("#view .status")).to_have_text(status)
    expect(page.locator("[aria-busy]")).to_have_count(0)


def search_corpus(page, query):
    page.get_by_label("Search").fill(query)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Search")).not_to_be_focused()
    expect(page.locator("#view[inert]")).to_have_count(0)


def test_only_the_page_with_the_token_is_served(review, start_server):
    server = start_server(review)
    client, token = server.http_server.app.test_client(), server.url.partition("=")[2]
    assert server.http_server.socket.getsockname()[0] == "127.0.0.1"
    for path in "/", "/api/get_state", "/api/search_corpus":
        assert client.get(path).status_code == 403
        assert client.get(path, query_string={"token": "é"}).status_code == 403

    def post_term(term="Oslo", **headers):
        return client.post(f"/api/block_term?token={token}", json={"term": term}, headers=headers)

    assert post_term(Host="other.invalid").status_code == 403
    assert post_term(Origin="http://localhost:1").status_code == 403
    assert post_term(Origin="null").status_code == 403
    assert post_term(term=3).status_code == 400
    answer = {"id": "1", "start": 0, "end": 1, "spans": []}
    assert "Reload" in client.post(f"/api/add_answer?token={token}", json=answer).json["error"]
    assert review.count_answers().pending == 0
    assert post_term(Origin="http://localhost").status_code == 200
    assert review.count_answers().blocked_terms == 1


def test_the_command_opens_a_url_that_works_once(trained_directory, monkeypatch):
    opened_urls, responses = SimpleQueue(), []

    def request_twice(http_server):
        url = opened_urls.get(timeout=60)
        responses.extend(http_server.app.test_client().get(url) for _ in range(2))
        http_server.server_close()

    monkeypatch.setattr("webbrowser.open", opened_urls.put)
    monkeypatch.setattr(BaseWSGIServer, "serve_forever", request_twice)
    result = CliRunner().invoke(app, ["review", str(trained_directory)], catch_exceptions=False)
    printed_path = re.search(r"http://127\.0\.0\.1:\d+(\S+)", result.output)[1]
    assert [response.status_code for response in responses] == [302, 403]
    assert responses[0].location == printed_path


def test_answers_survive_a_reload_a_second_tab_and_a_stopped_server(page, review, start_server):
    server = start_server(review)
    page.goto(server.url)
    expect(page.locator(".summary")).to_have_text("No label is checked yet.")
    expect(page.locator("pre")).to_contain_text(f"pu-ner evaluate '{review.directory}/model' GOLD")
    page.get_by_role("link", name="Answer questions").click()
    mention = page.locator("mark.active")
    first_text = mention.text_content()
    press_and_wait(page, "2", "1 answer saved")
    assert read_answers(review) == {(first_text, "PLACE")}
    page.reload()
    expect(mention).to_be_visible()
    press_and_wait(page, "z", "0 answers saved")
    expect(mention).to_have_text(first_text)
    press_and_wait(page, "1", "1 answer saved")
    skipped_text = mention.text_content()
    page.keyboard.press("s")
    expect(mention).not_to_have_text(skipped_text)

    second_tab = page.context.new_page()
    second_tab.goto(page.url)
    expect(second_tab.locator("mark.active")).to_have_text(skipped_text)
    press_and_wait(second_tab, "n", "2 answers saved")
    press_and_wait(page, "x", "3 answers saved")

    server.http_server.shutdown()
    unsaved_text = mention.text_content()
    page.keyboard.press("x")
    expect(page.locator("#message")).to_contain_text("The server has stopped")
    expect(mention).to_have_text(unsaved_text)
    page.goto(start_server(open_review(review.directory)).url)
    expect(page.locator(".next-step h3")).to_have_text("Next: retrain with 3 new answers")
    assert read_answers(review) == {(first_text, "PERSON")}


def test_search_correct_retrain_and_see_the_change(page, review, start_server, monkeypatch):
    may_finish, retrain = Event(), review.retrain

    def retrain_after_pause(on_progress):
        on_progress(0.25, "Paused")
        may_finish.wait(60)
        return retrain(on_progress)

    monkeypatch.setattr(review, "retrain", retrain_after_pause)
    page.goto(f"{start_server(review).url}#search")
    search_corpus(page, "QUUX")
    expect(page.locator(".mention .text")).to_contain_text(MARKUP)
    page.locator(".verdicts button").last.click()
    page.locator("dialog").get_by_text("wob").click()
    for key in "Shift+ArrowLeft", "2":
        page.keyboard.press(key)
    expect(page.locator("mark.active")).to_have_text("quux")
    for key in "Shift+ArrowLeft", "ArrowRight", "1":
        page.keyboard.press(key)
    expect(page.locator("dialog")).to_have_count(0)
    expected = {("zed quux junior", "PERSON"), ("lake wob", "PLACE")}
    assert read_answers(review) == expected
    page.reload()
    expect(page.locator(".verdicts [aria-pressed=true]")).to_have_text("Corrected")
    expect(page.locator(".mention mark").filter(has_text="wob")).to_have_text("lake wob")

    search_corpus(page, "Solbakken, blamed")
    page.get_by_role("button", name="Label").click()
    page.get_by_role("button", name="Model is right").click()
    expect(page.locator("dialog")).to_have_count(0)
    assert read_answers(review) == expected | {("Ingrid Solbakken", "PERSON")}

    search_corpus(page, "Ingrid Solbakken")
    page.get_by_text("Never tag this term").click()
    expect(page.locator("#retrain .counter")).to_have_text("4")
    page.locator("#retrain").click()
    expect(page.locator("progress")).to_have_attribute("value", "0.25")
    page.reload()
    expect(page.locator("#retrain")).to_have_text("Retraining25%")
    may_finish.set()
    gained, lost = (page.locator(".change-group").nth(index) for index in (0, 1))
    expect(gained).to_contain_text("zed quux junior")
    expect(lost).to_contain_text("Ingrid Solbakken")
    assert not spacy.load(review.directory / "model")("Ingrid Solbakken").ents


def test_the_sample_gives_scores_and_a_failed_retraining_is_shown(
    page, review, start_server, monkeypatch
):
    def fail_retraining(on_progress):
        raise InputError("The disk is full.")

    monkeypatch.setattr(review, "retrain", fail_retraining)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{start_server(review).url}#sample")
    mention_count = 0
    for status in "1 passage corrected", *(f"{n} passages corrected" for n in range(2, 6)):
        expect(page.locator(".editor")).to_be_visible()
        mention_count += page.locator(".editor mark").count()
        press_and_wait(page, "a", status)
    estimates = review.estimate_scores().values()
    assert sum(estimate.mention_count for estimate in estimates) == mention_count > 0
    expect(page.locator(".recall").filter(has_text="100%").first).to_be_visible()
    assert page.evaluate("document.body.scrollWidth") == 390
    page.locator("#retrain").click()
    expect(page.locator(".warning")).to_have_text("The disk is full.")
