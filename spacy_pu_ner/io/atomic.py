"""Atomic replacement of files and directories."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".saving-"


@contextmanager
def replace_outputs(
    directory: Path, *, remove: Iterable[str] = (), sync: bool = True
) -> Iterator[Path]:
    """Yield a staging directory, and on success move all its entries into `directory`, or none.

    A replaced entry keeps its permissions. Each call lists `directory`, so write in batches.

    directory (Path): The destination, which is created if necessary.
    remove (Iterable[str]): Names of stale entries to delete in the same transaction.
    sync (bool): Whether to flush the new files to disk first. A cache can omit it.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for stale in directory.glob(_PREFIX + "?" * 8):
        # A live run holds its lock, and the timeout is an OSError.
        with suppress(OSError), _lock_staging(stale, timeout=0):
            _restore_previous(stale / "old", directory)
    staging = directory / f"{_PREFIX}{secrets.token_hex(4)}"
    with _lock_staging(staging):
        staging.mkdir(mode=0o700)
        new, old = staging / "new", staging / "old"
        new.mkdir()
        old.mkdir()
        yield new
        for path in sorted(new.rglob("*"), reverse=True):
            if sync and path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            _copy_permissions(directory / path.relative_to(new), path)
        _swap_entries(new, old, directory, list(remove))


@contextmanager
def replace_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`, or its symbolic link's target, on success."""
    path = path.resolve()
    with replace_outputs(path.parent) as staging:
        yield staging / path.name


@contextmanager
def _lock_staging(staging: Path, timeout: float = -1) -> Iterator[None]:
    """Own a staging directory, and delete it afterwards. A killed process releases the lock."""
    lock_path = staging.with_name(f"{staging.name}.lock")
    with ExitStack() as cleanup, FileLock(lock_path, timeout=timeout):
        cleanup.callback(lock_path.unlink, missing_ok=True)
        try:
            yield
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _restore_previous(old: Path, directory: Path) -> None:
    """A run that was killed between two renames left the previous output in `old`."""
    for path in old.glob("*"):
        if not (directory / path.name).exists():
            path.rename(directory / path.name)


def _copy_permissions(source: Path, target: Path) -> None:
    if source.exists() and source.is_dir() == target.is_dir():
        if hasattr(os, "chown"):
            with suppress(OSError):  # Only a member of the group may set it.
                os.chown(target, -1, source.stat().st_gid)
        shutil.copymode(source, target)


def _swap_entries(new: Path, old: Path, directory: Path, remove: list[str]) -> None:
    names = sorted({*(path.name for path in new.iterdir()), *remove})
    if len(names) == 1 and (new / names[0]).is_file():
        (new / names[0]).replace(directory / names[0])
        return
    # Any rename can fail: on Windows, a spreadsheet locks the file that it has open.
    with ExitStack() as rollback:
        for name in names:
            for source, target in (directory / name, old / name), (new / name, directory / name):
                if source.exists(follow_symlinks=False):
                    rollback.callback(source.replace(target).replace, source)
        rollback.pop_all()
