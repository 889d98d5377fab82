"""The time and memory of reading each input format, at several sizes.

python -m benchmarks.speed_reading --sizes 2000,20000
python -m benchmarks.speed_reading --sizes 2000,20000 --command
"""

import random
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from typing import Annotated

import pandas
import typer
from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from spacy_pu_ner import read_terms, read_texts

from .datasets import print_table
from .speed_timing import measure_python, measure_seconds

_TABLE_WRITERS: dict[str, Callable[[pandas.DataFrame, Path], object]] = {
    ".csv": lambda table, path: table.to_csv(path, index=False),
    ".tsv": lambda table, path: table.to_csv(path, sep="\t", index=False),
    ".xlsx": lambda table, path: table.to_excel(path, index=False),
    ".parquet": lambda table, path: table.to_parquet(path),
    ".json": lambda table, path: table.to_json(path, orient="records"),
    ".jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    ".jsonl.gz": lambda table, path: table.to_json(path, orient="records", lines=True),
}
_FORMATS = {
    "texts": [".txt", *_TABLE_WRITERS, ".conll", ".spacy", "/"],
    "terms": [".txt", *_TABLE_WRITERS, ".obo"],
}
_READERS: dict[str, Callable[[Path], object]] = {
    "texts": lambda path: deque(read_texts(path), maxlen=0),
    "terms": read_terms,
}
_WORD_COUNTS = {"texts": 50, "terms": 2}


def main(
    sizes: Annotated[str, typer.Option(help="Numbers of texts or terms.")] = "2000,20000",
    command: Annotated[bool, typer.Option(help="Time `pu-ner check` and not the reader.")] = False,
    formats: Annotated[str | None, typer.Option(help="Suffixes; / is a directory.")] = None,
) -> None:
    """Read texts of 50 words and terms of two."""
    counts = [int(size) for size in sizes.split(",")]

    def measure_row(kind: str, suffix: str) -> list[str]:
        cells = [kind, "directory" if suffix == "/" else suffix]
        for count in counts:
            with TemporaryDirectory() as name:
                path = _write_input(Path(name), kind, suffix, count)
                seconds, megabytes = (_time_command if command else _time_reader)(kind, path)
                cells += [f"{seconds:.2f}", f"{megabytes:.0f}"]
        return cells

    rows = (
        measure_row(kind, suffix)
        for kind, suffixes in _FORMATS.items()
        for suffix in suffixes
        if not formats or suffix in formats.split(",")
    )
    columns = (f"{count:,}, {unit}" for count, unit in product(counts, ["s", "MB"]))
    print_table(["input", "format", *columns], rows)


def _time_reader(kind: str, path: Path) -> tuple[float, float]:
    """The memory is the peak of what Python allocates. Tracing it is slow, so it is a first run."""
    tracemalloc.start()
    _READERS[kind](path)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return measure_seconds(lambda: _READERS[kind](path)), megabytes


def _time_command(kind: str, path: Path) -> tuple[float, float]:
    """The other input is a small text file. The memory is the peak of the process."""
    texts, terms = (
        path if k == kind else _write_input(path.parent, k, ".txt", 10) for k in _FORMATS
    )
    seconds, gigabytes = measure_python("-m", "spacy_pu_ner", "check", texts, terms, "--lang", "en")
    return seconds, 1000 * gigabytes


def _write_input(directory: Path, kind: str, suffix: str, count: int) -> Path:
    path, lines = directory / f"{kind}{suffix}", list(_generate_lines(count, _WORD_COUNTS[kind]))
    if suffix in _TABLE_WRITERS:
        columns = {"text": lines} if kind == "texts" else {"term": lines, "label": "LABEL"}
        _TABLE_WRITERS[suffix](pandas.DataFrame({"id": range(count), **columns}), path)
    elif suffix == ".spacy":
        vocab = Vocab()
        DocBin(docs=(Doc(vocab, line.split()) for line in lines)).to_disk(path)
    elif suffix == "/":
        path.mkdir()
        for index, line in enumerate(lines):
            (path / f"{index}.txt").write_text(line)
    elif suffix == ".conll":
        path.write_text("".join(line.replace(" ", " O\n") + " O\n\n" for line in lines))
    elif suffix == ".obo":
        stanzas = (f"[Term]\nid: {index}\nname: {line}" for index, line in enumerate(lines))
        path.write_text("\n\n".join(["ontology: random", *stanzas]))
    else:
        path.write_text("\n".join(lines))
    return path


def _generate_lines(count: int, word_count: int) -> Iterator[str]:
    generator = random.Random(0)
    words = ["".join(generator.choices(ascii_lowercase + "é", k=6)) for _ in range(5_000)]
    return (" ".join(generator.choices(words, k=word_count)) for _ in range(count))


if __name__ == "__main__":
    typer.run(main)
