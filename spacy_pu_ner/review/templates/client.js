// The review page's store. The server holds all state, so a reload or a second tab loses nothing.

import { clearError, RequestError } from "app.js";

const POLL_INTERVAL_MS = 400;
const token = new URLSearchParams(location.search).get("token");

async function callServer(endpoint, parameters, options) {
  const url = `/api/${endpoint}?${new URLSearchParams({ token, ...parameters })}`;
  const response = await fetch(url, options).catch((cause) => {
    const text =
      "The server has stopped. Every answer that this page moved on from is saved. " +
      "Run pu-ner review again, and open the address that it prints.";
    throw new RequestError(text, { cause });
  });
  const content = await response.json();
  if (!response.ok) throw new RequestError(content.error);
  return content;
}

const getJson = (endpoint, parameters) => callServer(endpoint, parameters);

function postJson(endpoint, content = {}) {
  const headers = { "Content-Type": "application/json" };
  return callServer(endpoint, {}, { method: "POST", headers, body: JSON.stringify(content) });
}

/** Dispatches "change" when `state` has been refreshed. */
export class ReviewClient extends EventTarget {
  state;
  #pollTimer;

  async refreshState() {
    this.state = await getJson("get_state");
    clearTimeout(this.#pollTimer);
    if (this.state.isRetraining) {
      this.#pollTimer = setTimeout(() => this.refreshState(), POLL_INTERVAL_MS);
    }
    this.dispatchEvent(new Event("change"));
  }

  async getScores() {
    return (await getJson("get_scores")).scores;
  }

  async getQuestion(isSample, skipped) {
    return (await postJson("get_question", { isSample, skipped })).question;
  }

  async searchCorpus(query) {
    return (await getJson("search_corpus", { query })).questions;
  }

  addAnswer(question, spans) {
    const { id, offset } = question;
    const shiftSpan = ({ start, end, label }) => ({
      start: start + offset,
      end: end + offset,
      label,
    });
    const content = { id, ...shiftSpan(question), spans: spans.map(shiftSpan) };
    return this.#postChange("add_answer", content);
  }

  blockTerm(term) {
    return this.#postChange("block_term", { term });
  }

  async undoAnswer() {
    return (await this.#postChange("undo_answer")).undone;
  }

  startRetraining() {
    return this.#postChange("start_retraining");
  }

  async #postChange(endpoint, content) {
    const result = await postJson(endpoint, content);
    clearError();
    await this.refreshState();
    return result;
  }
}
