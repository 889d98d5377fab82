"""Find, open and decode input files."""

import gzip
import logging
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import chardet

from ..errors import InputError

logger = logging.getLogger(__name__)

SAMPLE_BYTES = 1 << 20
# Latin code pages score below this, and chardet takes one for another at any such score.
MIN_CONFIDENCE = 0.75
# Enough for the longest document with every character escaped, and a bound on memory.
MAX_LINE_LENGTH = 125_000_000

LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# What editors and operating systems leave in a directory beside the data.
_SYSTEM_NAME = re.compile(r"\..*|~\$.*|.*~|#.*#|.*\.bak|__MACOSX|thumbs\.db|desktop\.ini", re.I)
_NOTICE_NAME = re.compile(r"(readme|licen[cs]e)(\.md)?|readme\.txt", re.I)
_PROSE_LINE = re.compile(rb"(?m)^ *(\S+ +){11}")

# A line number, or a description such as "sheet 'genes', row 3".
type Location = int | str


def make_input_error(path: Path | str, location: Location, problem: str) -> InputError:
    """Make the error for one location in a file."""
    description = f"line {location}" if isinstance(location, int) else location
    return InputError(f"{path}, {description}: {problem}")


def get_plain_name(path: Path) -> Path:
    """The file's name without a final ".gz"."""
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


def get_format(path: Path) -> str:
    """The suffix that gives the file's format: ".csv" for "Terms.CSV.gz"."""
    return get_plain_name(path).suffix.lower()


def find_files(path: Path, formats: Collection[str]) -> list[Path]:
    """List the file itself, or the files in a directory tree in sorted order.

    path (Path): A file or a directory.
    formats (Collection[str]): The suffixes that the caller reads. Any other is refused.
    RETURNS (list[Path]): At least one file.
    """
    expected = ", ".join(sorted(formats))
    with _translate_os_errors(path):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        files = list(_walk_files(path))
    if not files:
        raise InputError(f"The directory {path} has no files to read. Expected: {expected}.")
    for file in files:
        if get_format(file) not in formats:
            hint = "" if file == path else ", or move it out of the directory"
            raise InputError(f"{file} has an unknown suffix. Save it as one of {expected}{hint}.")
    return files


@contextmanager
def open_text(
    path: Path, encoding: str | None = None, *, newline: str | None = None
) -> Iterator[TextIO]:
    """Open a text file, gzipped or not.

    path (Path): The file.
    encoding (str | None): The encoding, unless the file is in UTF-8, UTF-16 or UTF-32.
    newline (str | None): As for `open`.
    YIELDS (TextIO): The stream. A failure to read it raises InputError.
    """
    open_file: Any = partial(gzip.open if path.suffix.lower() == ".gz" else open, path)
    with _translate_os_errors(path):
        with open_file("rb") as raw:
            encoding = _select_encoding(raw.read(SAMPLE_BYTES), encoding)
        try:
            with open_file("rt", encoding=encoding, newline=newline) as stream:
                yield stream
        except UnicodeDecodeError:
            number = 1
            # UTF-16 with no byte-order mark fails whatever `errors` is.
            with (
                suppress(UnicodeError),
                open_file("rt", encoding=encoding, errors="replace") as stream,
            ):
                number = next((n for n, line in enumerate(stream, 1) if "\ufffd" in line), 1)
            problem = (
                f"the encoding is not {encoding}. Save the file as UTF-8, or name its encoding "
                "with --encoding, such as cp1252 (Western Europe) or cp1250 (Central Europe)."
            )
            raise make_input_error(path, number, problem) from None


def read_lines(
    path: Path, encoding: str | None = None, *, newline: str | None = None
) -> Iterator[tuple[int, str]]:
    """Stream a text file's lines, with their line ends, numbered from 1."""
    with open_text(path, encoding, newline=newline) as stream:
        for number, line in enumerate(iter(partial(stream.readline, MAX_LINE_LENGTH), ""), 1):
            if len(line) == MAX_LINE_LENGTH:
                raise make_input_error(path, number, "the line is too long to read. Split it up.")
            # Concatenated files have a byte-order mark at the start of each part.
            yield number, line.removeprefix("\ufeff")


def _select_encoding(sample: bytes, given: str | None) -> str:
    """The default is UTF-8, which raises an error when it is wrong."""
    try:
        "a".encode(given or "UTF-8")
    except LookupError:
        raise InputError(f"--encoding must be a codec such as cp1252, got {given!r}.") from None
    result = chardet.detect(
        sample, max_bytes=SAMPLE_BYTES, exclude_encodings=["hz", "utf-7"], compat_names=False
    )
    detected = result["encoding"] if result["confidence"] >= MIN_CONFIDENCE else None
    # One --encoding applies to all the inputs of a command, and some of them may be Unicode.
    if detected and detected != "ascii" and (not given or detected.startswith("utf")):
        return detected
    return given or "UTF-8"


def _walk_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not _SYSTEM_NAME.fullmatch(child.name) and not _is_notice(child):
            yield from _walk_files(child)


def _is_notice(path: Path) -> bool:
    """LICENSE.txt is a notice if it holds prose, and otherwise the term list of that label."""
    if path.name in ("LICENSE.txt", "LICENCE.txt") and _PROSE_LINE.search(path.read_bytes()):
        logger.warning(f"Skipping {path}, which holds a licence notice.")
        return True
    return bool(_NOTICE_NAME.fullmatch(path.name)) and not path.is_dir()


@contextmanager
def _translate_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise InputError(f"{path} is truncated or not gzip. Copy or compress it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
