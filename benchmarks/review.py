"""Test F1 against the number of answers, which an oracle takes from the gold of the raw text.

python -m benchmarks.review DATA --split test --plot benchmarks/review.svg
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import numpy as np
import typer
from spacy.language import Language

from spacy_pu_ner import open_review, train
from spacy_pu_ner.models.embedding_cache import EmbeddingCache
from spacy_pu_ner.models.head_training import predict_logits
from spacy_pu_ner.models.tagger import get_head
from spacy_pu_ner.pipeline.entities import annotate_docs
from spacy_pu_ner.pipeline.readers import copy_tokenizer
from spacy_pu_ner.review.answer_store import Answers
from spacy_pu_ner.review.estimation import estimate_scores, split_passages
from spacy_pu_ner.review.questions import Mention, Question, build_questions
from spacy_pu_ner.review.session import Review
from spacy_pu_ner.text.tokens import TokenTable

from .datasets import Dataset, find_datasets, get_mentions, print_table, read_gold, score

BATCH_SIZE, SAMPLE_SIZE, SAMPLE_DRAWS = 20, 60, 200


class Oracle:
    """Answers from the gold of the training and dev splits, which the raw text comes from."""

    def __init__(self, dataset: Dataset) -> None:
        labels = dataset.terms.keys()
        self._mentions = {
            text: [Mention(*entity) for entity in sorted(entities) if entity[2] in labels]
            for split in filter(dataset.has_split, ("train", "dev"))
            for text, entities in read_gold(dataset.directory / f"{split}.conll", dataset.joiner)
        }

    def get_answer(self, question: Question) -> list[Mention]:
        """The gold mentions that overlap `question`."""
        text = question.text
        if text not in self._mentions:  # It is a part of a long document.
            whole = next(candidate for candidate in self._mentions if text in candidate)
            offset = whole.index(text)
            shifted = (Mention(a - offset, b - offset, x) for a, b, x in self._mentions[whole])
            self._mentions[text] = [m for m in shifted if m.start >= 0 and m.end <= len(text)]
        return [
            m for m in self._mentions[text] if m.start < question.end and m.end > question.start
        ]


class Scorer:
    """Scores pipelines that share an encoder on one split, which it encodes once."""

    def __init__(self, dataset: Dataset, split: str, nlp: Language) -> None:
        texts, self._mentions = dataset.read_split(split)
        self._docs = list(map(copy_tokenizer(nlp), texts))
        self._tokens = TokenTable.from_docs(self._docs)
        tagger: Any = nlp.get_pipe("pu_ner")
        encoder = tagger.model.get_ref("encoder")
        self._vectors = encoder.standardize_vectors(EmbeddingCache().encode(encoder, self._tokens))

    def compute_f1(self, nlp: Language) -> float:
        """The strict F1 of `nlp`."""
        tagger: Any = nlp.get_pipe("pu_ner")
        state, tokens, docs = tagger.state, self._tokens, [doc.copy() for doc in self._docs]
        inputs = state.build_input(tokens, docs)
        logits = predict_logits(get_head(state.model), self._vectors, inputs)
        spans = state.decode_logits(logits, tokens, tagger.threshold)
        annotate_docs(docs, tokens, spans, state.labels, spans_key="sc", overwrite=True)
        return score(get_mentions(docs), self._mentions).f1


@dataclass
class Curve:
    """The F1 after each number of answers, and the CPU seconds of each call."""

    f1: list[float]
    selection_times: list[float] = field(default_factory=list)
    retraining_times: list[float] = field(default_factory=list)


def main(
    data: Annotated[Path, typer.Argument(help="A directory of datasets.")],
    sets: Annotated[str | None, typer.Option(help="By default, all that have the split.")] = None,
    split: str = "test",
    answers: Annotated[str, typer.Option(help="Retrain at these counts.")] = "100,200,300",
    plot: Annotated[Path | None, typer.Option(help="Where to save the plot.")] = None,
) -> None:
    """Print a row for each dataset, with ranked and with random questions."""
    counts = [int(count) for count in answers.split(",")]
    curves: dict[str, tuple[Curve, Curve]] = {}

    def iter_rows() -> Iterator[list[str]]:
        for dataset in find_datasets(data, sets):
            if dataset.has_split(split):
                ranked, random, coverage = measure_dataset(dataset, split, counts)
                curves[dataset.name] = ranked, random
                times = max(ranked.selection_times[1:], default=0), max(ranked.retraining_times)
                figures = *ranked.f1, random.f1[-1], 100 * coverage, *times
                yield [dataset.name, *(f"{figure:.1f}" for figure in figures)]

    header = ["dataset", *map(str, [0, *counts]), f"{counts[-1]} random", "coverage"]
    print_table([*header, "questions, CPU s", "retraining, CPU s"], iter_rows())
    if plot:
        plot_curves(curves, [0, *counts], plot)


def measure_dataset(dataset: Dataset, split: str, counts: list[int]) -> tuple[Curve, Curve, float]:
    """The curves of ranked and of random questions, and the coverage of the intervals."""
    oracle = Oracle(dataset)
    curves: list[Curve] = []
    with tempfile.TemporaryDirectory() as directory:
        initial = Path(directory, "initial")
        nlp = train(
            dataset.read_texts(), dataset.terms, lang=dataset.lang, output_directory=initial
        )
        scorer = Scorer(dataset, split, nlp)
        for select_questions in Review.get_questions, sample_questions:
            review = open_review(shutil.copytree(initial, Path(directory, str(len(curves)))))
            curves.append(Curve([scorer.compute_f1(nlp)]))
            extend_curve(curves[-1], review, select_questions, oracle, scorer, counts)
        return curves[0], curves[1], measure_coverage(review, oracle)


def extend_curve(
    curve: Curve,
    review: Review,
    select_questions: Callable[[Review, int], list[Question]],
    oracle: Oracle,
    scorer: Scorer,
    counts: list[int],
) -> None:
    """Answer questions in batches, and retrain and score at each of `counts`."""
    for previous, count in zip([0, *counts], counts, strict=False):
        for first in range(previous, count, BATCH_SIZE):
            start = time.process_time()
            questions = select_questions(review, min(BATCH_SIZE, count - first))
            curve.selection_times.append(time.process_time() - start)
            for question in questions:
                review.add_answer(question, oracle.get_answer(question))
        start = time.process_time()
        nlp = review.retrain()
        curve.retraining_times.append(time.process_time() - start)
        curve.f1.append(scorer.compute_f1(nlp))


def sample_questions(review: Review, count: int) -> list[Question]:
    """Questions drawn uniformly from the candidates that `get_questions` ranks."""
    workspace = review.get_workspace()
    spans = workspace.get_pool(Answers()).spans
    indices = np.random.default_rng(review.count_answers().answers).permutation(len(spans))[:count]
    return build_questions(workspace.corpus, workspace.snapshot.predictions, spans[indices])


def measure_coverage(review: Review, oracle: Oracle) -> float:
    """How often a sample's intervals contain the precision and recall of the whole corpus."""
    workspace, rng, is_covered = review.get_workspace(), np.random.default_rng(0), []
    spans, predictions = split_passages(workspace.corpus.tokens), workspace.snapshot.predictions
    passages = [
        (
            [mention for mention in question.predictions if mention.start >= question.start],
            [mention for mention in oracle.get_answer(question) if mention.start >= question.start],
        )
        for question in build_questions(workspace.corpus, predictions, spans, is_sample=True)
    ]
    expected = estimate_scores(passages, review.labels)
    for _ in range(SAMPLE_DRAWS):
        sample = [passages[index] for index in rng.permutation(len(passages))[:SAMPLE_SIZE]]
        for label, estimate in estimate_scores(sample, review.labels).items():
            for interval, true in zip(estimate[:2], expected[label][:2], strict=True):
                if interval and true:
                    is_covered.append(interval.low <= true.value <= interval.high)
    return fmean(is_covered)


def plot_curves(curves: dict[str, tuple[Curve, Curve]], counts: list[int], path: Path) -> None:
    """Plot the mean F1 of the datasets."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes = figure.subplots()
    for index, name in enumerate(("ranked questions", "random questions")):
        f1 = np.mean([pair[index].f1 for pair in curves.values()], axis=0)
        axes.plot(counts, f1, marker="o", label=name)
    axes.set(xlabel="answers", ylabel=f"mean F1 of {len(curves)} datasets", xticks=counts)
    axes.legend()
    figure.savefig(path)


if __name__ == "__main__":
    typer.run(main)
