"""Progress bars, which show where the package's log messages do."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from spacy.language import Language
from spacy.util import registry
from tqdm import tqdm

_logger = logging.getLogger("spacy_pu_ner")


def track_progress(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """Make a bar that shows only on a terminal, and vanishes when done."""
    is_quiet = not _logger.isEnabledFor(logging.INFO)
    return tqdm(items, description, leave=False, disable=is_quiet or None, **options)


def format_duration(seconds: float) -> str:
    """Round `seconds` to a whole number of the largest unit of which it has at least two."""
    for unit, size in ("hours", 3_600), ("minutes", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def show_progress() -> None:
    """Print the summary of each round and show the bars, unless the logger has been set quiet."""
    if _logger.level == logging.NOTSET:
        _logger.setLevel(logging.INFO)
    if not _logger.hasHandlers():
        _logger.addHandler(logging.StreamHandler())


@registry.callbacks("spacy_pu_ner.ShowProgress.v1")
def create_show_progress_v1() -> Callable[[Language], Language]:
    """Make the callback that prints each round and shows the bars."""

    def before_init(nlp: Language) -> Language:
        show_progress()
        return nlp

    return before_init


@registry.loggers("spacy_pu_ner.NoLogger.v1")
def create_no_logger_v1() -> Callable:
    """Make a logger for `spacy train` that leaves out its table, whose scores would all be 0."""
    return lambda nlp, stdout=None, stderr=None: (lambda info: None, lambda: None)
