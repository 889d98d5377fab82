"""Validate an output path before a long computation."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError


def check_destination(path: Path, inputs: Iterable[Path], *, is_directory: bool = False) -> None:
    """Refuse a path that cannot be written, or that is an input, holds one or lies in one.

    path (Path): The file or directory that will be made or replaced.
    inputs (Iterable[Path]): The files and directories that the command reads.
    is_directory (bool): Whether the result is a directory.
    """
    for given in inputs:
        if _is_within(given, path):
            raise InputError(f"Saving {path} would overwrite {given}. Choose another -o.")
        if _is_within(path, given):
            raise InputError(f"{path} lies inside the input {given}. Choose another -o.")
    if path.is_dir() and not is_directory:
        raise InputError(f"{path} is a directory. Move it, or choose another -o.")
    nearest = next(parent for parent in path.resolve().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}). Choose another -o.") from None


def _is_within(inner: Path, outer: Path) -> bool:
    """Files are compared, not names: links and some file systems give a file several."""
    locations = (inner.resolve(), *inner.resolve().parents)
    return outer.exists() and any(
        location.exists() and location.samefile(outer) for location in locations
    )
