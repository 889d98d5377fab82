"""Read JSON and JSON Lines files."""

import json
import math
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from .files import Location, get_format, make_input_error, read_lines

MAX_DEPTH = 100
_NON_SPACE = re.compile(r"\S")


def _parse_float(literal: str) -> float:
    if math.isinf(value := float(literal)):
        raise ValueError(literal)
    return value


_DECODER = json.JSONDecoder(parse_float=_parse_float)


def read_records(
    path: Path, encoding: str | None = None
) -> Iterator[tuple[Location, dict[str, Any]]]:
    """Stream the objects of a JSON Lines file, or of a JSON array, under either suffix."""
    for line, value in read_json_values(path, encoding):
        is_array = isinstance(value, list)
        for number, record in enumerate(value if is_array else [value], 1):
            location = f"line {line}, item {number}" if is_array else line
            if not isinstance(record, dict):
                problem = (
                    "this is not a JSON object. Write one object per line, or an array of them."
                )
                raise make_input_error(path, location, problem)
            yield location, record


def read_json_values(
    path: Path, encoding: str | None = None, decoder: json.JSONDecoder = _DECODER
) -> Iterator[tuple[int, Any]]:
    """Stream each top-level value with its line number. Only JSON Lines is read incrementally."""
    lines = read_lines(path, encoding)
    is_first = True
    for number, line in lines:
        if not _NON_SPACE.search(line):
            continue
        if is_first and (get_format(path) == ".json" or line.lstrip()[0] == "["):
            line = "".join(chain([line], (rest for _, rest in lines)))
        is_first = False
        yield from _decode_values(line.rstrip(), decoder, path, number)


def _decode_values(
    text: str, decoder: json.JSONDecoder, path: Path, first_line: int
) -> Iterator[tuple[int, Any]]:
    line, start, end = first_line, 0, 0
    while match := _NON_SPACE.search(text, end):
        line += text.count("\n", start, match.start())
        start = match.start()
        try:
            value, end = decoder.raw_decode(text, start)
            if text.count("[", start, end) + text.count("{", start, end) > MAX_DEPTH:
                _check_depth(value)
        except json.JSONDecodeError as error:
            problem = f"invalid JSON ({error.msg}: column {error.colno})."
            raise make_input_error(path, first_line + error.lineno - 1, problem) from None
        except ValueError:
            problem = "a number is too large to read. Put it in quotation marks."
            raise make_input_error(path, line, problem) from None
        except RecursionError:
            problem = f"the JSON is nested more than {MAX_DEPTH} levels deep. Flatten it."
            raise make_input_error(path, line, problem) from None
        yield line, value


def _check_depth(value: Any) -> None:
    """A value that the decoder accepts can still overflow the stack when it is serialised."""
    level = [value]
    for _ in range(MAX_DEPTH):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [c for c in chain.from_iterable(children) if isinstance(c, list | tuple | dict)]
        if not level:
            return
    raise RecursionError
