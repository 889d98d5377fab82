"""`pu-ner train` and `accurate` tagging, side by side with a checkout of another commit.

git worktree add BASELINE 73188d7
pip install pyahocorasick
python -m benchmarks.training_speed DATA BASELINE --sets seed-ai,conll2003

Both run in this environment, each in new processes, with a cache of its own. The encoder must
have been downloaded already. OMP_NUM_THREADS sets the number of threads.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer

from .datasets import Dataset, find_datasets, print_table, score

_CHECKOUT = Path(__file__).parents[1]
_HEADER = ["set", "measure", "baseline", "ours", "ratio"]
# It runs in both checkouts, so it uses only spaCy's interface. The first call is not timed.
_TAGGING_PROGRAM = """
import json, sys, time, spacy
texts, nlp = json.load(sys.stdin), spacy.load(sys.argv[1])
nlp("A first text.")
wall_start, cpu_start = time.perf_counter(), time.process_time()
docs = list(nlp.pipe(texts))
seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
mentions = [(i, e.start_char, e.end_char, e.label_) for i, d in enumerate(docs) for e in d.ents]
print(json.dumps([seconds, mentions]))
"""


class Duration(NamedTuple):
    """In seconds."""

    wall: float
    cpu: float


class Installation:
    """A checkout, with its own entry points, embedding cache and output under `directory`."""

    def __init__(self, checkout: Path, directory: Path) -> None:
        self.checkout, self.directory = checkout.resolve(), directory
        directory.mkdir()
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, [self.checkout, directory])),
            "PU_NER_CACHE": str(directory / "cache"),
            "PU_NER_CACHE_GB": "10",
        }
        # spaCy finds the plugin by its entry points, which differ between commits.
        setup = "import setuptools; setuptools.setup()"
        self._run_python("-c", setup, "egg_info", "--egg-base", directory)

    def time_training(self, dataset: Dataset) -> Duration:
        """Run `pu-ner train`. The first call fills the cache."""
        inputs = [dataset.directory.resolve() / name for name in ("raw.jsonl", "terms")]
        options = "--lang", dataset.lang, "-o", self.directory / "output"
        wall_start, cpu_start = time.perf_counter(), _get_child_cpu_seconds()
        self._run_python("-m", "spacy_pu_ner", "train", *inputs, *options)
        return Duration(time.perf_counter() - wall_start, _get_child_cpu_seconds() - cpu_start)

    def time_tagging(self, texts: list[str]) -> tuple[Duration, set[tuple]]:
        """Tag `texts` with the trained pipeline, and return the time and the mentions."""
        model = self.directory / "output" / "model"
        output = self._run_python("-c", _TAGGING_PROGRAM, model, stdin=json.dumps(texts))
        seconds, mentions = json.loads(output)
        return Duration(*seconds), set(map(tuple, mentions))

    def _run_python(self, *arguments: str | Path, stdin: str = "") -> str:
        result = subprocess.run(
            [sys.executable, *arguments],
            cwd=self.checkout,
            env=self.environment,
            input=stdin,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            sys.exit(f"A command failed in {self.checkout}:\n{result.stderr}")
        return result.stdout


def main(
    data: Annotated[Path, typer.Argument(help="A directory of datasets.")],
    baseline: Annotated[Path, typer.Argument(help="A checkout of the commit to compare with.")],
    sets: str = "seed-ai",
    words: Annotated[int, typer.Option(help="About how much of the dev split to tag.")] = 8_000,
) -> None:
    """Train with an empty cache, train again, and tag. Ratios above 1 are speed-ups."""
    datasets = find_datasets(data, sets)
    print_table(_HEADER, (row for d in datasets for row in compare_checkouts(d, baseline, words)))


def compare_checkouts(dataset: Dataset, baseline: Path, word_count: int) -> Iterator[list[str]]:
    """Yield the rows of one dataset. The two checkouts take turns."""
    texts, gold = dataset.read_split("dev")
    total_word_count = sum(len(text.split()) for text in texts)
    texts = texts[: len(texts) * word_count // total_word_count + 1]
    gold = {mention for mention in gold if mention[0] < len(texts)}

    def format_rows(task: str, old: Duration, new: Duration) -> Iterator[list[str]]:
        for clock, before, after in zip(Duration._fields, old, new, strict=True):
            figures = f"{before:.1f}", f"{after:.1f}", f"{before / after:.2f}"
            yield [dataset.name, f"{task}, {clock} s", *figures]

    with TemporaryDirectory() as directory:
        installations = [
            Installation(checkout, Path(directory, name))
            for name, checkout in (("baseline", baseline), ("ours", _CHECKOUT))
        ]
        for task in "train, empty cache", "train, cached":
            yield from format_rows(task, *(each.time_training(dataset) for each in installations))
        durations, mentions = zip(
            *(each.time_tagging(texts) for each in installations), strict=True
        )
        yield from format_rows("tag", *durations)
        yield [dataset.name, "F1", *(f"{score(found, gold).f1:.1f}" for found in mentions), ""]


def _get_child_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


if __name__ == "__main__":
    typer.run(main)
