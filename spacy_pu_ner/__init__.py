"""Train a spaCy entity recogniser from incomplete term lists and raw text."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import train as train
    from .errors import InputError as InputError
    from .evaluation.scoring import evaluate as evaluate
    from .evaluation.term_checks import check_terms as check_terms
    from .io.term_lists import Concept as Concept
    from .io.term_lists import read_concepts as read_concepts
    from .io.term_lists import read_terms as read_terms
    from .io.texts import read_texts as read_texts
    from .review.session import open_review as open_review

# Each name is imported on first use, so that `pu-ner --help` does not import spaCy.
_MODULES = {
    "Concept": "io.term_lists",
    "InputError": "errors",
    "check_terms": "evaluation.term_checks",
    "evaluate": "evaluation.scoring",
    "open_review": "review.session",
    "read_concepts": "io.term_lists",
    "read_terms": "io.term_lists",
    "read_texts": "io.texts",
    "train": "api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_MODULES[name]}:{name}")


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
