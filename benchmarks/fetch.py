"""Get the conll2003 and bc5cdr datasets, in the layout that the other benchmarks read.

python -m benchmarks.fetch corpus [--source DIRECTORY]
"""

import hashlib
import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Annotated, Any
from urllib.request import urlopen

import typer

from spacy_pu_ner import InputError
from spacy_pu_ner.io.atomic import replace_outputs
from spacy_pu_ner.io.conll import Sentence, join_sentences, read_documents, read_sentences

SOURCES = Path(__file__).with_name("sources.json")
_TIMEOUT_SECONDS = 60


def fetch_datasets(
    output: Annotated[Path, typer.Argument(help="The directory to write the datasets to.")],
    source: Annotated[
        str,
        typer.Option(help="A directory of the originals or of prepared datasets, to use instead."),
    ] = "",
) -> None:
    """Download each dataset's original files, verify them, and convert them."""
    for name, entry in json.loads(SOURCES.read_text("utf-8")).items():
        if source and Path(source, name, "dataset.json").exists():
            files = _read_prepared(Path(source, name), entry)
        else:
            files = _convert_dataset(
                entry, partial(_find_file, Path(source)) if source else _download_file
            )
        _write_dataset(output / name, files)
        print(f"Saved {output / name}. {entry['credit']}")


def _download_file(url: str, md5: str) -> bytes:
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise InputError(
            f"Cannot download {url} ({error}).\nGive a directory with the files as the source."
        ) from error
    if _compute_md5(content) != md5:
        raise InputError(f"{url} has the MD5 {_compute_md5(content)} and should have {md5}.")
    return content


def _find_file(directory: Path, url: str, md5: str) -> bytes:
    """The original's content. Its repository has many files of that name, so the MD5 decides."""
    name = url.rpartition("/")[2]
    for path in filter(Path.is_file, directory.rglob(name)):
        if _compute_md5(content := path.read_bytes()) == md5:
            return content
    raise InputError(f"{directory} holds no {name} with the MD5 {md5}. Get it from {url}")


def _compute_md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _read_prepared(directory: Path, entry: dict[str, Any]) -> dict[str, str]:
    names = [
        *("dataset.json", "raw.jsonl"),
        *(f"{split}.conll" for split in entry["splits"]),
        *(f"terms/{label}.txt" for label in entry["terms"]),
    ]
    return {name: (directory / name).read_text("utf-8") for name in names}


def _convert_dataset(entry: dict[str, Any], get_content: Callable[..., bytes]) -> dict[str, str]:
    """The content of each file of a dataset."""
    files = {"dataset.json": json.dumps({"lang": "en", "joiner": " "}) + "\n"}
    for label, original in entry["terms"].items():
        files[f"terms/{label}.txt"] = get_content(**original).decode().rstrip() + "\n"
    for split, original in entry["splits"].items():
        with tempfile.TemporaryDirectory() as temporary:
            (path := Path(temporary, "original.conll")).write_bytes(get_content(**original))
            files[f"{split}.conll"] = "".join(
                map(_format_sentence, read_sentences(path, tag_column=entry["tag_column"]))
            )
            if split == "train":
                rows = ({"text": join_sentences(doc, " ")} for doc in read_documents(path))
                files["raw.jsonl"] = "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in rows)
    return files


def _format_sentence(sentence: Sentence) -> str:
    """Open every entity with B-, which CoNLL-2003 does only after another entity."""
    lines, previous = "", "O"
    for token in sentence:
        tag = token.tag
        is_start = tag.startswith("I-") and tag[2:] != previous[2:]
        lines += f"{token.text}\t{'B' + tag[1:] if is_start else tag}\n"
        previous = tag
    return (lines or "-DOCSTART-\tO\n") + "\n"


def _write_dataset(directory: Path, files: dict[str, str]) -> None:
    with replace_outputs(directory) as staging:
        (staging / "terms").mkdir()
        for name, content in files.items():
            (staging / name).write_bytes(content.encode())


if __name__ == "__main__":
    try:
        typer.run(fetch_datasets)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
