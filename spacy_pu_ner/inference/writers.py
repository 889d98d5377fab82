"""The output formats. A worker encodes each batch as a chunk, and the chunks make up the file."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from spacy.pipeline import Sentencizer
from spacy.tokens import Doc, DocBin

from ..errors import InputError
from ..io.files import get_format
from ..pipeline.linker import get_links
from .format_names import SUFFIXES, TOOLS
from .mention_tables import InputSchema, encode_mentions, write_delimited, write_parquet
from .tagged_documents import (
    TaggedDocument,
    format_doccano_task,
    format_label_studio_task,
    format_prodigy_task,
    format_row,
)

# Line breaks to some readers, and lone surrogates, which UTF-8 cannot hold.
_NEEDS_ESCAPE = re.compile("[\x85\u2028\u2029\ud800-\udfff]")


def _write_chunks(stream: IO[bytes], chunks: Iterable[bytes], schema: InputSchema) -> None:
    stream.writelines(chunks)


class Format(NamedTuple):
    """How a batch is encoded, and how the chunks are written."""

    encode: Callable[[Iterable[TaggedDocument]], bytes]
    write: Callable[[IO[bytes], Iterable[bytes], InputSchema], None] = _write_chunks


def select_format(path: Path, tool: str | None = None) -> str:
    """The key in `FORMATS` for a file's name and, optionally, an annotation tool."""
    suffix = get_format(path)
    if tool is not None and tool not in TOOLS:
        raise InputError(f"--format must be one of {', '.join(TOOLS)}, got {tool!r}.")
    if tool and suffix != TOOLS[tool]:
        raise InputError(f"--format {tool} needs an output that ends in {TOOLS[tool]}, got {path}.")
    if suffix not in SUFFIXES or path.name.lower().endswith((".spacy.gz", ".parquet.gz")):
        raise InputError(f"Cannot write {path}. End its name in one of {', '.join(SUFFIXES)}.")
    return tool or suffix


def _encode_json_lines(
    format_document: Callable[[TaggedDocument], Any], documents: Iterable[TaggedDocument]
) -> bytes:
    rows = map(format_document, documents)
    lines = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)
    return _NEEDS_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", lines).encode()


def _write_json_array(stream: IO[bytes], chunks: Iterable[bytes], schema: InputSchema) -> None:
    for index, chunk in enumerate(chunks):
        stream.write((b",\n" if index else b"[\n") + chunk.rstrip().replace(b"\n", b",\n"))
    stream.write(b"\n]\n")


def _encode_conll(documents: Iterable[TaggedDocument]) -> bytes:
    docs = map(Sentencizer(), (document.doc for document in documents))
    return "".join(line for doc in docs for line in _format_conll_lines(doc)).encode()


def _format_conll_lines(doc: Doc) -> Iterator[str]:
    yield "-DOCSTART- -X- O O\n"
    gap, links, link = "\n", get_links(doc), None
    for token in doc:
        if links is not None and token.ent_iob_ != "I":
            link = links.get(token.i)
        if token.is_sent_start and token.ent_iob_ != "I":
            gap = "\n"
        if not token.is_space:
            tag = f"{token.ent_iob_}-{token.ent_type_}" if token.ent_type else "O"
            cells = [] if links is None else [link.id, link.name] if link else ["_", "_"]
            # Readers split a line at any white space, and take the tag from the last column.
            yield gap + "\t".join([token.text, *("_".join(c.split()) for c in cells), tag]) + "\n"
            gap = ""
    yield "\n"


def _encode_docbin(documents: Iterable[TaggedDocument]) -> bytes:
    return DocBin(docs=(document.doc for document in documents)).to_bytes()


def _write_docbin(stream: IO[bytes], chunks: Iterable[bytes], schema: InputSchema) -> None:
    merged = DocBin()
    for chunk in chunks:
        merged.merge(DocBin().from_bytes(chunk))
    stream.write(merged.to_bytes())


FORMATS = {
    ".jsonl": Format(partial(_encode_json_lines, format_row)),
    ".json": Format(partial(_encode_json_lines, format_row), _write_json_array),
    ".csv": Format(encode_mentions, partial(write_delimited, ",")),
    ".tsv": Format(encode_mentions, partial(write_delimited, "\t")),
    ".parquet": Format(encode_mentions, write_parquet),
    ".conll": Format(_encode_conll),
    ".spacy": Format(_encode_docbin, _write_docbin),
    "prodigy": Format(partial(_encode_json_lines, format_prodigy_task)),
    "doccano": Format(partial(_encode_json_lines, format_doccano_task)),
    "label-studio": Format(
        partial(_encode_json_lines, format_label_studio_task), _write_json_array
    ),
}
