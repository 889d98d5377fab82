"""A pipeline's tagging speed beside that of the `ner` of a spaCy pipeline, on one thread.

python -m benchmarks.speed_tagging python MODEL DATA/conll2003
python -m benchmarks.speed_tagging command MODEL TEXTS --words 5000000
python -m benchmarks.speed_tagging scale MODEL --sizes 10000000,100000000
"""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, cycle
from pathlib import Path
from statistics import median
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from typing import Annotated

import spacy
import srsly
import torch
import typer
from spacy.language import Language

from spacy_pu_ner import read_texts

from .datasets import Dataset, print_table
from .speed_timing import measure_python, measure_seconds

app = typer.Typer(help=__doc__)
Model = Annotated[str, typer.Argument(help="A trained pipeline.")]
Peer = Annotated[str, typer.Option(help="A pipeline whose `ner` has its own encoder.")]
type Task = Callable[[Language, list[str]], None]

_SHORT_TEXT_COUNT, _OTHER_WORD_COUNT = 300, 150_000
_LINE_WORDS, _FREQUENT_WORD_COUNT, _NEW_WORD_FRACTION = 200, 2_000, 0.1


@app.command("python")
def time_python(
    model: Model,
    directory: Annotated[Path, typer.Argument(help="A dataset, whose test text is tagged.")],
    peer: Peer = "en_core_web_sm",
    repeats: int = 3,
) -> None:
    """Time raw text to `doc.ents`, each time in a newly loaded pipeline."""
    dataset = Dataset(directory)
    texts = dataset.read_split("test")[0]
    other = list(_limit_words(dataset.read_texts(), _OTHER_WORD_COUNT))
    lines = [line for text in texts for line in text.splitlines() if line.strip()]
    short = lines[:: len(lines) // _SHORT_TEXT_COUNT + 1]
    loaders = partial(spacy.load, model), partial(_load_peer, peer)
    tokenize = spacy.load(model).tokenizer

    def measure_row(name: str, task: Task, tagged: list[str], earlier: list[str]) -> list[str]:
        # The two alternate, so that a change in the machine's load affects both.
        runs = [
            [_time_task(load(), task, tagged, earlier) for load in loaders] for _ in range(repeats)
        ]
        ours, theirs = map(median, zip(*runs, strict=True))
        token_count = sum(map(len, map(tokenize, tagged)))
        speeds = (f"{token_count / seconds:,.0f}" for seconds in (ours, theirs))
        return [name, *speeds, f"{theirs / ours:.1f}"]

    rows = (
        measure_row(f"{name}, {cache}", task, tagged, earlier)
        for name, task, tagged in (
            ("batches", _tag_batches, texts),
            ("sentences", _tag_each, short),
        )
        for cache, earlier in (("just loaded", ["Warm up."]), ("after other text", other))
    )
    print_table(["text", "ours, tokens/s", "spaCy, tokens/s", "ratio"], rows)


@app.command("command")
def time_command(
    model: Model,
    sources: Annotated[list[Path], typer.Argument(help="Raw text, repeated if it is too short.")],
    peer: Peer = "en_core_web_sm",
    words: int = 5_000_000,
) -> None:
    """Time `pu-ner tag` and `spacy apply`, from the start of the process to its exit."""
    with TemporaryDirectory() as name:
        texts, saved_peer = Path(name, "texts.jsonl"), Path(name, "peer")
        corpus = cycle(chain.from_iterable(map(read_texts, sources)))
        srsly.write_jsonl(texts, ({"text": text} for text in _limit_words(corpus, words)))
        _load_peer(peer).to_disk(saved_peer)
        commands: dict[str, list[str | Path]] = {
            "pu-ner tag": ["spacy_pu_ner", "tag", model, texts, "-o", Path(name, "out.jsonl")],
            "spacy apply": ["spacy", "apply", saved_peer, texts, Path(name, "out.spacy")],
        }
        # Its default of 1 would slow `spacy apply` down.
        commands["spacy apply"] += ["--batch-size", "256"]
        rows = ([f"`{key}`", *_measure_module(*command)] for key, command in commands.items())
        print_table(["command", "seconds", "peak, GB"], rows)


@app.command("scale")
def time_scale(model: Model, sizes: str = "10000000,100000000") -> None:
    """Time `pu-ner tag` on random words, a tenth of them new, so that every cache overflows."""

    def measure_row(size: int) -> list[str]:
        with TemporaryDirectory() as name:
            with (texts := Path(name, "texts.txt")).open("w") as file:
                file.writelines(_limit_words(_generate_lines(), size))
            command = "spacy_pu_ner", "tag", model, texts, "-o", Path(name, "out.csv")
            return [f"{size:,}", *_measure_module(*command)]

    print_table(["words", "seconds", "peak, GB"], map(measure_row, map(int, sizes.split(","))))


def _load_peer(name: str) -> Language:
    nlp = spacy.load(name)
    for component in set(nlp.component_names) - {"ner"}:
        nlp.remove_pipe(component)
    return nlp


def _time_task(nlp: Language, task: Task, texts: list[str], earlier: list[str]) -> float:
    # Of spaCy's components only the tokenizer caches words, so `ner` can skip the earlier text.
    with nlp.select_pipes(disable=[name for name in nlp.pipe_names if name == "ner"]):
        _tag_batches(nlp, earlier)
    _tag_each(nlp, earlier[:1])
    return measure_seconds(partial(task, nlp, texts))


def _tag_batches(nlp: Language, texts: list[str]) -> None:
    deque((doc.ents for doc in nlp.pipe(texts)), maxlen=0)


def _tag_each(nlp: Language, texts: list[str]) -> None:
    deque((nlp(text).ents for text in texts), maxlen=0)


def _measure_module(*arguments: str | Path) -> list[str]:
    seconds, gigabytes = measure_python("-m", *arguments)
    return [f"{seconds:.1f}", f"{gigabytes:.2f}"]


def _limit_words(texts: Iterable[str], word_count: int) -> Iterator[str]:
    for text in texts:
        if word_count <= 0:
            return
        word_count -= len(text.split())
        yield text


def _generate_lines() -> Iterator[str]:
    generator = random.Random(0)

    def generate_words(count: int) -> list[str]:
        return ["".join(generator.choices(ascii_lowercase, k=7)) for _ in range(count)]

    frequent, new_count = (
        generate_words(_FREQUENT_WORD_COUNT),
        int(_NEW_WORD_FRACTION * _LINE_WORDS),
    )
    while True:
        words = generate_words(new_count) + generator.choices(frequent, k=_LINE_WORDS - new_count)
        generator.shuffle(words)
        yield " ".join(words) + "\n"


if __name__ == "__main__":
    torch.set_num_threads(1)
    app()
