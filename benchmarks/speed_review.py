"""The time and memory of a review and of an evaluation, at several sizes.

python -m benchmarks.speed_review review DATA --sets seed-ai,seed-politics,bc5cdr
python -m benchmarks.speed_review evaluate DATA/conll2003/test.conll DATA/conll2003/terms
"""

import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import spacy
import typer

from spacy_pu_ner import evaluate, open_review, read_terms, train

from .datasets import Dataset, find_datasets, print_table
from .speed_timing import call_in_new_process, get_peak_gigabytes, measure_python, measure_seconds

app = typer.Typer()
_QUESTION_COUNT = 20


@app.command("review")
def time_reviews(data: Path, sets: str = "seed-ai") -> None:
    """Train on each dataset, and print the wall-clock seconds of a review in a new process."""
    steps = ["open", "first questions", f"{_QUESTION_COUNT} answers", "next questions", "retrain"]
    rows = map(_measure_dataset, find_datasets(data, sets))
    print_table(["dataset", "tokens", *steps, "peak GB"], rows)


@app.command("evaluate")
def time_evaluations(gold: Path, terms: Path, copies: str = "1,10") -> None:
    """Score a gazetteer, so that tagging takes little of the time, on copies of a CoNLL file."""
    nlp = spacy.blank("en")
    gazetteer: Any = nlp.add_pipe("pu_gazetteer", config={"annotate_ents": True})
    gazetteer.add_terms(read_terms(terms))
    rows = []
    with TemporaryDirectory() as directory:
        model, path = Path(directory, "model"), Path(directory, "gold.conll")
        nlp.to_disk(model)
        for count in map(int, copies.split(",")):
            path.write_bytes(b"\n".join([gold.read_bytes()] * count))
            seconds = measure_seconds(partial(evaluate, nlp, path))
            usage = measure_python("-m", "spacy_pu_ner", "evaluate", model, path)
            rows.append([str(count), *(f"{figure:.1f}" for figure in (seconds, *usage))])
    print_table(["copies", "evaluate(), CPU s", "pu-ner evaluate, CPU s", "peak GB"], rows)


def _measure_dataset(dataset: Dataset) -> list[str]:
    with TemporaryDirectory() as directory:
        train(dataset.read_texts(), dataset.terms, lang=dataset.lang, output_directory=directory)
        return [dataset.name, *call_in_new_process(_measure_review, directory)]


def _measure_review(directory: str) -> list[str]:
    times = [time.perf_counter()]
    review = open_review(directory)
    times.append(time.perf_counter())
    questions = review.get_questions(_QUESTION_COUNT)
    times.append(time.perf_counter())
    for question in questions:
        review.add_answer(question, question.predictions)
    times.append(time.perf_counter())
    review.get_questions(_QUESTION_COUNT)
    times.append(time.perf_counter())
    review.retrain()
    times.append(time.perf_counter())
    figures = *(end - start for start, end in pairwise(times)), get_peak_gigabytes()
    token_count = len(review.get_workspace().corpus.tokens)
    return [f"{token_count:,}", *(f"{figure:.1f}" for figure in figures)]


if __name__ == "__main__":
    app()
