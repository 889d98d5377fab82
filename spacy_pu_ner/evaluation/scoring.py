"""Score a pipeline against gold, by character offsets."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from spacy.language import Language
from spacy.scorer import PRFScore

from ..errors import InputError
from ..io.gold_formats import AnnotatedText, GoldSource, GoldSpan, read_annotations
from ..io.offsets import TextAlignment
from ..io.tables import Source, is_source
from ..io.term_lists import normalize_label, read_vocabulary
from ..io.texts import MAX_DOCUMENT_LENGTH
from ..pipeline.linker import find_linker
from ..pipeline.readers import copy_tokenizer
from ..pipeline.self_trainer import SelfTrainer
from .display import Table
from .error_analysis import ERROR_TYPES, Mention, classify_errors, select_scorable
from .link_scoring import score_links

logger = logging.getLogger(__name__)

_BASELINES = ("lookup", "compare")


class Evaluation(Table, dict[str, Any]):
    """The result of `evaluate`: a dict that prints as a table."""

    def get_rows(self) -> list[list[str]]:
        baselines = [name for name in _BASELINES if name in self]
        rows = []
        for label in [*self["ents_per_type"], None]:
            count = self["support"][label] if label else sum(self["support"].values())
            scores = [self._get_score(label, key) for key in "prf"]
            scores += [self[name]._get_score(label, "f") for name in baselines]
            rows.append([label or "all", f"{count:,}", *(f"{100 * x:.1f}" for x in scores)])
        header = ["label", "spans", "precision", "recall", "F1", *(f"{n} F1" for n in baselines)]
        return [header, *rows]

    def get_notes(self) -> list[str]:
        lines = [self._format_links()] if "nel_micro_f" in self else []
        counts = (f"{len(v):,} {k.replace('_', ' ')}" for k, v in self["errors"].items())
        lines.append(f"Errors: {', '.join(counts)}.")
        if self["unscored_count"]:
            lines.append(
                f"Predictions in unannotated text, not scored: {self['unscored_count']:,}."
            )
        return lines

    def _format_links(self) -> str:
        figures = [("precision", self["nel_micro_p"]), ("recall", self["nel_micro_r"])]
        figures += [("F1", self["nel_micro_f"])]
        figures += [
            (f"{n} F1", self[n]["nel_micro_f"])
            for n in _BASELINES
            if "nel_micro_f" in self.get(n, ())
        ]
        return (
            f"Links: {', '.join(f'{name} {100 * value:.1f}' for name, value in figures)}. "
            f"Of the correct mentions, {100 * self['nel_accuracy']:.1f}% have a correct id."
        )

    def _get_score(self, label: str | None, key: str) -> float:
        if label is None:
            return self[f"ents_{key}"]
        return self["ents_per_type"].get(label, {}).get(key, 0.0)


def evaluate(
    nlp: Language,
    gold: GoldSource,
    terms: Source | Mapping[str, Iterable[Any]] | None = None,
    *,
    compare: Language | None = None,
    encoding: str | None = None,
    text_column: str | None = None,
    term_column: str | None = None,
    label_column: str | None = None,
) -> Evaluation:
    """Score `doc.ents`. A prediction is correct if its start, end and label all are.

    nlp (Language): Any pipeline.
    gold (GoldSource): A file or a directory of annotations, or Docs, or dicts with text and spans.
    terms (Source | Mapping[str, Iterable[Any]] | None): Term lists, for a dictionary baseline.
        Gold labels that neither they nor a pipeline have are then left out of all scores.
    compare (Language | None): A second pipeline to score.
    encoding, text_column, term_column, label_column (str | None): As for the readers.
    RETURNS (Evaluation): spaCy's "ents_p", "ents_r", "ents_f" and "ents_per_type"; "support", each
        label's gold count; "errors", the records of each type; "unscored_count"; and the same
        under "lookup" for `terms` and under "compare". If the gold and the predictions have ids,
        also "nel_micro_p", "nel_micro_r", "nel_micro_f" and "nel_accuracy".
    """
    documents = list(read_annotations(gold, encoding, text_column))
    if not documents:
        raise InputError("gold has no annotated document. Check that it is the right file.")
    pipelines = {"model": nlp}
    if is_source(terms):
        options = {"encoding": encoding, "term_column": term_column, "label_column": label_column}
        terms = read_vocabulary(terms, **options)
    if terms is not None:
        pipelines["lookup"] = _build_lookup(nlp, terms)
    if compare is not None:
        pipelines["compare"] = compare
    _warn_about_training_gold(nlp, documents)
    predictions = {name: _predict_mentions(pipelines[name], documents) for name in pipelines}
    labels = [
        *(label for rows in predictions.values() for row in rows for *_, label in sorted(row)),
        *(label for pipeline in pipelines.values() for label in _get_entity_labels(pipeline)),
    ]
    gold_labels = {span.label for doc in documents for span in doc.accepted + doc.rejected}
    names = _match_labels(list(dict.fromkeys(labels)), gold_labels, has_terms=terms is not None)
    documents = [
        doc._replace(
            accepted=_rename_labels(doc.accepted, names),
            rejected=_rename_labels(doc.rejected, names),
        )
        for doc in documents
    ]
    results = {
        name: _compute_scores(rows, documents, names, pipelines[name])
        for name, rows in predictions.items()
    }
    return Evaluation(results.pop("model") | results)


def _warn_about_training_gold(nlp: Language, documents: list[AnnotatedText]) -> None:
    for _, pipe in nlp.pipeline:
        if isinstance(pipe, SelfTrainer) and pipe.corrections.entries:
            docs = map(copy_tokenizer(nlp), (document.text for document in documents))
            if count := sum(pipe.corrections.get_entry(doc) is not None for doc in docs):
                logger.warning(
                    f"The pipeline was trained on annotations of {count:,} of these "
                    f"{len(documents):,} documents, so the scores may be too high."
                )


def _build_lookup(nlp: Language, terms: Any) -> Language:
    lookup = Language(nlp.vocab)
    lookup.tokenizer = nlp.tokenizer
    gazetteer: Any = lookup.add_pipe("pu_gazetteer", config={"annotate_ents": True})
    gazetteer.initialize(terms=terms)
    return lookup


def _get_entity_labels(nlp: Language) -> list[str]:
    return [
        label
        for name, pipe in nlp.pipeline
        if "doc.ents" in nlp.get_pipe_meta(name).assigns or getattr(pipe, "annotate_ents", False)
        for label in getattr(pipe, "labels", ())
    ]


def _predict_mentions(nlp: Language, documents: list[AnnotatedText]) -> list[dict[Mention, str]]:
    """Each document's entities, with the id that a linker or else a rule has set."""
    texts = [document.text for document in documents]
    has_linker = find_linker(nlp) is not None
    max_length, nlp.max_length = nlp.max_length, MAX_DOCUMENT_LENGTH
    try:
        # Otherwise the gold's words would stay in the vocabulary, and be saved with the pipeline.
        with nlp.memory_zone():
            return [
                {
                    (*alignment.get_offsets(span), span.label_): span.kb_id_
                    or ("" if has_linker else span.id_)
                    for span in doc.ents
                }
                for text, doc in zip(texts, nlp.pipe(texts), strict=True)
                for alignment in [TextAlignment(text, doc)]
            ]
    finally:
        nlp.max_length = max_length


def _match_labels(
    labels: list[str], gold_labels: Collection[str], *, has_terms: bool
) -> dict[str, str]:
    """Map each label that is scored to one spelling, which is the pipeline's if it has one."""
    spellings = {normalize_label(label): label for label in reversed(labels)}
    names = {x: spellings.get(normalize_label(x), x) for x in (*labels, *gold_labels)}
    others = sorted(label for label in gold_labels if normalize_label(label) not in spellings)
    is_excluded = has_terms and len(others) < len(gold_labels)
    if others:
        effect = "are not scored" if is_excluded else "count as errors"
        logger.warning(f"The pipeline has no label {others!r:.200}, so those gold spans {effect}.")
    return {label: name for label, name in names.items() if not (is_excluded and label in others)}


def _rename_labels(spans: list[GoldSpan], names: Mapping[str, str]) -> list[GoldSpan]:
    return [span._replace(label=names[span.label]) for span in spans if span.label in names]


def _compute_scores(
    predictions: list[dict[Mention, str]],
    documents: list[AnnotatedText],
    names: Mapping[str, str],
    nlp: Language,
) -> Evaluation:
    tp, fp, fn = Counter[str](), Counter[str](), Counter[str]()
    errors: dict[str, list[dict[str, Any]]] = {name: [] for name in ERROR_TYPES}
    unscored_count, scored_ids = 0, []
    for number, (spans, document) in enumerate(zip(predictions, documents, strict=True), 1):
        gold = {span[:3] for span in document.accepted}
        ids = {(start, end, names[label]): id_ for (start, end, label), id_ in spans.items()}
        predicted = select_scorable(set(ids), document)
        scored_ids.append({span: ids[span] for span in predicted})
        unscored_count += len(spans) - len(predicted)
        for counts, subset in (
            (tp, predicted & gold),
            (fp, predicted - gold),
            (fn, gold - predicted),
        ):
            counts.update(label for *_, label in subset)
        for record in classify_errors(predicted, gold, document.text, number):
            errors[record["error"]].append(record)
    scores = {x: PRFScore(tp=tp[x], fp=fp[x], fn=fn[x]) for x in sorted(tp + fp + fn)}
    total = PRFScore(tp=tp.total(), fp=fp.total(), fn=fn.total())
    return Evaluation(
        {f"ents_{key}": value for key, value in _convert_score(total).items()},
        ents_per_type={label: _convert_score(score) for label, score in scores.items()},
        support={label: tp[label] + fn[label] for label in scores},
        errors=errors,
        unscored_count=unscored_count,
        **score_links(scored_ids, documents, errors, find_linker(nlp)),
    )


def _convert_score(score: PRFScore) -> dict[str, float]:
    return {"p": score.precision, "r": score.recall, "f": score.fscore}
