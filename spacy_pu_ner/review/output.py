"""The output directory of `pu-ner train`."""

import hashlib
import json
import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

import srsly
from spacy.language import Language
from spacy.tokens import Doc, DocBin

from ..errors import InputError
from ..evaluation.metrics import compute_metrics
from ..io.atomic import replace_outputs
from ..io.destinations import check_destination
from ..io.tables import write_csv
from ..linking.resolution import Candidate
from ..pipeline.entities import annotate_docs
from ..pipeline.linker import LINK_FIELDS, find_linker, get_links
from ..text.normalization import normalize_term
from ..training.self_training import TrainingResult
from .report import render_page
from .snapshot import SNAPSHOT_FILE, Snapshot

logger = logging.getLogger(__name__)

_TERMS, _EXPORT = "learned_terms.csv", "annotated.spacy"


def get_output_paths(directory: Path, *, export: bool = False) -> list[Path]:
    """The paths that `write_output` creates or replaces."""
    names = ["model", _TERMS, "metrics.json", "report.html", SNAPSHOT_FILE]
    return [directory / name for name in ([*names, _EXPORT] if export else names)]


def check_output(directory: Path, inputs: Iterable[Path], *, export: bool = False) -> None:
    """Raise InputError if `directory` is not writable, or if writing there would lose data."""
    inputs, model = list(inputs), directory / "model"
    for path in get_output_paths(directory, export=export):
        check_destination(path, inputs, is_directory=path == model)
    if model.exists() and not (model / "config.cfg").exists():
        raise InputError(f"{model} exists and is not a pipeline. Move it, or choose another -o.")


def write_output(
    nlp: Language,
    result: TrainingResult,
    directory: Path,
    inputs: Iterable[Path] = (),
    *,
    export: bool = False,
    snapshot: Snapshot | None = None,
) -> None:
    """Save `nlp` and the reports on `result`, replacing earlier outputs atomically.

    inputs (Iterable[Path]): What training read. An earlier export stays if it is among them.
    export (bool): Whether to add annotated.spacy, the training text with the predictions.
    snapshot (Snapshot | None): What `open_review` needs.
    """
    earlier_export = directory / _EXPORT
    is_input = earlier_export.exists() and any(map(earlier_export.samefile, inputs))
    replaced = [_TERMS] if is_input else [_TERMS, _EXPORT]
    with replace_outputs(directory, remove=replaced) as staging:
        nlp.to_disk(staging / "model")
        linker = find_linker(nlp)
        docs = _annotate_corpus(result) if export or linker else []
        links = _link_terms(map(linker, docs)) if linker else None
        _write_learned_terms(staging / _TERMS, result, links)
        metrics = compute_metrics(result)
        (staging / "report.html").write_text(render_page(metrics, result), "utf-8")
        if snapshot:
            snapshot.to_disk(staging / SNAPSHOT_FILE)
        if export:
            DocBin(docs=docs).to_disk(staging / _EXPORT)
        checksums = _compute_checksums(staging, replaced)
        srsly.write_json(staging / "metrics.json", metrics | {"checksums": checksums})
        backups = _back_up_edited_files(directory, replaced, staging)
    for name, backup in backups.items():
        logger.warning(f"The earlier {name} may have been edited, so it is kept as {backup}.")


def _annotate_corpus(result: TrainingResult) -> list[Doc]:
    corpus, docs = result.corpus, [doc.copy() for doc in result.corpus.docs]
    # "sc" is the key that spancat reads by default.
    annotate_docs(
        docs, corpus.tokens, result.predictions, corpus.labels, spans_key="sc", overwrite=True
    )
    return docs


def _link_terms(docs: Iterable[Doc]) -> dict[tuple[str, str], Candidate | None]:
    """The most frequent link of each normalised mention and label, which may be none."""
    counts: defaultdict[tuple[str, str], Counter[Candidate | None]] = defaultdict(Counter)
    for doc in docs:
        links = get_links(doc) or {}
        for entity in doc.ents:
            counts[normalize_term(entity.text), entity.label_][links.get(entity.start)] += 1
    return {key: counter.most_common(1)[0][0] for key, counter in counts.items()}


def _write_learned_terms(
    path: Path, result: TrainingResult, links: Mapping[tuple[str, str], Candidate | None] | None
) -> None:
    header = ["term", "label", "mentions", "score"]
    rows = [[t.term, t.label, t.mention_count, round(t.score, 3)] for t in result.learned_terms]
    if links is not None:
        header += LINK_FIELDS
        for row, term in zip(rows, result.learned_terms, strict=True):
            row += links.get((normalize_term(term.term), term.label)) or ("", "", "")
    write_csv(path, header, rows)


def _compute_checksums(directory: Path, names: Iterable[str]) -> dict[str, str]:
    paths = filter(Path.is_file, (directory / name for name in names))
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def _back_up_edited_files(directory: Path, names: Iterable[str], staging: Path) -> dict[str, Path]:
    """Copy to `staging`, under unused names, the files that are not as the last run wrote them."""
    try:
        recorded = dict(json.loads((directory / "metrics.json").read_bytes())["checksums"])
    except OSError, ValueError, KeyError, TypeError:
        recorded = {}
    backups = {}
    for name, checksum in _compute_checksums(directory, names).items():
        if checksum != recorded.get(name):
            path = directory / name
            candidates = (path.with_stem(f"{path.stem}.backup-{number}") for number in count(1))
            backups[name] = next(p for p in candidates if not p.exists(follow_symlinks=False))
            shutil.copy2(path, staging / backups[name].name)
    return backups
