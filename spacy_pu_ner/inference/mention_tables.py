"""Tabular output: a row per mention, with the other columns of its document."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched, chain
from operator import call
from typing import IO, Any

from ..io.files import LONE_SURROGATE
from ..io.tables import CSV_ENCODING, escape_formula, escape_text, format_rows
from ..pipeline.linker import LINK_FIELDS, get_links
from .tagged_documents import TaggedDocument

_MENTION_COLUMNS = {
    "start": "int64",
    "end": "int64",
    "label": "string",
    "score": "double",
    "text": "string",
}
_LINK_COLUMNS = dict(zip(LINK_FIELDS, ("string", "string", "double"), strict=True))
_TEXT_COLUMNS = ("label", "text")
_ARROW_TYPES = {bool: "bool", int: "int64", float: "double"}
_ROW_GROUP_SIZE = 20_000


class InputSchema:
    """The columns of the input rows other than the text, with the Arrow types of their values."""

    def __init__(self, text_key: str) -> None:
        self._text_key = text_key
        self._types: defaultdict[str, set[str]] = defaultdict(set)

    def observe_rows(self, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """Record the rows' columns while passing them through."""
        for row in rows:
            for key, value in row.items():
                if key != self._text_key:
                    types = self._types[key]
                    if value is not None:
                        is_large = isinstance(value, int) and not -(2**63) <= value < 2**63
                        types.add("string" if is_large else _ARROW_TYPES.get(type(value), "string"))
            yield row

    def get_columns(self, mention_columns: Iterable[str]) -> list[tuple[str, str, str]]:
        """Each column's input key, output name and type. The id is first, and always present."""
        ids = [key for key in self._types if key.lower() == "id"]
        id_key = (
            "id" if "id" in ids else ids[0] if ids else "file" if "file" in self._types else "id"
        )
        columns = [(id_key, id_key if ids else "id")]
        reserved = {"document", *mention_columns}
        for key in self._types:
            name = key
            while name.lower() in reserved or (name != key and name in self._types):
                name = f"input_{name}"
            if key != id_key:
                columns.append((key, name))
        return [(key, _convert_text(name), self._get_type(key)) for key, name in columns]

    def _get_type(self, key: str) -> str:
        types = self._types.get(key, set())
        if types == {"int64", "double"}:
            return "double"
        return next(iter(types)) if len(types) == 1 else "string"


def encode_mentions(documents: Iterable[TaggedDocument]) -> bytes:
    """Serialise a batch independently of the columns, which depend on the whole corpus."""
    columns, records = _MENTION_COLUMNS, []
    for document in documents:
        if get_links(document.doc) is not None:
            columns = _MENTION_COLUMNS | _LINK_COLUMNS
        spans = [s | {"text": document.text[s["start"] : s["end"]]} for s in document.get_spans()]
        if mentions := [[span[key] for key in columns] for span in spans]:
            records.append((document.number, document.metadata, mentions))
    return json.dumps({"columns": columns, "records": records}).encode()


def write_delimited(
    delimiter: str, stream: IO[bytes], chunks: Iterable[bytes], schema: InputSchema
) -> None:
    """Write CSV or TSV. Only formulas are escaped in ids and input columns, which are join keys."""
    types, batches = _decode_table(chunks, schema)
    stream.write(format_rows([map(escape_formula, types)], delimiter).encode(CSV_ENCODING))
    escapes = [escape_text if name in _TEXT_COLUMNS else escape_formula for name in types]
    for batch in batches:
        rows = (map(call, escapes, row, strict=True) for row in batch)
        stream.write(format_rows(rows, delimiter).encode())


def write_parquet(stream: IO[bytes], chunks: Iterable[bytes], schema: InputSchema) -> None:
    """Write the same table as Parquet, with no escaping."""
    import pyarrow.parquet  # Slow to import.

    types, batches = _decode_table(chunks, schema)
    arrow_schema = pyarrow.schema(types.items())
    rows = (dict(zip(types, row, strict=True)) for batch in batches for row in batch)
    with pyarrow.parquet.ParquetWriter(stream, arrow_schema) as writer:
        for group in batched(rows, _ROW_GROUP_SIZE, strict=False):
            writer.write_table(pyarrow.Table.from_pylist(list(group), arrow_schema))


def _decode_table(
    chunks: Iterable[bytes], schema: InputSchema
) -> tuple[dict[str, str], Iterator[Iterator[list[Any]]]]:
    """The type of each column, and the rows of each chunk. All chunks have the first's columns."""
    batches = map(json.loads, chunks)
    first: Any = next(batches, {"columns": _MENTION_COLUMNS, "records": []})
    columns = schema.get_columns(first["columns"])
    id_column, *others = ((name, type_name) for _, name, type_name in columns)
    types = dict([("document", "int64"), id_column, *first["columns"].items(), *others])
    return types, (_decode_rows(batch["records"], columns) for batch in chain([first], batches))


def _decode_rows(records: list[Any], columns: list[tuple[str, str, str]]) -> Iterator[list[Any]]:
    for number, metadata, mentions in records:
        id_, *others = (
            _convert_value(metadata.get(key), type_name) for key, _, type_name in columns
        )
        yield from ([number, id_, *mention, *others] for mention in mentions)


def _convert_value(value: Any, type_name: str) -> Any:
    if value is None or type_name != "string":
        return float(value) if type_name == "double" and value is not None else value
    return _convert_text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _convert_text(text: str) -> str:
    return LONE_SURROGATE.sub("\ufffd", text)
